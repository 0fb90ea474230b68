"""Decisions as `predict` prints them, a part at a time: as text or JSON."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

from cmr_model.api.rows import Chunk
from cmr_model.cli.reporting import say
from cmr_model.core.predictions import Predictions
from cmr_model.model.reasons import Reason, rows_of, to_explain
from cmr_model.model.rule_model import RuleModel
from cmr_model.model.selectors import chance_of_agreeing
from cmr_verify import Rulebook
from cmr_verify.cli.toolkit import facts_text
from cmr_verify.toolkit import Decision, Row, Wording, acting_lines, report_document, some_of

_SHOWN = 8  # concepts of a SENN's decision, in text

Explain = Callable[[Predictions], list[tuple[Reason, ...]]]


class Writer:
    """The concepts of columns that no decision rests on are left out."""

    def __init__(self, model: Any, id_column: str | None, explain: Explain | None) -> None:
        self.model, self.id_column, self.explain = model, id_column, explain
        self.has_rules, self.names = isinstance(model, RuleModel), model.vocabulary
        self.started = False

    def write(self, part: Chunk, said: Any) -> None:
        """`said` is None if no row of the part could be decided."""
        raise NotImplementedError

    def close(self) -> None:
        """After the last part."""

    def abandon(self) -> None:
        """In place of `close`, when not all the parts could be decided."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None:
            self.close()
        elif error is not BrokenPipeError:
            self.abandon()

    def _shown(self, said: Predictions) -> Predictions:
        needed = self.model.needs().concepts
        kept = [needed is None or name in needed for name in self.names.concepts]
        return replace(said, concepts=said.concepts & kept)


class Text(Writer):
    def write(self, part: Chunk, said: Any) -> None:
        if said is None:
            return
        titles = [
            f"row {row}" + (f" ({self.id_column} {part.id_of(row)})" if self.id_column else "")
            for row in said.rows.tolist()
        ]
        titles = [" ".join(title.split()) for title in titles]
        if self.has_rules:
            say(*self._lines(said, titles))
        else:
            say(*_senn_lines(self.model, said, titles, not self.started))
        self.started = True

    def abandon(self) -> None:
        if self.started:
            say("INCOMPLETE: the command stopped before the end of the input")

    def _lines(self, said: Predictions, titles: Sequence[str]) -> Iterator[str]:
        rulebook, exclusive = self.model.state.rulebook, self.names.exclusive
        reasons, needed = self.explain and self.explain(said), self.model.needs().concepts
        shown, wording, chances = self._shown(said), Wording(rulebook), _chances(said, rulebook)
        for at, (decision, row) in enumerate(zip(shown.decisions(), rows_of(shown), strict=True)):
            yield f"{titles[at]}: {_verdict(decision, rulebook, exclusive)}"
            yield f"  concepts: {', '.join(_facts(row, wording, needed)) or 'none is true'}"
            if reasons:
                lines = [line for reason in reasons[at] for line in str(reason).split("\n")]
            else:
                tasks = to_explain(rulebook, decision, exclusive)
                lines = [line for y in tasks for line in acting_lines(rulebook, decision, y)]
            yield from (f"  {line}" for line in lines)
            for (title, columns), chance in chances.items():
                if len(columns) == 1 or said.tasks[at, columns].any():
                    share = f"{min(chance[at], 0.99):.0%}"
                    yield f"  estimated chance that the label agrees with {title}: {share}"
            if said.safe is not None and not said.safe[at]:
                yield "  FLAGGED: the calibration does not show that it is safe"


def _chances(said: Predictions, rulebook: Rulebook) -> dict[tuple[str, tuple[int, ...]], Any]:
    """For each target, by its words and its tasks' columns: that each row's decision is right."""
    found = {}
    for unit in rulebook.units if said.probability is not None else ():
        columns = tuple(said.vocabulary.task(task.name) for task in unit)
        name = rulebook.class_of[unit[0].name].name if unit[1:] else unit[0].name
        title = f"the decision on {name}" if rulebook.units[1:] else "this decision"
        found[title, columns] = chance_of_agreeing(said.scores, said.tasks, [list(columns)])
    return found


def _verdict(decision: Decision, rulebook: Rulebook, exclusive: bool) -> str:
    def of(name: str) -> str:
        if (classes := rulebook.class_of.get(name)) is None:
            return f"{name}: {'yes' if name in true else 'no'}"
        return next((task for task in classes.tasks if task in true), f"{classes.name}: no class")

    true = [task for task, value in decision.tasks.items() if value]
    if not exclusive:
        return ", ".join(dict.fromkeys(map(of, decision.tasks)))
    if len(true) == 1:
        return true[0]
    return f"no decision: {'several classes are' if true else 'no class is'} true"


def _facts(row: Row, wording: Wording, needed: frozenset[str] | None) -> Iterator[str]:
    """The true concepts. A number has its value, or else the range that its thresholds give."""
    rulebook = wording.rulebook
    for concept in rulebook.concepts:
        group = rulebook.group_of.get(concept)
        if group is None or group.kind != "ordered" or concept == group.missing:
            if concept in row.true:
                yield concept
        elif concept == group.concepts[0] and (needed is None or concept in needed):
            values = {name: name in row.true for name in group.concepts}
            if group.name not in rulebook.numbers:
                yield from [facts_text(values, rulebook)] * (concept in row.true)
            elif not wording.is_blank(group.name, row):
                (fact,) = wording.facts(values, row)
                sign = "is about" if fact.is_rounded else "="
                yield fact.condition if fact.value is None else f"{group.name} {sign} {fact.value}"


