"""What the top of the model document says: each statement's standing, and the worst of them."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from cmr_model.assurance.findings import Entry, Findings
from cmr_model.assurance.rates import Rate
from cmr_model.assurance.robustness import Verdicts
from cmr_model.assurance.words import ceiling, percent, stated
from cmr_verify.toolkit import counted, is_unnamed

Tone = Literal["failed", "undecided", "plain", "passed"]  # From the worst.
_TONES: tuple[Tone, ...] = ("failed", "undecided", "plain", "passed")
_FEW = 60  # rows. With fewer, not even a clean record shows a rate below 5% at 95% confidence.
_UNPROVED = {
    "violated": "some input breaks it",
    "unknown": "the check gave no answer",
    "vacuous": "its premise can never be met, so it says nothing",
}


class Cell(NamedTuple):
    """One finding, and what a reader must know with it."""

    tone: Tone
    text: str
    remarks: Sequence[str] = ()


class Standing(NamedTuple):
    """A row of the table on top. `number` is the statement's place in the files."""

    number: int
    entry: Entry
    proof: Cell
    failures: Cell
    bound: Cell
    attack: Cell
    is_settled: bool  # by its proof, since no concept is predicted

    @property
    def tone(self) -> Tone:
        """The worst of its findings. To withstand attacks is not yet to pass."""
        tones = {cell.tone for cell in (self.proof, self.failures, self.bound, self.attack)}
        worst = min(tones, key=_TONES.index)
        is_passed = "passed" in (self.proof.tone, self.bound.tone)
        return "passed" if worst == "plain" and is_passed else worst

    @property
    def name(self) -> str:
        """What a sentence calls it."""
        proof = self.entry.proof
        text = proof.text[:60] + "…" * bool(proof.text[60:])
        return f"“{text if is_unnamed(proof) else proof.name}”"


def standings(found: Findings) -> list[Standing]:
    """One for each statement that was `found` out about, in the order of the files."""
    listed = []
    for number, entry in enumerate(found.entries, 1):
        proof, rate = _proof(entry, found.subject.perceives), entry.rate
        is_clean = rate is None or not (rate.failures or rate.open)
        is_settled = proof.tone != "failed" and is_clean and not found.subject.perceives
        failures = _failures(rate, found, is_settled) if rate else _no_rate(entry)
        no_bound = Cell("plain", "Not needed" if is_settled else "Not counted")
        bound = _bound(rate, found, is_settled) if rate else no_bound
        listed.append(
            Standing(number, entry, proof, failures, bound, attack(entry.attacks), is_settled)
        )
    return listed


def worst_first(listed: Sequence[Standing]) -> list[Standing]:
    """The `listed` standings, with those that need attention on top."""

    def badness(each: Standing) -> tuple[int, bool, float]:
        rate = None if each.is_settled else each.entry.rate
        return (
            _TONES.index(each.tone),
            each.proof.tone != "failed",
            -rate.upper_bound if rate else 0,
        )

    return sorted(listed, key=badness)


def _proof(entry: Entry, perceives: bool) -> Cell:
    result, assumed = entry.proof, entry.context.assumptions
    if result.vacuous or result.verdict != "holds":
        why = _UNPROVED["vacuous" if result.vacuous else result.verdict]
        if result.kind == "cover" and result.verdict == "violated":
            why = "no input makes it true"
        return Cell("failed", "Not proved", [why])
    remarks = ["if the concepts are seen rightly"] * (perceives and entry.rate is not None)
    remarks += ["of the concepts as they are seen"] * (perceives and entry.rate is None)
    remarks += [f"under {counted(len(assumed), 'assumption')}"] * bool(assumed)
    remarks += [f"with {counted(len(result.warnings), 'warning')}"] * bool(result.warnings)
    tone: Tone = "undecided" if assumed or result.warnings else "plain" if perceives else "passed"
    return Cell(tone, "Shown possible" if result.kind == "cover" else "Proved", remarks)


def _no_rate(entry: Entry) -> Cell:
    why = "it asks for a possibility" if entry.proof.kind == "cover" else "it compares two inputs"
    return Cell("plain", "Not counted", [why])


def _failures(rate: Rate, found: Findings, is_settled: bool) -> Cell:
    remarks = [f"{counted(rate.open, 'row')} cannot be judged"] * bool(rate.open)
    remarks += [f"{counted(rate.outside, 'row')} not covered"] * bool(rate.outside)
    if not rate.rows:
        text = "No row can be judged" if rate.open else "No row tests it"
        return Cell("plain" if is_settled else "undecided", text, remarks)
    text = f"{rate.failures:,} of {counted(rate.rows, 'row')}"
    if not rate.failures:
        return Cell("undecided" if rate.open else "plain", text, remarks)
    limit = found.max_failure_rate
    if not rate.open:
        text += f" ({percent(rate.rate)})"
    is_allowed = limit is not None and rate.upper_bound <= limit
    return Cell("plain" if is_allowed else "failed", text, remarks)


def _bound(rate: Rate, found: Findings, is_settled: bool) -> Cell:
    text, limit, rows = ceiling(rate.upper_bound), found.max_failure_rate, rate.rows + rate.open
    if is_settled and limit is None:
        return Cell("plain", "Not needed", [f"the rows alone give {text}"])
    remarks = [f"with those {rate.open:,} as failures"] * bool(rate.open)
    remarks += ["too few rows to say more"] * (rows < _FEW and not rate.open)
    remarks += ["nominal: it may be too low"] * bool(found.nominal)
    if limit is None:
        return Cell("undecided" if remarks else "plain", text, remarks)
    if rate.upper_bound > limit:
        return Cell("failed", text, [f"above the gate of {stated(limit)}", *remarks])
    is_sure = not (found.nominal or (found.subject.may_have_served and not is_settled))
    return Cell("passed" if is_sure else "undecided", text, ["within the gate", *remarks])


