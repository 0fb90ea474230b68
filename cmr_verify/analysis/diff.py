"""How two rulebooks differ in what they allow."""

from collections.abc import Callable, Iterator, Mapping

from cmr_verify.analysis.results import Diff, Difference
from cmr_verify.checking.cores import shrink
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.theory import group_constraint, rule_body
from cmr_verify.engines.base import Unsat
from cmr_verify.engines.solver import Solver
from cmr_verify.errors import InternalError
from cmr_verify.logic.formula import Formula, atom, conjunction, disjunction, literal, parts
from cmr_verify.rulebook.model import Rulebook

_WEIGHTS = ("weights_sha256", "selector_sha256")  # In a rulebook's metadata.
_NOT_COMPARED = (
    "which of the allowed decisions each selector makes",
    "how each model predicts its concepts",
)


def compare(old: Rulebook, new: Rulebook, deadline: Deadline) -> Diff:
    """The differences, and what a comparison of rulebooks leaves open."""
    named = [key for key in _WEIGHTS if key in old.metadata and key in new.metadata]
    weights_differ = any(old.metadata[key] != new.metadata[key] for key in named)
    return Diff(tuple(differences(old, new, deadline)), _NOT_COMPARED, weights_differ)


def differences(old: Rulebook, new: Rulebook, deadline: Deadline) -> Iterator[Difference]:
    """Tasks are compared on the inputs that both admit. A concept that one lacks is free there."""
    order = {name: i for i, name in enumerate(dict.fromkeys(new.concepts + old.concepts))}
    for allowing, other, possible in ((new, old, True), (old, new, False)):
        if found := _input(_valid(allowing), ~_valid(other), order, deadline):
            _confirm(allowing.admits(set(found[0])) and not other.admits(set(found[0])))
            yield Difference(possible, None, None, *found)
        hidden = _hidden(other).intersection(allowing.concepts) - _hidden(allowing)
        if hidden:
            yield Difference(possible, reads=tuple(other.in_order(hidden)))
    both = _valid(old) & _valid(new)
    for name in dict.fromkeys([*old.task_by_name, *new.task_by_name]):
        if name not in old.task_by_name or name not in new.task_by_name:
            yield Difference(name in new.task_by_name, name)
            continue
        for value in (True, False):
            for allowing, other, possible in ((new, old, True), (old, new, False)):
                only = _can(allowing, name, value) & ~_can(other, name, value)
                if found := _input(both, only, order, deadline):
                    true = set(found[0])
                    giving, lost = (
                        [rule.id for rule in book.task(name).rules if rule.fires(true) == value]
                        for book in (allowing, other)
                    )
                    _confirm(bool(giving) and not lost and old.admits(true) and new.admits(true))
                    yield Difference(possible, name, value, *found, giving[0])


def _hidden(rulebook: Rulebook) -> set[str]:
    inputs = rulebook.selector.inputs if rulebook.selector else None
    return set(rulebook.concepts).difference(inputs) if isinstance(inputs, tuple) else set()


def _valid(rulebook: Rulebook) -> Formula:
    return conjunction(map(group_constraint, rulebook.groups))


def _can(rulebook: Rulebook, task: str, value: bool) -> Formula:
    bodies = map(rule_body, rulebook.task(task).rules)
    return disjunction(bodies) if value else ~conjunction(bodies)


def _input(
    given: Formula, goal: Formula, order: Mapping[str, int], deadline: Deadline
) -> tuple[tuple[str, ...], dict[str, bool]] | None:
    """An input that meets both formulas, and a part of it that forces the second."""
    deadline.check()
    solver = Solver()
    solver.require(given)
    model = solver.solve([goal], deadline)
    if isinstance(model, Unsat):
        return None
    place: Callable[[str], int] = order.__getitem__
    names = sorted((part.label for part in parts([given, goal]) if part.op == "name"), key=place)
    true = model.true_among({name: solver.literal(atom(name)) for name in names})
    facts = {
        literal(name, name in true): name for name in sorted(names, key=lambda n: n not in true)
    }
    needed, _ = shrink(solver.solve, [~goal], list(facts), deadline)
    return tuple(sorted(true, key=place)), {facts[fact]: facts[fact] in true for fact in needed}


def _confirm(replays: bool) -> None:
    if not replays:
        raise InternalError("a witness of a difference does not replay on the rulebooks")
