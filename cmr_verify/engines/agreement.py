"""Several engines as one, each a check on the others."""

from collections.abc import Mapping, Sequence

from cmr_verify.deadline import Deadline
from cmr_verify.engines.base import Answer, Engine, Found, Search, Unknown, Unsat
from cmr_verify.errors import InternalError
from cmr_verify.logic.family import Family
from cmr_verify.logic.formula import Formula, conjunction


class Agreement(Engine):
    """Gives the first definite answer. Two that differ are a fault; `Unknown` differs from none."""

    def __init__(self, engines: Mapping[str, Engine]) -> None:
        leader = next(iter(engines.values()))
        super().__init__(leader.rulebook, leader.assumptions)
        self._engines = engines

    def _solve(self, goals: Sequence[Formula], deadline: Deadline) -> Answer:
        answers = {name: engine.solve(goals, deadline) for name, engine in self._engines.items()}
        definite = {name: a for name, a in answers.items() if not isinstance(a, Unknown)}
        if len({isinstance(answer, Unsat) for answer in definite.values()}) > 1:
            raise _disagreement(conjunction(goals), definite)
        return next(iter((definite or answers).values()))

    def first(self, family: Family, deadline: Deadline) -> Search:
        answers = {name: engine.first(family, deadline) for name, engine in self._engines.items()}
        found = [answer for answer in answers.values() if isinstance(answer, Found)]
        if not found:
            refuted = any(isinstance(answer, Unsat) for answer in answers.values())
            return Unsat() if refuted else next(iter(answers.values()))
        best = min(found, key=lambda answer: (answer.member, not answer.earliest))
        for answer in answers.values():
            missed = isinstance(answer, Found) and answer.earliest and answer.member > best.member
            if missed or isinstance(answer, Unsat):
                raise _disagreement(family[best.member], answers)
        return best


def _disagreement(goal: Formula, answers: Mapping[str, Answer | Search]) -> InternalError:
    def said(answer: Answer | Search) -> str:
        if isinstance(answer, Found):
            return f"a model of instance {answer.member + 1}"
        return {Unsat: "no model", Unknown: "unknown"}.get(type(answer), "a model")

    listed = "; ".join(f"{name}: {said(answer)}" for name, answer in answers.items())
    return InternalError(f"the engines disagree on {goal!r} ({listed})")
