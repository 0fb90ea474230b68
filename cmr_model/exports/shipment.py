"""What `export` and `check_export` give back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cmr_model.core import flags
from cmr_verify import Report
from cmr_verify.toolkit import counted, some_of

SCORES_OUTSIDE = "the scores: your classifier's probability for each class"


@dataclass(frozen=True, kw_only=True)
class Shipment:
    """An exported file, and how it compares with its run.

    Attributes:
        path, sha256: The file, and the hash of its content.
        inputs: The type and shape of each.
        outside: The preprocessing that is left to the caller.
        faults: How it differs from the run.
        proofs: The checks that the run has passed: of its specification, and of further files.
        unconfirmed: Whether the file's label claims a proof other than those.
        has_encoder, has_selector: Which networks it holds.
        marks_undecided: Whether it marks a row that gets no decision, rather than stops.
        rows: How many both decide, if data were given.
        near_ties: The numbers of the rows that differ where rounding may decide.
        unknown: By its number, each row that only the model decides, with the value that the
            file does not know, or with the cause that a query gives.
        dialect: That of a query. None for an ONNX file.
        tried_in: The database in which a query was run, on made-up rows and any data.
    """

    path: Path
    sha256: str
    inputs: Mapping[str, str]
    outside: tuple[str, ...]
    faults: tuple[str, ...]
    proofs: tuple[Report, ...]
    unconfirmed: bool
    has_encoder: bool
    has_selector: bool
    marks_undecided: bool
    rows: int | None
    near_ties: tuple[int, ...]
    unknown: Mapping[int, str]
    dialect: str | None = None
    tried_in: str | None = None

    @property
    def ok(self) -> bool:
        """Whether no difference was found."""
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok

    def lines(self) -> Iterator[str]:
        """What the command prints."""
        yield f"{'file':<21}{self.path}"
        yield f"{'sha256':<21}{self.sha256}"
        for at, (name, kind) in enumerate(self.inputs.items()):
            yield f"{'inputs' * (not at):<21}{name}: {kind}"
        yield from (f"{'left to you':<21}{each}" for each in self.outside)
        if self.faults:
            yield from (f"FAILED: {each}" for each in self.faults)
            return
        yield f"{'logic':<21}the rulebook's, {'word for word' if self.dialect else 'step for step'}"
        if self.dialect:
            yield f"{'dialect':<21}{self.dialect}; its steps were run in {self.tried_in}"
        if self.rows is not None:
            ties = f", but for a near tie in row {some_of(self.near_ties)}" * bool(self.near_ties)
            yield f"{'decisions':<21}the model's on {counted(self.rows, 'row')}{ties}"
        elif self.has_encoder:
            yield f"{'encoder':<21}not compared: pass {flags.data}"
        if self.unknown:
            values = some_of(dict.fromkeys(self.unknown.values()), 3)
            rows = counted(len(self.unknown), "row")
            cause = values if self.dialect else f"it does not know {values}"
            yield f"{'no decision':<21}on {rows} that the model decides: {cause}"
        if self.unconfirmed:
            yield f"{'label':<21}claims a proof that this check does NOT confirm"
        marked = "has decided = false" if self.marks_undecided else "stops the runtime"
        marked = "has NULL, and its cause in the column error" if self.dialect else marked
        yield f"{'undecided row':<21}{marked}"
        if self.proofs:
            yield from self._carried(self.proofs[-1])
        else:
            yield f"{'proof':<21}none checked: pass {flags.require}"

    def _carried(self, proof: Report) -> Iterator[str]:
        statements = counted(sum(len(each.results) for each in self.proofs), "statement")
        yield f"{'proof':<21}{statements}, each of which holds"
        if not self.has_selector:
            what = "query" if self.dialect else "graph"
            scope = f"all of the proof, since the {what} only compares and counts"
        elif self.dialect:
            scope = "all of the proof: the query ranks the scores as the model does, or stops"
        elif proof.selector == "exact":
            scope = "the proof, only on a runtime that computes in IEEE float32, as it assumes"
        else:
            scope = (
                "statements about one row, on any runtime; those that compare two rows, only on "
                "a runtime that scores a row the same in every batch"
            )
        yield f"{'true of the export':<21}{scope}"
        files = (file for each in self.proofs for file in each.files)
        if assumed := dict.fromkeys(each.name for file in files for each in file.assumptions):
            yield f"{'assumed':<21}{some_of(assumed)}: a row that fails it gets no decision"
        if any(kind.startswith("float64") for kind in self.inputs.values()):
            yield (
                f"{'precision':<21}a runtime that narrows float64 to float32 keeps seven digits, "
                "and takes a number that close to a cut for the cut itself"
            )
