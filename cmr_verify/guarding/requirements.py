"""A specification as what it requires of one decision, piece by piece."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from cmr_verify import flags
from cmr_verify.checking.questions import theory_for
from cmr_verify.deadline import Deadline
from cmr_verify.encoding.theory import rule_body
from cmr_verify.errors import NoRepairError, some_of
from cmr_verify.guarding.rounding import rounded
from cmr_verify.language.properties import PropertyFile, Statement
from cmr_verify.logic.cnf import conjuncts
from cmr_verify.logic.formula import TRUE, Formula, atom, conjunction, names_in, node, parts
from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import format_name
from cmr_verify.rulebook.numbers import column_of


@dataclass(frozen=True, eq=False)
class Requirement:
    """A piece of a statement, over the rulebook's own concepts and tasks."""

    name: str
    formula: Formula
    bare: Formula  # Without the file's assumptions.
    tasks: frozenset[str]
    built_in: bool = False  # The rulebook's own veto or class set, which no added guard can undo.
    also: tuple[str, ...] = ()  # The other statements, if it follows from several.
    is_assuming: bool = False  # Whether its file has assumptions.


def built_in(rulebook: Rulebook) -> Iterator[Requirement]:
    """What a rulebook's vetoes and class sets rule out."""
    for task in rulebook.tasks:
        for veto in task.vetoes:
            formula = rule_body(veto).implies(~atom(task.name))
            tasks = frozenset(rulebook.task_by_name.keys() & names_in(formula))
            name = f"veto {veto.id} of {format_name(task.name)}"
            yield Requirement(name, formula, formula, tasks, built_in=True)
    for each in rulebook.classes:
        formula = node("at_most", tuple(map(atom, each.tasks)), 1)
        name = f"the class set {format_name(each.name)}"
        yield Requirement(name, formula, formula, frozenset(each.tasks), built_in=True)


class Specification:
    """Property files, sorted into what guards can meet and what is left to a later check."""

    def __init__(
        self, rulebook: Rulebook, files: Sequence[PropertyFile], deadline: Deadline
    ) -> None:
        self.rulebook = rulebook
        self.theory = theory_for((s for f in files for s in (*f.assumptions, *f.checks)), rulebook)
        self.requirements: list[Requirement] = []
        self.covers: list[tuple[str, Formula]] = []  # Each instance, with what it assumes.
        self.files: list[PropertyFile] = []  # Cut down to what guards meet.
        self.left: list[Statement] = []
        self.thresholds: dict[str, frozenset[str]] = {}  # Of each statement that was rounded.
        self._unused: list[Statement] = []
        self._uses = Counter(statement.name for file in files for statement in file.checks)
        self._deadline = deadline
        for file in files:
            self._read(file)

    def learn(self, lemma: Formula) -> None:
        """Ask nothing of the inputs that break a lemma: no values of the columns give them."""
        self.requirements = [
            replace(r, formula=lemma.implies(r.formula)) for r in self.requirements
        ]

    def require_computed(self) -> None:
        """Refuse a statement that no guard could read."""
        lacking = self.theory.definitions.keys() - self.rulebook.definitions.keys()
        for statement in (each for file in self.files for each in file.checks):
            for part in (statement, *statement.given):
                if named := sorted(lacking & set(map(column_of, part.thresholds))):
                    raise NoRepairError(
                        f"{statement.name} needs a guard on {named[0]}, "
                        "which this model does not compute",
                        f"train on a table whose columns are the concepts, with {flags.enforce}",
                    )

    @cached_property
    def related(self) -> set[str]:
        """The tasks and concepts of the statements about two inputs."""
        relations = (s.instances.formulas for s in self.left if s.relates_two_inputs)
        return names_in(*chain(*relations))

    @property
    def warnings(self) -> Iterator[str]:
        if self.thresholds:
            cuts = some_of(sorted(set().union(*self.thresholds.values())))
            yield (
                f"the rulebook has no cut {cuts}, so the guards for {some_of(self.thresholds)} are "
                "rounded to the safe side, and may also act on inputs that need none"
            )
        if self._unused:
            names = some_of(assumption.name for assumption in self._unused)
            yield f"guards do not rely on assumptions about tasks or rules: {names}"

    def _read(self, file: PropertyFile) -> None:
        assumptions = [each for each in file.assumptions if self._about_inputs(each)]
        self._unused += [each for each in file.assumptions if each not in assumptions]
        assumed = conjunction(each.formula for each in assumptions)
        met = []
        for statement in file.checks:
            if statement.relates_two_inputs or _names_rules([statement, *statement.given]):
                self.left.append(statement)
            elif statement.kind == "cover":
                self.left.append(statement)
                setting = [assumed, *(each.formula for each in statement.given)]
                goals = (conjunction([*setting, each]) for each in statement.instances.formulas)
                self.covers += [(self._name(statement), goal) for goal in goals]
            else:
                met.append(statement)
                settings = (each.thresholds for each in (*assumptions, *statement.given))
                if added := statement.thresholds.union(*settings):
                    self.thresholds[self._name(statement)] = added
                self.requirements += self._pieces(statement, assumed)
        if met:
            self.files.append(replace(file, assumptions=assumptions, checks=met))

    def _pieces(self, statement: Statement, assumed: Formula) -> Iterator[Requirement]:
        name, given = self._name(statement), conjunction(g.formula for g in statement.given)
        for part, value in conjuncts(statement.formula):
            self._deadline.check()
            bare = _under(given, part if value else ~part)
            tasks = frozenset(self.rulebook.task_by_name.keys() & names_in(bare))
            formulas = [_under(assumed, bare), bare]
            if self.theory.added:
                formulas = [
                    rounded(each, self.theory) if self.theory.added & names_in(each) else each
                    for each in formulas
                ]
            yield Requirement(
                name, formulas[0], formulas[1], tasks, is_assuming=assumed is not TRUE
            )

    def _about_inputs(self, assumption: Statement) -> bool:
        tasks = self.rulebook.task_by_name.keys()
        return tasks.isdisjoint(names_in(assumption.formula)) and not _names_rules([assumption])

    def _name(self, statement: Statement) -> str:
        repeated = self._uses[statement.name] > 1
        return f"{statement.name} of {statement.source.name}" if repeated else statement.name


def _under(condition: Formula, formula: Formula) -> Formula:
    return formula if condition is TRUE else condition.implies(formula)


def _names_rules(statements: Iterable[Statement]) -> bool:
    return any(p.op in ("selected", "fires") for p in parts(each.formula for each in statements))