def attack(verdicts: Verdicts | None) -> Cell:
    """What came of the attacks behind some `verdicts`."""
    if verdicts is None:
        return Cell("plain", "Not tried")
    rows = counted(verdicts.rows, "row")
    if not verdicts.rows:
        return Cell("undecided", "No row to attack")
    if verdicts.proved == verdicts.rows:
        return Cell("passed", f"Withstood on all {rows}")
    withstood = f"withstood on {verdicts.proved:,}"
    if not verdicts.broken:
        return Cell("undecided", f"Unknown on {verdicts.unknown:,} of {rows}", [withstood])
    remark = f"{withstood}, unknown on {verdicts.unknown:,}"
    return Cell("failed", f"Broken on {verdicts.broken:,} of {rows}", [remark])


def headline(found: Findings, listed: Sequence[Standing]) -> Cell:
    """The worst of the `listed` standings in a few words, and then in sentences."""
    faults = ["NOT PROVED"] * (not found.proof.ok) + ["GATE FAILED"] * (not found.ok)
    if found.max_failure_rate is None and any(rate.failures for rate in found.results):
        faults.append("FAILS ON SOME ROWS")
    is_gate_passed = found.max_failure_rate is not None and not faults
    if any(each.attack.tone == "failed" for each in listed):
        faults.append("GATE PASSED, BUT " * is_gate_passed + "BROKEN UNDER ATTACK")
    said = [*_of_proofs(found, listed), *_of_rows(found, listed), *_of_attacks(found, listed)]
    if faults:
        return Cell("failed", ", ".join(faults), said)
    if not (is_gate_passed or all(each.is_settled for each in listed)):
        is_tested = any(rate.rows for rate in found.results)
        words = "NO FAILURE SEEN, NO GATE SET" if is_tested else "NOT TESTED ON ANY ROW"
        return Cell("undecided", words, said)
    words = "GATE PASSED" if is_gate_passed else "PROVED"
    if any(each.tone == "undecided" for each in listed):
        return Cell("undecided", f"{words}, WITH RESERVATIONS", said)
    return Cell("passed", words, said)


def _others(listed: Sequence[Standing], what: str) -> str:
    return f" In all, {len(listed):,} requirements {what}." if listed[1:] else ""


def _of_proofs(found: Findings, listed: Sequence[Standing]) -> Iterator[str]:
    if unproved := [each for each in listed if each.proof.tone == "failed"]:
        first = unproved[0]
        fact = f"{first.name} is not proved: {first.proof.remarks[0]}."
        yield fact + _others(unproved, "are not proved")
    elif not found.subject.perceives:
        every = f"All {len(listed):,} requirements are" if listed[1:] else "The requirement is"
        is_assuming = any(each.entry.context.assumptions for each in listed)
        yield f"{every} proved, for every input{' that meets the assumptions' * is_assuming}."
    if warned := [e for e in listed if e.proof.tone != "failed" and e.entry.proof.warnings]:
        yield f"The proof of {warned[0].name} comes with a warning.{_others(warned, 'have one')}"


def _of_rows(found: Findings, listed: Sequence[Standing]) -> Iterator[str]:
    limit = found.max_failure_rate
    rated = [
        (each, each.entry.rate)
        for each in listed
        if each.entry.rate and not (each.is_settled and limit is None)
    ]
    if not rated:
        return
    worst = None
    if failing := [(each, rate) for each, rate in rated if rate.failures]:
        worst, rate = max(failing, key=lambda pair: pair[1].failures / pair[1].rows)
        fact = f"{worst.name} fails on {rate.failures:,} of {counted(rate.rows, 'row')}."
        yield fact + _others([each for each, _ in failing], "fail on some rows")
    weakest, rate = max(rated, key=lambda pair: pair[1].upper_bound)
    rests = f"which rests on {counted(rate.rows, 'row')}"
    rests += f" and {rate.open:,} that cannot be judged" * bool(rate.open)
    said = f"The rows allow a failure rate of up to {ceiling(rate.upper_bound)} for {weakest.name}"
    said += "." if weakest is worst and not rate.open else f", {rests}."
    yield said + (f" The gate allows {stated(limit)}." if limit else "")
    if found.nominal:
        yield f"The bounds are only nominal, and may be too low: {found.nominal}."
    if found.subject.may_have_served and not all(each.is_settled for each, _ in rated):
        yield "The bounds may be too low, since these rows may have served in training."


def _of_attacks(found: Findings, listed: Sequence[Standing]) -> Iterator[str]:
    tried = [(e, e.entry.attacks) for e in listed if e.entry.attacks and e.entry.attacks.rows]
    if broken := [(each, verdicts) for each, verdicts in tried if verdicts.broken]:
        worst, verdicts = max(broken, key=lambda pair: pair[1].broken / pair[1].rows)
        share = f"{verdicts.broken:,} of {counted(verdicts.rows, 'row')}"
        others = _others([each for each, _ in broken], "can be broken")
        yield f"An attack breaks {worst.name} on {share}.{others}"
    elif unsure := [(each, verdicts) for each, verdicts in tried if verdicts.unknown]:
        worst, verdicts = max(unsure, key=lambda pair: pair[1].unknown / pair[1].rows)
        share = f"{verdicts.unknown:,} of {counted(verdicts.rows, 'row')}"
        yield f"Whether an attack can break {worst.name} is unknown on {share}."
    elif found.subject.perceives and not found.robustness:
        yield "No attack was tried."
