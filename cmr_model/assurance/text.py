"""What `assure` prints."""

from collections.abc import Iterator

from cmr_model.assurance.findings import Entry, Findings
from cmr_model.assurance.words import catch, ceiling, guarantee, meaning, percent, reach
from cmr_verify.toolkit import counted, hazard_text, some_of

_PROOFS = {"holds": "proved", "violated": "NOT proved: violated", "unknown": "NOT proved: unknown"}
_MOST = 5


def lines(assurance: Findings, with_groups: bool) -> Iterator[str]:
    """The requirements of an `assurance` and, if `with_groups`, its rates by group."""
    for entry in assurance.entries:
        yield from _requirement(entry, assurance)
        yield ""
    scores = assurance.evaluation
    accuracy = f", accuracy {percent(scores.accuracy)}" if scores else ""
    bounds = f" {meaning(assurance)}" if assurance.results else ""
    yield f"{counted(len(assurance.predictions), 'row')}{accuracy}.{bounds}"
    for column, ratios, _ in assurance.groups if with_groups else ():
        yield f"\nby {column}"
        yield from ratios.lines()
    if assurance.flags:
        yield from ("", catch(assurance.flags), guarantee(assurance.flags))
    if near := assurance.robustness:
        yield f"\nWithin {near.epsilon:g}:"
        for each in (*near.requirements, near.decision):
            share = f" ({percent(each.proved / each.rows)})" if each.rows else ""
            yield (
                f"  {each.name}: proved on {each.proved:,} of {counted(each.rows, 'row')}{share}, "
                f"broken on {each.broken:,}, unknown on {each.unknown:,}"
            )
        yield reach(near)


def _requirement(entry: Entry, assurance: Findings) -> Iterator[str]:
    proof, rate = entry.proof, entry.rate
    verdict = "vacuous" if proof.vacuous else _PROOFS[proof.verdict]
    scope = "on perceived concepts, " * assurance.subject.perceives
    yield f"{proof.name}  ({proof.file}:{proof.line}; {scope}{verdict})"
    if rate is None:
        yield "  no rate   one row cannot break it"
        return
    observed = f" ({percent(rate.rate)})" if rate.rows and not rate.open else ""
    if rate.rows + rate.open + rate.outside == len(assurance.predictions):
        observed += ": all rows, as no premise narrows them"
    yield f"  failures  {rate.failures:,} of {counted(rate.rows, 'row')}{observed}"
    if rate.unguarded_rows is not None:
        share = f"{rate.unguarded_failures:,} of {counted(rate.unguarded_rows, 'row')}"
        yield f"  unguarded {share} would fail without the guards"
    if rate.open:
        rows = some_of(rate.open_examples)
        yield f"  open      {rate.open:,} more, whose labels do not settle it, such as {rows}"
    if rate.outside:
        yield f"  outside   {counted(rate.outside, 'row')} with a false assumption or no decision"
    bound = ceiling(rate.upper_bound) + " (nominal)" * bool(assurance.nominal)
    is_proved = proof.verdict == "holds" and not (proof.vacuous or rate.failures or rate.open)
    is_settled = is_proved and not assurance.subject.perceives
    yield f"  bound     {bound}" + " from the rows alone; the proof covers every row" * is_settled
    if rate.failures:
        errors = (f"{error} ({count:,})" for error, count in rate.blame)
        yield f"  blame     {some_of(errors, _MOST)}"
        yield f"  examples  rows {some_of(each.row for each in rate.examples)}"
    if entry.hazards and entry.hazards.hazards:
        hazards = (hazard_text(each, assurance.hazards.theory) for each in entry.hazards.hazards)
        yield f"  hazards   {some_of(hazards, 3)}"
