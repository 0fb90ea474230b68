"""Statements about two inputs, which no guard can bring about: what a learner can do for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cmr_model.core import flags
from cmr_model.core.errors import RequirementError
from cmr_model.model.parts import Learner
from cmr_model.model.rulebooks import Monotone
from cmr_verify import Report, Result
from cmr_verify.toolkit import Relation, some_of

_OF_A_NETWORK = ("independent", "increasing", "decreasing")  # which depend on its choices
_NO_RULES = "a classifier decides here, and no rule: write independent"
_TRENDS = ("increasing", "decreasing")


@dataclass(frozen=True)
class Relations:
    """All the instances that a specification has, for one learner."""

    all: Sequence[Relation]
    learner: Learner

    @property
    def trends(self) -> list[Monotone]:
        """Those of `increasing` and `decreasing`, and of derived numbers that move one way only."""
        found = []
        for each in (each for each in self.all if each.kind in _TRENDS):
            found.append(_monotone(each, each.concepts, True))
            one_way = (number for number in each.derived if number.can_rise != number.can_fall)
            found += [_monotone(each, number.concepts, number.can_rise) for number in one_way]
        return found

    @property
    def demands(self) -> list[Monotone]:
        """The `trends`, and both ways at once for a number that nothing learned may read.

        That is one which may move either way. Trees are proved monotone only in what rises.
        """
        is_list = self.learner.parts.state.is_list
        return self.trends + [
            _monotone(each, number.concepts, rises)
            for each in self.all
            for number in each.derived
            if number.can_fall and (number.can_rise or not is_list)
            for rises in (True, False)
        ]

    @property
    def are_heeded(self) -> bool:
        """Whether the learner was told of them all, so that its probabilities keep them too."""
        known = {each.statement for each in self.learner.parts.state.monotone}
        blind = (each for each in self.all if each.kind == "independent")
        return all(each.statement in known for each in self.trends) and all(map(self._hides, blind))

    def require_within_reach(self, is_trained: bool) -> None:
        """Refuse one that no training of this model could make true."""
        shows, rulebook = self.learner.shows_relations, self.learner.parts.state.rulebook
        for each in self.all:
            if rulebook.has_classifier and (each.kind == "rules_ignore" or not shows):
                fact = f"{each.statement} cannot be proved of this classifier"
                raise RequirementError(
                    fact,
                    _NO_RULES
                    if each.kind == "rules_ignore"
                    else (
                        f"its scores may rest on anything: use {flags.selector('trees')}, or "
                        f"{flags.selector_from} its trees"
                    ),
                )
            if each.kind in _OF_A_NETWORK and not (shows or is_trained or self._hides(each)):
                raise _beyond_guards(each.statement, each.kind)

    def require_repairable(self, failed: Report) -> None:
        """Refuse a check that one of them fails, since only rules that are all alike would pass."""
        for result in filter(_kind, failed.results):
            if self.learner.shows_relations:
                advice = (
                    None
                    if self.learner.is_fitted_here
                    else (
                        "no guard compares two inputs: fit the trees again with a monotone "
                        "constraint or without the "
                        f"column, as {flags.selector('trees')} does"
                    )
                )
                raise RequirementError.unproved(failed, advice)
            tasks = (
                task for each in self.all if each.statement == result.name for task in each.tasks
            )
            if any(failed.rulebook.task(name).rules[1:] for name in tasks):
                raise _beyond_guards(result.name, _kind(result), failed)

    def widening(self) -> list[str]:
        """The statements for whose trend some guard was widened."""
        tasks = self.learner.parts.state.rulebook.tasks
        sources = {rule.metadata.get("property") for t in tasks for rule in (*t.rules, *t.vetoes)}
        return sorted({each.statement for each in self.trends} & sources)

    def kept_by_estimates(self) -> dict[str, bool]:
        """For each statement, whether the estimated probability is known to keep it too."""
        parts, kept = self.learner.parts, dict[str, bool]()
        for each in self.all if self.learner.shows_relations else ():
            if each.kind in _OF_A_NETWORK:
                is_kept = parts.state.is_list or each.holds_of_scores(parts.rulebook)
                kept[each.statement] = kept.get(each.statement, True) and is_kept
        return kept

    def notes(self, kept: dict[str, bool], assumed: frozenset[str]) -> Iterator[str]:
        """What their proofs leave out. `assumed` has the concepts that assumptions read."""
        if doubtful := [name for name in kept if not kept[name]]:
            yield f"the decisions keep {some_of(doubtful)}, but the trees' probability may not"
        blind = (each for each in self.all if each.kind == "independent")
        for name in dict.fromkeys(each.statement for each in blind if assumed & {*each.concepts}):
            yield f"an assumption reads what {name} is about, so that decides who gets a decision"

    def _hides(self, relation: Relation) -> bool:
        hidden = self.learner.vocabulary.hidden_names(self.learner.settings.hide)
        return relation.kind == "independent" and hidden.issuperset(relation.concepts)


def _monotone(relation: Relation, concepts: Sequence[str], rises: bool) -> Monotone:
    """Of concepts that rise, or else fall, with the relation's own."""
    task, *peers = relation.tasks
    is_rising = rises == (relation.kind == "increasing")
    return Monotone(task, list(concepts), is_rising, relation.statement, peers or ())


def _kind(result: Result) -> str:
    """That of a violated statement which depends on the selector. Of any other, nothing."""
    kind = str(getattr(result.instance, "op", ""))
    return kind if result.verdict == "violated" and kind in _OF_A_NETWORK else ""


def _beyond_guards(statement: str, kind: str, report: Report | None = None) -> RequirementError:
    fact = f"{statement} depends on the model's own choices, which no guard can hold to it"
    return RequirementError(fact, _of_a_network(kind), report)


def _of_a_network(kind: str) -> str:
    """What to do about a `kind` of statement that depends on a network's choices."""
    if kind == "independent":
        return (
            f"train with {flags.hide} for those concepts, or enforce rules_ignore; "
            "no other requirement may name them"
        )
    return (
        "a network may pick another rule at any threshold, and no guard compares two inputs: "
        f"train on a table, with {flags.selector('rules')} or {flags.selector('trees')}"
    )
