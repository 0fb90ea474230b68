"""Why a property holds: what it needs of the assumptions, the groups and the rules.

Each of these becomes a goal that can be left out, and cores say which cannot. Leaving out a rule's
literal lets the rule fire without it.
"""

from collections.abc import Sequence

from cmr_verify.checking.cores import shrink
from cmr_verify.checking.results import Explanation, NeededRule
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.theory import group_constraint, groups_of, rule_body, selection
from cmr_verify.engines.base import Unsat
from cmr_verify.engines.batching import batched_goals
from cmr_verify.engines.solver import Solver
from cmr_verify.errors import InternalError
from cmr_verify.language.properties import Statement
from cmr_verify.logic.formula import FALSE, Formula, fires, literal
from cmr_verify.logic.scope import Scope
from cmr_verify.rulebook.model import Rulebook

_Literal = tuple[str, int, str, bool]  # A task, a rule id, a concept and its value.
_MOST_TRIED = 100  # In a larger core, literals are not tried one by one: nobody would read them.


def explain(
    statement: Statement, assumptions: Sequence[Statement], rulebook: Rulebook, deadline: Deadline
) -> Explanation:
    """Explain a property that holds. Raises when the time is up."""
    goals = batched_goals(statement.instances.formulas.negated())
    assumed = {a.formula: a.name for a in reversed(assumptions)}  # Of two alike, the first.
    scope = Scope([*goals, *assumed], rulebook)
    groups = {group_constraint(g): g.name for g in groups_of(scope.concepts, rulebook)}
    # Assumptions are dropped before groups: the model enforces a group.
    needed = _minimal_context(goals, [*groups, *reversed(assumed)], scope, rulebook, deadline)
    literals = _needed_literals(goals, needed, scope, rulebook, deadline)
    rules: dict[tuple[str, int], dict[str, bool]] = {}
    order = rulebook.position
    for task, rule_id, concept, value in sorted(
        literals, key=lambda x: (order[x[0]], x[1], order[x[2]])
    ):
        rules.setdefault((task, rule_id), {})[concept] = value
    return Explanation(
        assumptions=tuple(assumed[f] for f in needed if f in assumed and f not in groups),
        groups=tuple(groups[formula] for formula in needed if formula in groups),
        rules=tuple(NeededRule(*rule, values) for rule, values in rules.items()),
    )


def _minimal_context(
    goals: list[Formula],
    context: list[Formula],
    scope: Scope,
    rulebook: Rulebook,
    deadline: Deadline,
) -> list[Formula]:
    """The fewest of these groups and assumptions with which no goal has a model."""
    solver, guards = _open_theory(scope, rulebook, deadline)
    for guard in guards:
        solver.require(guard)

    def refute_all(kept: Sequence[Formula], deadline: Deadline) -> object:
        core: set[Formula] = set()
        for goal in goals:
            deadline.check()
            if not isinstance(answer := solver.solve([*kept, goal], deadline), Unsat):
                return answer
            core.update(answer.core)
        return Unsat(core)

    return shrink(refute_all, [], context, deadline)[0]


def _needed_literals(
    goals: list[Formula],
    context: list[Formula],
    scope: Scope,
    rulebook: Rulebook,
    deadline: Deadline,
) -> list[_Literal]:
    """For each goal in turn, the fewest literals beyond those that earlier goals needed."""
    solver, guards = _open_theory(scope, rulebook, deadline)
    for formula in context:
        solver.require(formula)

    def refute(kept: Sequence[Formula], deadline: Deadline) -> object:
        deadline.check()
        return solver.solve(kept, deadline)

    needed = []
    for goal in goals:
        if isinstance(refute([goal], deadline), Unsat):
            continue
        tasks = Scope([goal, *context], rulebook).tasks
        candidates = [guard for guard, (task, *_) in guards.items() if task in tasks]
        answer = refute([goal, *candidates], deadline)
        if not isinstance(answer, Unsat):
            raise InternalError("a property that holds has a counterexample")
        core = [guard for guard in candidates if guard in answer.core]
        for guard in core if len(core) > _MOST_TRIED else shrink(refute, [goal], core, deadline)[0]:
            solver.require(guard)
            needed.append(guards.pop(guard))
    return needed


def _open_theory(
    scope: Scope, rulebook: Rulebook, deadline: Deadline
) -> tuple[Solver, dict[Formula, _Literal]]:
    """A solver in which rules may fire without their literals, and the goal that restores each."""
    solver, guards = Solver(), {}
    solver.deadline = deadline
    for task in map(rulebook.task, rulebook.in_order(scope.tasks)):
        solver.require(selection(task))
        for rule in task.rules:
            firing = fires(task.name, rule.id)
            solver.require(firing.iff(FALSE) if rule.never else rule_body(rule).implies(firing))
            for concepts, value in ((rule.positive, True), (rule.negative, False)):
                for concept in concepts:
                    guard = firing.implies(literal(concept, value))
                    guards[guard] = (task.name, rule.id, concept, value)
    return solver, guards
