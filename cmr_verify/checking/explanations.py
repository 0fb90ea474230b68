"""Why a property holds: what it needs of the assumptions, the groups and the rules.

Each of these becomes a goal that can be left out, and cores say which cannot. Leaving out a rule's
literal lets the rule fire without it. Leaving out a guard lets it fail to act.
"""

from collections.abc import Sequence

from cmr_verify.checking.results import Explanation, NeededGuard, NeededRule
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.guards import guard_constraint
from cmr_verify.encoding.theory import group_constraint, groups_of, rule_body, selection
from cmr_verify.engines.base import Engine, Unsat
from cmr_verify.engines.batching import batched_goals
from cmr_verify.engines.cores import shrink
from cmr_verify.engines.solver import Solver
from cmr_verify.errors import InternalError
from cmr_verify.language.properties import Statement
from cmr_verify.logic.arithmetic import lemma_formula
from cmr_verify.logic.formula import FALSE, Formula, conjunction, fires, literal
from cmr_verify.logic.scope import Scope
from cmr_verify.rulebook.model import Rule, Rulebook, Task

_Literal = tuple[str, int, str, bool]  # A task, a rule id, a concept and its value.
_Need = _Literal | NeededGuard
_MOST_TRIED = 100  # In a larger core, literals are not tried one by one: nobody would read them.


def explain(
    statement: Statement, assumptions: Sequence[Statement], engine: Engine, deadline: Deadline
) -> Explanation:
    """Explain a property that the `engine` has proved. Raises when the time is up."""
    rulebook, goals = engine.rulebook, batched_goals(statement.instances.formulas.negated())
    if lemmas := list(map(lemma_formula, engine.lemmas)):
        goals = [conjunction([goal, *lemmas]) for goal in goals]
    assumed = {a.formula: a.name for a in reversed(assumptions)}  # Of two alike, the first.
    scope = Scope([*goals, *assumed], rulebook)
    groups = {group_constraint(g): g.name for g in groups_of(scope.concepts, rulebook)}
    # Assumptions are dropped before groups: the model enforces a group.
    needed = _minimal_context(goals, [*groups, *reversed(assumed)], scope, rulebook, deadline)
    needs = _needs(goals, needed, scope, rulebook, deadline)
    literals = [need for need in needs if not isinstance(need, NeededGuard)]
    guards = [need for need in needs if isinstance(need, NeededGuard)]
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
        guards=tuple(sorted(guards, key=lambda g: (order[g.task], g.kind == "rule", g.id))),
    )


def _minimal_context(
    goals: list[Formula],
    context: list[Formula],
    scope: Scope,
    rulebook: Rulebook,
    deadline: Deadline,
) -> list[Formula]:
    """The fewest of these groups and assumptions with which no goal has a model."""
    solver, optional = _open_theory(scope, rulebook, deadline)
    for part in optional:
        solver.require(part)

    def refute_all(kept: Sequence[Formula], deadline: Deadline) -> object:
        core: set[object] = set()
        for goal in goals:
            if not isinstance(answer := solver.solve([*kept, goal], deadline), Unsat):
                return answer
            core.update(answer.core)
        return Unsat(core)

    return shrink(refute_all, [], context, deadline)[0]


def _needs(
    goals: list[Formula],
    context: list[Formula],
    scope: Scope,
    rulebook: Rulebook,
    deadline: Deadline,
) -> list[_Need]:
    """For each goal in turn, the fewest literals and guards beyond what earlier goals needed."""
    solver, optional = _open_theory(scope, rulebook, deadline)
    for formula in context:
        solver.require(formula)

    refute = solver.solve
    needed = []
    for goal in goals:
        if isinstance(refute([goal], deadline), Unsat):
            continue
        tasks = Scope([goal, *context], rulebook).tasks
        candidates = [part for part, need in optional.items() if _task_of(need) in tasks]
        answer = refute([goal, *candidates], deadline)
        if not isinstance(answer, Unsat):
            raise InternalError("a property that holds has a counterexample")
        core = [part for part in candidates if part in answer.core]
        for part in core if len(core) > _MOST_TRIED else shrink(refute, [goal], core, deadline)[0]:
            solver.require(part)
            needed.append(optional.pop(part))
    return needed


def _task_of(need: _Need) -> str:
    return need.task if isinstance(need, NeededGuard) else need[0]


def _open_theory(
    scope: Scope, rulebook: Rulebook, deadline: Deadline
) -> tuple[Solver, dict[Formula, _Need]]:
    """A solver that lacks the rules' literals and the guards' force, and the goal for each."""
    solver = Solver(deadline)
    optional: dict[Formula, _Need] = {}
    for unit in rulebook.units_of(scope.tasks):
        if unit[0].name in rulebook.guarded:
            solver.require(guard_constraint(unit, _firing, _acting))
        for task in unit:
            solver.require(selection(task))
            for veto in task.vetoes:
                acting, body = _acting(task, veto), rule_body(veto)
                solver.require(acting.implies(body))
                optional[body.implies(acting)] = NeededGuard(task.name, "veto", veto.id)
            for rule in task.rules:
                firing, body = _firing(task, rule), rule_body(rule)
                if rule.never:
                    solver.require(firing.iff(FALSE))
                elif rule.priority > 0 or len(unit) > 1:
                    optional[body.implies(firing)] = NeededGuard(task.name, "rule", rule.id)
                else:
                    solver.require(body.implies(firing))
                for names, value in ((rule.positive, True), (rule.negative, False)):
                    for name in names:
                        optional[firing.implies(literal(name, value))] = (
                            task.name,
                            rule.id,
                            name,
                            value,
                        )
    return solver, optional


def _firing(task: Task, rule: Rule) -> Formula:
    return fires(task.name, rule.id)


def _acting(task: Task, veto: Rule) -> Formula:
    """An atom of its own: no rule has a negative id."""
    return fires(task.name, -veto.id)
