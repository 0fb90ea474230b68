"""Engines under assumptions, which are shown to be consistent before anything rests on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cmr_verify.checking.witnesses import replay
from cmr_verify.deadline import Deadline
from cmr_verify.engines import make_engine
from cmr_verify.engines.base import Engine, Unknown
from cmr_verify.engines.cores import shrink
from cmr_verify.errors import ContradictionError, some_of
from cmr_verify.language.properties import Statement
from cmr_verify.logic.formula import TRUE, Formula, parts
from cmr_verify.logic.pairs import Copy
from cmr_verify.rulebook.model import Decision, Rulebook

if TYPE_CHECKING:
    from cmr_verify.selector import RealSelector


@dataclass(frozen=True)
class EngineMaker:
    """Makes engines of one kind, with the real selector if there is a network."""

    name: str = "sat"
    network: RealSelector | None = None

    def __call__(
        self,
        rulebook: Rulebook,
        assumptions: Sequence[Formula] = (),
        copies: Mapping[str, Copy] | None = None,
    ) -> Engine:
        if self.network is None:
            return self.free(rulebook, assumptions)
        from cmr_verify.selector.exact import exact_engine

        return exact_engine(self.name, rulebook, assumptions, self.network, copies or {})

    def free(self, rulebook: Rulebook, assumptions: Sequence[Formula]) -> Engine:
        """An engine with the free selector."""
        return make_engine(self.name, rulebook, assumptions)


def consistent_engine(
    make: EngineMaker, rulebook: Rulebook, assumptions: Sequence[Statement], deadline: Deadline
) -> Engine | Unknown:
    """An engine under these assumptions, once some input is known to meet them."""
    formulas = [assumption.formula for assumption in assumptions]
    engine = make(rulebook, formulas)
    if not assumptions:
        return engine
    answer = engine.solve([], deadline)
    if isinstance(answer, Decision):
        replay(engine, TRUE, answer)
        return engine
    if isinstance(answer, Unknown):
        return answer._replace(reason=f"the assumptions could not be checked: {answer.reason}")
    core, _ = shrink(make(rulebook).solve, [], formulas, deadline)
    clashing = [assumptions[i] for i in sorted(map(formulas.index, core))]
    listed = some_of((f"{a.name} ({a.source.name}:{a.line})" for a in clashing), 100)
    raise clashing[-1].source.error(
        clashing[-1].at,
        f"these assumptions contradict each other, given the rulebook: {listed}"
        if len(clashing) > 1
        else f"this assumption contradicts itself or the rulebook: {listed}",
        "no input meets them, so anything would hold; drop or weaken one",
        ContradictionError,
    )


def assumes_behaviour(formula: Formula, rulebook: Rulebook) -> bool:
    """Whether an assumption speaks of what the model does, and not only of its input."""
    tasks = rulebook.task_by_name
    for part in parts([formula]):
        if part.op == "selected" or (part.op == "name" and part.label in tasks):
            return True
        if part.op == "fires":
            rule = tasks[part.label[0]].rule_by_id[part.label[1]]
            if not tasks.keys().isdisjoint(rule.positive + rule.negative):
                return True
    return False
