"""Further counterexamples, each with a cause of its own.

A cause is a set of rules that fire where they should not. Where no rule fires, it is the part of
the instance that fails. That the selector may pass over a firing rule is one cause, however many
instances it breaks.
"""

from collections.abc import Hashable, Iterator

from cmr_verify.checking.results import Counterexample, Result
from cmr_verify.checking.witnesses import picks_well, violation
from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Engine
from cmr_verify.language.expansion import Instances
from cmr_verify.logic.blame import blame
from cmr_verify.logic.formula import Formula, atom, conjunction, selected
from cmr_verify.logic.scope import Scope
from cmr_verify.rulebook.model import Decision, Rulebook


def further_counterexamples(
    first: Result, instances: Instances, engine: Engine, deadline: Deadline
) -> Iterator[Counterexample]:
    """Those whose cause is not the result's own, in the order of the instances."""
    assert first.instance is not None
    if first.witness is None:
        yield from _impossible(first.instance, instances, engine, deadline)
        return
    cause, _ = _cause(first.instance, engine.rulebook, first.witness.decision)
    seen = {"selector" if first.cause == "selector" else cause}
    for member, instance in enumerate(instances.formulas):
        for cause, decision in _causes(instance, engine, deadline):
            if cause not in seen:
                seen.add(cause)
                witness, kind, _ = violation(engine, instance, decision, deadline)
                yield Counterexample(instances.bindings(member), instance, witness, kind)


def _impossible(
    shown: Formula, instances: Instances, engine: Engine, deadline: Deadline
) -> Iterator[Counterexample]:
    seen = {shown}
    for member, instance in enumerate(instances.formulas):
        if instance not in seen and engine.model([instance], deadline) is None:
            seen.add(instance)
            yield Counterexample(instances.bindings(member), instance, None, None)


def _causes(
    instance: Formula, engine: Engine, deadline: Deadline
) -> Iterator[tuple[Hashable, Decision]]:
    any_violation = engine.model([~instance], deadline)
    if any_violation is None:
        return
    rulebook = engine.rulebook
    goals = [~instance, picks_well(engine.scope([instance]), rulebook)]
    decision = engine.model(goals, deadline)
    if decision is None:
        yield "selector", any_violation
    while decision is not None:
        cause, alike = _cause(instance, rulebook, decision)
        yield cause, decision
        goals.append(~alike)
        decision = engine.model(goals, deadline)


def _cause(instance: Formula, rulebook: Rulebook, decision: Decision) -> tuple[Hashable, Formula]:
    """A violation's cause, and a formula that is true of this violation and its variations."""
    premises, part, values = blame(instance, rulebook, decision)
    failing = part if values[part] else ~part
    involved = rulebook.in_order(Scope([*premises, part], rulebook).outputs)
    rules = tuple((task, decision.selected[task]) for task in involved if decision.tasks[task])
    firing = (selected(*rule) & atom(rule[0]) for rule in rules)
    return rules or failing, conjunction([*premises, failing, *firing])
