"""What `assure` gives back: its findings, which it can give as JSON or as a page."""

from dataclasses import asdict
from typing import Any

from cmr_model.assurance.document import render
from cmr_model.assurance.findings import Findings
from cmr_model.assurance.rates import Rate
from cmr_verify.toolkit import hazard_text, report_document

FORMAT, VERSION = "cmr-assurance", 1


class Assurance(Findings):
    """Each property with its proof and its failures on labelled rows. See `Findings`."""

    def to_json(self) -> dict[str, Any]:
        """As `--format json` prints it."""
        return {
            "format": FORMAT,
            "version": VERSION,
            "ok": self.ok,
            "failed": self.failed,
            "warnings": list(self.warnings),
            "examples": len(self.predictions),
            "confidence": self.confidence,
            "max_failure_rate": self.max_failure_rate,
            "nominal": self.nominal is not None,
            "cluster": self.cluster,
            "accuracy": self.evaluation and self.evaluation.accuracy,
            "thresholds": dict(self.thresholds),
            "results": [
                {
                    **_entry(rate),
                    "hazards": [hazard_text(each, self.hazards.theory) for each in found.hazards],
                }
                for rate, found in zip(self.results, self.hazards.results, strict=True)
            ],
            "flags": self.flags and asdict(self.flags),
            "robustness": self.robustness and self.robustness.to_json(),
            "training": self.training.to_json(),
            "reliability": list(map(asdict, self.reliability)),
            "groups": {each.column: asdict(each.decisions) for each in self.groups},
            "hashes": dict(self.hashes),
            "proof": report_document(self.proof),
        }

    def to_html(self) -> str:
        """The page of `--report html=FILE`. It needs no network, and runs no script."""
        return render(self)


def _entry(rate: Rate) -> dict[str, Any]:
    plain = {key: value for key, value in vars(rate).items() if key not in ("failing", "may_fail")}
    listed = {key: [each._asdict() for each in plain[key]] for key in ("blame", "examples")}
    return {**plain, **listed, "rate": rate.rate}
