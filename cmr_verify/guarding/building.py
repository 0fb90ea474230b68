"""The guards of one part, learned from the wrong decisions that are still possible.

The units are decided in order. In a wrong decision, some unit is the first whose outcome leaves no
right way to go on. A guard rules that outcome out, under a condition on the input and the earlier
units that is widened only as far as the outcome is still never right. So no guard can change a
right decision, and when no wrong one is left, the specification holds.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cmr_verify.deadline import Deadline
from cmr_verify.engines.solver import Fact
from cmr_verify.guarding.arranging import Part
from cmr_verify.guarding.behaviours import Behaviours, Template, facts_of
from cmr_verify.guarding.judging import Judge
from cmr_verify.guarding.limits import MOST_OF_A_TASK, Tally, too_many
from cmr_verify.guarding.requirements import Requirement
from cmr_verify.guarding.results import LAST_RESORT, MUST, VETO, Guard
from cmr_verify.rulebook.model import Unit


class DeadEnd(NamedTuple):
    """Values of concepts and of earlier tasks with which these statements clash."""

    facts: list[Fact]
    statements: list[str]


class Built(NamedTuple):
    """Guards that meet the requirements everywhere but in the dead ends."""

    guards: list[Guard]
    warnings: list[str]
    dead_ends: list[DeadEnd]


class StuckError(Exception):
    """On an input with these values no decision is right."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        self.facts = facts


