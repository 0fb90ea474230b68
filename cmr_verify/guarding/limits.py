"""How many guards are built before a specification is refused."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from cmr_verify.errors import InputError, some_of
from cmr_verify.guarding.requirements import Requirement
from cmr_verify.guarding.results import Guard
from cmr_verify.logic.formula import names_in
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import format_name

MOST_OF_A_TASK = 1_000
MOST_OF_A_PART = 5_000
# A guard reads at most two cuts of a number, and takes time in proportion to all of them. So a task
# with more cuts than its guards could read is refused early, unless a few guards do for them all.
MANY_CUTS = 2 * MOST_OF_A_TASK
MOST_WITH_MANY_CUTS = 20


class TooLargeError(InputError):
    """The guards would pass a limit."""

    culprit: str | None = None  # The statement behind most of them.


class Tally:
    """Counts the guards that are built for some requirements."""

    def __init__(self, rulebook: Rulebook, requirements: Sequence[Requirement]) -> None:
        self._of_task: Counter[str] = Counter()
        self._causes: list[str] = []
        cuts: dict[tuple[str, str], set[str]] = defaultdict(set)
        for each in requirements:
            for name in names_in(each.bare):
                group = rulebook.group_of.get(name)
                if group and group.kind == "ordered" and name != group.missing:
                    for task in each.tasks:
                        cuts[task, group.name].add(name)
        self._many_cuts = {
            task: f"{len(names):,} cuts of {format_name(number)}"
            for (task, number), names in sorted(cuts.items())
            if len(names) > MANY_CUTS
        }

    def count(self, guard: Guard) -> None:
        """Raises `TooLargeError` if this guard is one too many."""
        task = guard.task
        self._of_task[task] += 1
        self._causes.append(guard.metadata["property"])
        if task in self._many_cuts and self._of_task[task] > MOST_WITH_MANY_CUTS:
            raise TooLargeError(
                f"the statements about {format_name(task)} read {self._many_cuts[task]}; "
                f"past {MANY_CUTS:,} cuts, the limit is {MOST_WITH_MANY_CUTS} guards for a task",
                "join neighbouring ranges, or round their ends",
            )
        if self._of_task[task] > MOST_OF_A_TASK or len(self._causes) > MOST_OF_A_PART:
            raise too_many(self._causes)


def too_many(causes: Iterable[str]) -> TooLargeError:
    """The refusal, given the statement behind each guard so far."""
    commonest = [name for name, _ in Counter(causes).most_common(3)]
    error = TooLargeError(
        f"the guards would pass the limit of {MOST_OF_A_TASK:,} for a task, or "
        f"{MOST_OF_A_PART:,} for tasks that depend on each other; "
        f"most come from {some_of(commonest)}",
        "a guard is a plain conjunction: give a long count or parity its own concept, "
        "and put tasks of which at most one is true in a class set",
    )
    error.culprit = next(iter(commonest), None)
    return error
