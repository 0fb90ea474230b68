"""What is odd about a rulebook, whatever its properties."""

from collections.abc import Callable, Container, Iterator, Sequence
from collections.abc import Set as AbstractSet

from cmr_verify.analysis.coverage import Coverage
from cmr_verify.analysis.results import Finding
from cmr_verify.checking.witnesses import replay
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.theory import rule_body
from cmr_verify.engines import make_engine
from cmr_verify.language.rules import typed_id
from cmr_verify.logic.formula import Formula, atom, conjunction, disjunction, selected
from cmr_verify.rulebook.model import Rule, Rulebook, Task
from cmr_verify.rulebook.names import format_name
from cmr_verify.trees import TREES_KEY

_Example = Callable[[Formula], frozenset[str] | None]  # The true names in a model of a formula.


def lint(rulebook: Rulebook, deadline: Deadline, ignore: Container[str] = ()) -> list[Finding]:
    """The findings, task by task, but for the kinds to `ignore`.

    Rules are compared by meaning, under the groups.
    """
    engine = make_engine("sat", rulebook)

    def example(formula: Formula) -> frozenset[str] | None:
        if (decision := engine.model([formula], deadline)) is None:
            return None
        replay(engine, formula, decision)
        return decision.true

    used = frozenset().union(*(task.concepts for task in rulebook.tasks))
    findings: list[Finding] = []
    for task in rulebook.tasks:
        tied = task.name in used or task.name in rulebook.class_of
        named = rulebook.task_by_name.keys() & task.concepts
        rules, vetoes = (_Bodies(each, named, example) for each in (task.rules, task.vetoes))
        findings += _about_rules(task, rules, task.name in rulebook.guarded, example)
        findings += _about_vetoes(task, vetoes)
        findings += _about_task(task, tied, example)
    for classes in rulebook.classes:
        coverage = Coverage(engine, classes, deadline)
        findings += [] if "abstains" in ignore else coverage.gaps()
        findings += [] if "overlap" in ignore else coverage.overlaps()
    if TREES_KEY in rulebook.metadata and rulebook.selector:  # Trees stand in for the rules.
        used = used.union(rulebook.selector.inputs)
    used = used.union(*(number.members for number in rulebook.arithmetic.values()))
    findings += [
        Finding("unused-concept", f"no rule uses {format_name(concept)}", concept=concept)
        for concept in rulebook.concepts
        if concept not in used
    ]
    return [finding for finding in findings if finding.code not in ignore]


class _Bodies:
    """Compares the rules, or the vetoes, of one task. Rules of two priorities do two jobs."""

    def __init__(self, rules: Sequence[Rule], tasks: AbstractSet[str], example: _Example) -> None:
        self._rules, self._tasks, self._example = rules, tasks, example
        self._samples = {rule.id: example(rule_body(rule)) for rule in rules}

    def can_fire(self, rule: Rule) -> bool:
        return self._samples[rule.id] is not None

    def limits(self, rule: Rule) -> str:
        """What can keep it from ever firing."""
        return "the groups" + " or the tasks that it names" * self._names_tasks(rule)

    def same(self, rule: Rule) -> int | None:
        """An earlier one that means the same."""
        earlier = self._rules[: self._rules.index(rule)]
        if rule.never:
            return next((r.id for r in earlier if r.never and r.priority == rule.priority), None)
        both_ways = (r for r in earlier if self._implies(rule, r) and self._implies(r, rule))
        return next((r.id for r in both_ways), None)

    def wider(self, rule: Rule) -> int | None:
        """One that fires wherever this does, and elsewhere too."""
        one_way = (r for r in self._rules if self._implies(rule, r) and not self._implies(r, rule))
        return next((r.id for r in one_way), None)

    def _names_tasks(self, rule: Rule) -> bool:
        return bool(self._tasks) and not self._tasks.isdisjoint(rule.positive + rule.negative)

    def _implies(self, one: Rule, other: Rule) -> bool:
        sample = self._samples[one.id]
        if one is other or one.priority != other.priority or sample is None:
            return False
        # The sample rules out most pairs without a solver, but need not cover the other's tasks.
        if not other.fires(sample) and not self._names_tasks(other):
            return False
        return self._example(rule_body(one) & ~rule_body(other)) is None


def _called(kind: str, rule: Rule, task: Task) -> str:
    whole = f" (a part of {kind} {typed_id(rule)})" * (typed_id(rule) != rule.id)
    return f"{kind} {rule.id} of {format_name(task.name)}{whole}"


def _about_rules(
    task: Task, bodies: _Bodies, guarded: bool, example: _Example
) -> Iterator[Finding]:
    for rule in task.rules:
        this = _called("rule", rule, task)
        if same := bodies.same(rule):
            message = f"{this} means the same as rule {same}"
            yield Finding("duplicate", message, task.name, (rule.id, same))
        elif rule.never:
            continue
        elif not bodies.can_fire(rule):
            message = f"{this} contradicts {bodies.limits(rule)}, and can never fire"
            yield Finding("never-fires", message, task.name, (rule.id,))
        elif guarded and example(selected(task.name, rule.id) & atom(task.name)) is None:
            message = f"wherever {this} fires, a veto or a higher priority overrules it"
            yield Finding("overruled", message, task.name, (rule.id,))
        elif wider := bodies.wider(rule):
            message = f"{this} fires only where rule {wider} does too"
            yield Finding("subsumed", message, task.name, (rule.id, wider))


def _about_vetoes(task: Task, bodies: _Bodies) -> Iterator[Finding]:
    for veto in task.vetoes:
        this = _called("veto", veto, task)
        if not bodies.can_fire(veto):
            message = f"{this} contradicts {bodies.limits(veto)}, and is never true"
            yield Finding("idle-veto", message, task.name, vetoes=(veto.id,))
        elif other := bodies.same(veto) or bodies.wider(veto):
            message = f"{this} is true only where veto {other} is too"
            yield Finding("idle-veto", message, task.name, vetoes=(veto.id, other))


def _about_task(task: Task, tied: bool, example: _Example) -> Iterator[Finding]:
    """If a class set or a guard has `tied` it to other tasks, that much can be proved of it."""
    name = format_name(task.name)
    free = [rule_body(rule) for rule in task.rules if rule.priority == 0]
    guards = [*task.vetoes, *(rule for rule in task.rules if rule.priority > 0)]
    settled = disjunction([~disjunction(free), conjunction(free), *map(rule_body, guards)])
    if example(atom(task.name)) is None:
        yield Finding("constant", f"{name} is always false", task.name)
    elif example(~atom(task.name)) is None:
        yield Finding("constant", f"{name} is always true", task.name)
    elif not tied and example(settled) is None:
        message = (
            f"on every input the model's choice of rule can make {name} true or false, "
            "so nothing about it can be proved"
        )
        yield Finding("selector-decides", message, task.name)