class Json(Writer):
    """One document, with a line for each decision. It is whole only if the command ends."""

    def __init__(self, model: Any, id_column: str | None, explain: Explain | None) -> None:
        super().__init__(model, id_column, explain)
        self.undecided: list[dict[str, Any]] = []
        self.waiting: list[str] = []  # for its comma

    def write(self, part: Chunk, said: Any) -> None:
        def named(row: int) -> dict[str, Any]:
            return {"row": row, **({"id": part.id_of(row)} if self.id_column else {})}

        self.undecided += [{**named(row), "reason": why} for row, why in part.undecided.items()]
        if said is None:
            return
        self._start(said)
        entries = self._entries(said) if self.has_rules else _senn_entries(said)
        for row, name, entry in zip(said.rows.tolist(), said.classes(), entries, strict=True):
            whole = {**named(row), **({"class": name} if self.names.exclusive else {}), **entry}
            self.waiting.append(json.dumps(whole))
        say(*(f"{line}," for line in self.waiting[:-1]))
        del self.waiting[:-1]

    def close(self) -> None:
        self._start(None)
        more = f', "undecided": {json.dumps(self.undecided)}' * bool(self.undecided)
        say(*self.waiting, f"]{more}}}")

    def _start(self, said: Any) -> None:
        if self.started:
            return
        head: dict[str, Any] = {"format": "cmr-predictions", "version": 2}
        if not self.has_rules:
            head |= {"format": "cmr-explanations", "version": 1}
            head |= {"concepts": said.names if said else ()}
        elif self.model.proof is not None:
            head["proof"] = report_document(self.model.proof)
        say(f'{json.dumps(head)[:-1]}, "decisions": [')
        self.started = True

    def _entries(self, said: Predictions) -> Iterator[dict[str, Any]]:
        def by_name(names: Sequence[str], values: Any) -> dict[str, float]:
            return dict(zip(names, values.astype(float).round(6).tolist(), strict=True))

        rulebook, reasons = self.model.state.rulebook, self.explain and self.explain(said)
        for at, decision in enumerate(self._shown(said).decisions()):
            entry: dict[str, Any] = {
                "concepts": rulebook.in_order(decision.concepts),
                "selected": decision.selected,
                "tasks": decision.tasks,
            }
            entry["probabilities"] = by_name(self.names.tasks, said.probabilities[at])
            if said.probability is not None:
                entry["probability"] = round(float(said.probability[at]), 6)
                entry["label_estimates"] = by_name(self.names.tasks, said.scores[at])
            if said.concept_probabilities is not None and self.model.parts.perceiver.predicts:
                chances = said.concept_probabilities[at]
                entry["concept_probabilities"] = by_name(self.names.concepts, chances)
            if said.overruled is not None:
                entry["overruled"] = bool(said.overruled[at].any())
            if said.safe is not None:
                entry["safe"] = bool(said.safe[at])
            if said.has_proof:
                entry["proved"] = True
            if reasons:
                entry["reasons"] = [reason.to_json() for reason in reasons[at]]
            yield entry


def _senn_entries(said: Any) -> Iterator[dict[str, Any]]:
    """Each decision with its relevances, for JSON."""
    tasks = said.vocabulary.tasks
    for at, decided in enumerate(said.tasks):
        yield {
            "tasks": dict(zip(tasks, decided.tolist(), strict=True)),
            "scores": dict(zip(tasks, said.scores[at].tolist(), strict=True)),
            "values": said.concepts[at].tolist(),
            "relevances": dict(zip(tasks, said.relevances[at].tolist(), strict=True)),
        }


def _senn_lines(model: Any, said: Any, titles: Sequence[str], first: bool) -> Iterator[str]:
    """The same as text. The `first` part says what the concepts look like."""
    if first and model.prototypes:
        yield "Each concept, by the training rows that show it best:"
        for name, (high, low) in zip(said.names, model.prototypes.rows.tolist(), strict=True):
            yield f"  {name}: highest on {some_of(high)}; lowest on {some_of(low)}"
    names, width, terms = said.vocabulary, max(map(len, said.names)), said.contributions
    for at, decided in enumerate(said.tasks):
        for task in decided.nonzero()[0] if names.exclusive else range(len(decided)):
            verdict = "" if names.exclusive else f": {'yes' if decided[task] else 'no'}"
            chance = f"probability {said.scores[at, task]:.3f}"
            yield f"{titles[at]}: {names.tasks[task]}{verdict} ({chance})"
            yield f"  {'':{width}}  relevance ×   value = contribution"
            order = (-abs(terms[at, task])).argsort(stable=True)
            for i in order[:_SHOWN]:
                product = f"{said.relevances[at, task, i]:+9.3f} × {said.concepts[at, i]:+7.3f}"
                yield f"  {said.names[i]:{width}}  {product} = {terms[at, task, i] + 0:+.3f}"
            if len(rest := order[_SHOWN:]):
                yield f"  {f'{len(rest)} more':{width + 21}} = {terms[at, task, rest].sum():+.3f}"
