"""What is odd about a rulebook, whatever its properties."""

from collections.abc import Callable, Iterator

from cmr_verify.analysis.results import Finding
from cmr_verify.checking.witnesses import replay
from cmr_verify.deadline import Deadline
from cmr_verify.engines.sat import SatEngine
from cmr_verify.logic.formula import Formula, conjunction, disjunction, fires
from cmr_verify.logic.printing import format_name
from cmr_verify.rulebook.model import Rulebook, Task

_Example = Callable[[Formula], frozenset[str] | None]  # An input on which a formula is true.


def lint(rulebook: Rulebook, deadline: Deadline) -> list[Finding]:
    """The findings, task by task. Rules are compared by meaning, under the groups."""
    engine = SatEngine(rulebook)

    def example(formula: Formula) -> frozenset[str] | None:
        decision = engine.model([formula], deadline)
        return frozenset(replay(engine, formula, decision).concepts) if decision else None

    findings = [
        finding
        for task in rulebook.tasks
        for finding in (*_about_rules(task, example), *_about_task(task, example))
    ]
    used = frozenset().union(*(task.concepts for task in rulebook.tasks))
    return findings + [
        Finding("unused-concept", f"no rule uses {format_name(concept)}", concept=concept)
        for concept in rulebook.concepts
        if concept not in used
    ]


def _about_rules(task: Task, example: _Example) -> Iterator[Finding]:
    name = format_name(task.name)
    firing = {rule.id: fires(task.name, rule.id) for rule in task.rules}
    inputs = {rule_id: example(formula) for rule_id, formula in firing.items()}

    def implies(one: int, other: int) -> bool:
        sample = inputs[one]  # It rules out most pairs without a solver.
        if one == other or sample is None or not task.rule_by_id[other].fires(sample):
            return False
        return example(firing[one] & ~firing[other]) is None

    for place, rule in enumerate(task.rules):
        this = f"rule {rule.id} of {name}"
        wider = [other.id for other in task.rules if implies(rule.id, other.id)]
        same = [other.id for other in task.rules[:place] if other.never and rule.never]
        same += [r.id for r in task.rules[:place] if r.id in wider and implies(r.id, rule.id)]
        if same:
            message = f"{this} means the same as rule {same[0]}"
            yield Finding("duplicate", message, task.name, (rule.id, same[0]))
        elif inputs[rule.id] is None and not rule.never:
            message = f"{this} contradicts the groups, and can never fire"
            yield Finding("never-fires", message, task.name, (rule.id,))
        elif strictly := [other for other in wider if not implies(other, rule.id)]:
            message = f"{this} fires only where rule {strictly[0]} does too"
            yield Finding("subsumed", message, task.name, (rule.id, strictly[0]))


def _about_task(task: Task, example: _Example) -> Iterator[Finding]:
    name = format_name(task.name)
    firing = [fires(task.name, rule.id) for rule in task.rules]
    can_be_true, must_be_true = disjunction(firing), conjunction(firing)
    if example(can_be_true) is None:
        yield Finding("constant", f"{name} is always false", task.name)
    elif example(~must_be_true) is None:
        yield Finding("constant", f"{name} is always true", task.name)
    elif example(can_be_true.implies(must_be_true)) is None:
        message = (
            f"on every input the selector can make {name} true or false, "
            "so nothing about it can be proved"
        )
        yield Finding("selector-decides", message, task.name)
