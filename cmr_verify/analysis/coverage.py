"""Where a class set has no candidate, and where it has candidates of two classes."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, starmap

from cmr_verify.analysis.results import Finding
from cmr_verify.checking.witnesses import replay
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.guards import allowed
from cmr_verify.engines.base import Engine
from cmr_verify.engines.cores import shrink
from cmr_verify.language.rules import typed_id
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.formula import Formula, conjunction, disjunction, literal, names_in
from cmr_verify.rulebook.model import ClassSet, Decision, Group, Rulebook
from cmr_verify.rulebook.names import format_name

MOST_LISTED = 10  # Gaps of one class set, and as many overlaps.

_Values = dict[str, bool]
_Key = tuple[str, int]  # A task, and the id of a rule as it was typed.


class Coverage:
    """Finds the gaps and the overlaps of one class set, each with the inputs that it spans."""

    def __init__(self, engine: Engine, classes: ClassSet, deadline: Deadline) -> None:
        self._engine, self._rulebook, self._deadline = engine, engine.rulebook, deadline
        self._name, self._unit = classes.name, engine.rulebook.unit_of[classes.tasks[0]]
        self._candidates = allowed(self._unit)

    def gaps(self) -> list[Finding]:
        """Together they span every input that gets no class, unless the last says `more`.

        Learned rules have gaps by the hundred and nobody fills them by hand, so they get one.
        """
        return _first(self._gaps(), 1 if _is_learned(self._rulebook) else MOST_LISTED)

    def overlaps(self) -> list[Finding]:
        """One for each pair of rules of two classes that are candidates on one input.

        A model's selector is there to choose, so its rules have none.
        """
        return [] if _is_learned(self._rulebook) else _first(self._overlaps(), MOST_LISTED)

    def _gaps(self) -> Iterator[Finding]:
        gap = rest = ~disjunction(self._candidates.values())
        message = f"on some inputs no class of {format_name(self._name)} is true"
        while decision := self._example(rest):
            values = self._widest(gap, decision)
            yield self._finding("abstains", message, decision, values)
            rest &= ~conjunction(starmap(literal, values.items()))

    def _overlaps(self) -> Iterator[Finding]:
        for level in self._levels():
            keys = list(level)
            for place, key in enumerate(keys):
                rivals = {other: level[other] for other in keys[place:] if other[0] != key[0]}
                while rivals and (
                    found := self._example(level[key] & disjunction(rivals.values()))
                ):
                    other = next(k for k in rivals if evaluate(rivals[k], self._rulebook, found))
                    yield self._overlap(key, other, level[key] & rivals.pop(other), found)

    def _levels(self) -> list[dict[_Key, Formula]]:
        """For each priority, where each rule is a candidate. Its parts count as one."""
        levels: dict[int, dict[_Key, list[Formula]]] = {}
        for task in self._unit:
            for rule in (rule for rule in task.rules if not rule.never):
                parts = levels.setdefault(rule.priority, {})
                key = task.name, typed_id(rule)
                parts.setdefault(key, []).append(self._candidates[task.name, rule.id])
        return [{key: disjunction(level[key]) for key in level} for level in levels.values()]

    def _overlap(self, one: _Key, other: _Key, both: Formula, decision: Decision) -> Finding:
        rules = " and ".join(f"rule {rule} of {format_name(task)}" for task, rule in (one, other))
        message = f"{rules} both apply, and no priority decides"
        found = self._finding("overlap", message, decision, self._widest(both, decision))
        return found._replace(tasks=(one[0], other[0]), rules=(one[1], other[1]))

    def _finding(self, code: str, message: str, decision: Decision, values: _Values) -> Finding:
        in_order = self._rulebook.in_order
        concepts = tuple(in_order(decision.concepts))
        essential = {name: values[name] for name in in_order(values)}
        return Finding(code, message, classes=self._name, concepts=concepts, essential=essential)

    def _example(self, goal: Formula) -> Decision | None:
        if decision := self._engine.model([goal], self._deadline):
            replay(self._engine, goal, decision)
        return decision

    # From one input to a range of them

    def _widest(self, goal: Formula, decision: Decision) -> _Values:
        """Values of the decision that make the goal true, each as loose as the others allow."""
        read = self._rulebook.in_order(names_in(goal))
        values = self._fewest(goal, {}, {name: name in decision.true for name in read})
        for name in list(values):
            if group := self._rulebook.group_of.get(name):
                others = {each: value for each, value in values.items() if each != name}
                values = others | self._looser(goal, others, group, name, values[name])
        return self._fewest(goal, {}, values)

    def _looser(
        self, goal: Formula, others: _Values, group: Group, name: str, value: bool
    ) -> _Values:
        """What may stand for one value: a farther threshold, or the categories to rule out."""
        if group.kind == "ordered" and name != group.missing:
            at = group.concepts.index(name)
            farther = group.concepts[: at + 1] if value else group.concepts[at:][::-1]
            first = bisect_left(
                farther, True, key=lambda c: self._forces(others | {c: value}, goal)
            )
            return {farther[first]: value}
        if group.kind != "ordered" and value:
            rest = {each: False for each in group.concepts if each != name}
            if self._forces(others | rest, goal):
                needed = self._fewest(goal, others, rest)
                return needed if len(needed) < len(rest) else {name: value}
        return {name: value}

    def _fewest(self, goal: Formula, fixed: _Values, values: _Values) -> _Values:
        given = [~goal, *starmap(literal, fixed.items())]
        facts = list(starmap(literal, values.items()))
        kept = set(shrink(self._engine.solve, given, facts, self._deadline)[0])
        self._deadline.check()
        return {name: value for name, value in values.items() if literal(name, value) in kept}

    def _forces(self, values: _Values, goal: Formula) -> bool:
        facts = starmap(literal, values.items())
        return self._engine.model([~goal, *facts], self._deadline) is None


def _is_learned(rulebook: Rulebook) -> bool:
    """Whether it is a trained model's, or declares a selector."""
    notes = rulebook.metadata
    is_trained = "weights_sha256" in notes or notes.get("imported", "text") != "text"
    return is_trained or rulebook.selector is not None


def _first(findings: Iterator[Finding], most: int) -> list[Finding]:
    found = list(islice(findings, most))
    if next(findings, None):
        found[-1] = found[-1]._replace(more=True)
    return found