class Builder:
    """Learns the guards of a part.

    Args:
        choices: The requirements that say "exactly one".
        answering: The first task of each class set that must not abstain, and the reason.
        defaults: A class set that needs a default class gets the first of these that it has.
        earlier: The template's concepts that stand for tasks which are already decided.
        patient: Whether to go on past an input with no right decision, and not to raise.
    """

    def __init__(
        self,
        template: Template,
        part: Part,
        *,
        choices: Collection[Requirement],
        answering: Mapping[str, str | None],
        defaults: Sequence[str],
        earlier: Collection[str],
        patient: bool,
        deadline: Deadline,
    ) -> None:
        self._defaults, self._earlier, self._patient = defaults, set(earlier), patient
        self._template, self._part, self._deadline = template, part, deadline
        self._tasks = [task.name for unit in part.units for task in unit]
        # What says "exactly one" has a switch of its own, so that a must can be told from a veto.
        switched = [
            replace(r, name=f"\0{r.name}") if r in choices else r for r in part.requirements
        ]
        self._judge = judge = Judge(template.original, switched, self._tasks, deadline)
        self._all = list(judge.switch.values())
        self._but_choices = [s for name, s in judge.switch.items() if not name.startswith("\0")]
        self._built_in = {judge.switch[r.name] for r in switched if r.built_in}
        self._about = {(judge.switch[r.name], task) for r in switched for task in r.tasks}
        self._given = [
            Guard(name, (), (), {"property": answering[name]}, LAST_RESORT)
            for name in self._tasks
            if name in answering
        ]
        self._also: dict[int, list[str]] = {switch: [] for switch in self._all}
        for each in switched:
            self._also[judge.switch[each.name]] += each.also
        self._warnings: list[str] = []
        self._dead_ends: list[DeadEnd] = []

    def build(self) -> Built:
        """Raises `StuckError` or `TooLargeError` where there are none."""
        guards, behaviours = self._without_needless(self._learned())
        final = [guard for guard in guards if guard.priority != LAST_RESORT]
        for unit in self._part.units:
            if len(unit) > 1:
                final += self._last_resorts(unit, guards, behaviours)
        return Built(final, self._warnings, self._dead_ends)

    def _behaviours(self) -> Behaviours:
        behaviours = Behaviours(self._template, *self._part, self._deadline)
        for guard in self._given:
            behaviours.guard(guard)
        for end in self._dead_ends:
            behaviours.leave_out(end.facts)
        return behaviours

    def _learned(self) -> list[Guard]:
        behaviours, guards = self._behaviours(), []
        tally = Tally(self._template.original, self._part.requirements)
        while behaviours.can([behaviours.wrong]):
            found = self._against(behaviours.true_names())
            if isinstance(found, DeadEnd):
                if not self._patient and self._earlier.isdisjoint(dict(found.facts)):
                    raise StuckError(found.facts)
                behaviours.leave_out(found.facts)
                self._dead_ends.append(found)
                if len(self._dead_ends) > MOST_OF_A_TASK:
                    raise too_many(name for end in self._dead_ends for name in end.statements)
                continue
            behaviours.guard(found)
            guards.append(found)
            tally.count(found)
        return guards

    def _dead_end(self, facts: list[Fact]) -> DeadEnd:
        judge, built_in = self._judge, sorted(self._built_in)
        stated = [switch for switch in self._all if switch not in self._built_in]
        clashing = judge.needed([*built_in, *judge.of(facts)], stated) or []
        return DeadEnd(judge.condition([*clashing, *built_in], facts), self._statements(clashing))

    def _statements(self, switches: Sequence[int]) -> list[str]:
        names = [self._judge.statement[switch].lstrip("\0") for switch in switches]
        names += [name for switch in switches for name in self._also[switch]]
        return list(dict.fromkeys(names))

    def _against(self, true: set[str]) -> Guard | DeadEnd:
        """A guard against the first wrong step of a wrong decision, if any step was right."""
        judge, units = self._judge, self._part.units
        facts = judge.input_of(true)
        steps = [[(task.name, task.name in true) for task in unit] for unit in units]
        place = {literal: i for i, step in enumerate(steps) for literal in judge.of(step)}
        first = len(steps)
        while True:
            known = [*facts, *(fact for step in steps[:first] for fact in step)]
            if judge.allows([*self._all, *judge.of(known)]):
                break
            first = max((place.get(literal, -1) for literal in judge.core()), default=-1)
            if first < 0:
                return self._dead_end(facts)
        names = [name for name, _ in steps[first]]
        for right in judge.true_names().intersection(names):
            without = judge.of([(right, False)])
            switches = self._but_choices if len(names) > 1 else self._all
            if not judge.allows([*switches, *without, *judge.of(known)]):
                return self._guard(right, MUST, switches, without, known)
        for wrong in true.intersection(names):
            return self._guard(wrong, VETO, self._all, judge.of([(wrong, True)]), known)
        return self._guard(names[0], LAST_RESORT, self._all, judge.of(steps[first]), known)

    def _guard(
        self, task: str, kind: int, switches: list[int], outcome: list[int], known: list[Fact]
    ) -> Guard:
        judge = self._judge
        fixed = [*outcome, *(switch for switch in switches if switch in self._built_in)]
        stated = [switch for switch in switches if switch not in self._built_in]
        own = judge.needed([*fixed, *judge.of(known)], stated) or []
        more = [switch for switch in stated if switch not in own]
        cube = judge.condition([*own, *fixed], known, more)
        fixed += judge.of(cube)
        reasons = judge.needed(fixed, own) or judge.needed(fixed, [*own, *more]) or []
        reasons.sort(key=lambda switch: (switch not in own, (switch, task) not in self._about))
        first, *others = self._statements(reasons)
        metadata: dict[str, Any] = (
            {"property": first, "with": others} if others else {"property": first}
        )
        tasks = self._earlier.union(self._tasks)
        if kind == LAST_RESORT and not tasks.isdisjoint(dict(cube)):
            cube = [fact for fact in cube if fact[0] not in tasks]
            self._warnings.append(
                f"{first}: a last resort cannot name tasks, so a class is also named on some "
                "inputs on which the model could have abstained"
            )
        positive, negative = (tuple(n for n, value in cube if value == s) for s in (True, False))
        return Guard(task, positive, negative, metadata, kind)

    def _without_needless(self, guards: list[Guard]) -> tuple[list[Guard], Behaviours]:
        """Drop each guard that the others make up for, trying the longest first."""
        behaviours = self._behaviours()
        guards = sorted(guards, key=lambda guard: -len(facts_of(guard)))
        switches = [behaviours.fresh() for _ in guards]
        onward = [behaviours.fresh() for _ in guards] + [1]  # This switch and all after it are on.
        for i, guard in enumerate(guards):
            behaviours.guard(guard, switches[i])
            behaviours.add([-onward[i], switches[i]])
            behaviours.add([-onward[i], onward[i + 1]])
        kept = list(self._given)
        for guard, switch, rest in zip(guards, switches, onward[1:], strict=True):
            where = behaviours.of(facts_of(guard))
            needed = behaviours.can([rest, -switch, *where, behaviours.wrong])
            behaviours.add([switch if needed else -switch])
            if needed:
                kept.append(guard)
        return kept, behaviours

    def _last_resorts(
        self, unit: Unit, guards: list[Guard], behaviours: Behaviours
    ) -> Iterator[Guard]:
        """One class is the default. Another has a last resort where a veto can leave it open."""
        names = [task.name for task in unit]
        conditions = [g for g in guards if (g.task, g.priority) == (names[0], LAST_RESORT)]
        vetoes = {g.task: g for g in guards[::-1] if g.priority == VETO and g.task in names}
        if not conditions:
            return
        default, unless = None, []
        if conditions[0].metadata["property"] is not None:  # Or else the set has its own default.
            wanted = [name for name in self._defaults if name in names]
            unvetoed = [t.name for t in unit if not t.vetoes and t.name not in vetoes]
            default = (wanted or unvetoed or names)[0]
            unless = [behaviours.vetoed(default)]
        elif vetoes:
            defaulting = (
                t.name for t in unit if any(r.priority < 0 and not r.never for r in t.rules)
            )
            cause = next(vetoes[name] for name in (*defaulting, *names) if name in vetoes)
            conditions = [replace(conditions[0], metadata={"property": cause.metadata["property"]})]
        for name in names:
            behind = [] if name == default else unless
            for guard in conditions:
                if behaviours.can(
                    [behaviours.resorting(name), *behind, *behaviours.of(facts_of(guard))]
                ):
                    yield replace(guard, task=name, priority=LAST_RESORT - len(behind))
