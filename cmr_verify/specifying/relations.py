"""Statements about two inputs, as what a learner has to keep to."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cmr_verify.checking.pairing import moving_numbers
from cmr_verify.checking.questions import Question, questions, theory_for
from cmr_verify.deadline import NEVER
from cmr_verify.encoding.theory import groups_of
from cmr_verify.engines import make_engine
from cmr_verify.language.properties import Statement
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.formula import Formula, atom, disjunction
from cmr_verify.logic.pairs import TRENDS, operands, subject_tasks
from cmr_verify.rulebook.model import Decision, Rulebook
from cmr_verify.rulebook.numbers import Number
from cmr_verify.trees.regions import Regions
from cmr_verify.trees.selector import TreeSelector

_OPPOSITE = {"increasing": "decreasing", "decreasing": "increasing"}


class Moving(NamedTuple):
    """A derived number's thresholds, and what they can do when one of its columns rises."""

    concepts: list[str]
    can_rise: bool
    can_fall: bool


class Relation(NamedTuple):
    """What one instance of `independent`, `increasing`, `decreasing` or `rules_ignore` asks.

    Attributes:
        kind: One of those four words.
        tasks: A lone task, or classes of one set. It is about whether one of them is true.
        concepts: Those in which the two inputs may differ. For a trend, all of a number's cuts.
        statement: The name of its statement.
        is_conditional: Whether that has a `given`.
        derived: For a trend, the numbers that move with the concepts.
    """

    kind: str
    tasks: tuple[str, ...]
    concepts: list[str]
    statement: str
    is_conditional: bool
    derived: tuple[Moving, ...] = ()

    def holds_of_scores(self, rulebook: Rulebook) -> bool:
        """Whether each tree of the `rulebook` shows that the tasks' probability keeps it too."""
        trees, is_free = TreeSelector.load(rulebook), self.kind == "independent"
        regions = Regions(trees.ensemble, rulebook)
        varying = {*self.concepts, *(name for each in self.derived for name in each.concepts)}
        rises, falls = regions.trend(varying, not is_free, NEVER)
        if self.kind == "decreasing":
            rises, falls = falls, rises
        rivals = (t.name for t in rulebook.unit_of[self.tasks[0]] if t.name not in self.tasks)
        own = [trees.column(name, True) for name in self.tasks]
        others = [trees.column(self.tasks[0], False), *(trees.column(n, True) for n in rivals)]
        falling = {name for each in self.derived if each.can_fall for name in each.concepts}
        if any(falling & regions.read_by(column) for column in (*own, *others)):
            return False
        return not (falls[own].any() or rises[others].any())


def relations_of(
    statement: Statement, assumptions: Sequence[Statement], rulebook: Rulebook, with_derived: bool
) -> Iterator[Relation]:
    """Relations that together make a statement about two inputs true."""
    theory = theory_for([*assumptions, statement], rulebook)
    is_asked = with_derived and rulebook.definitions
    asked = questions(statement, assumptions, rulebook) if is_asked else None
    for formula in statement.instances.formulas:
        concepts, derived = varying(formula, theory)
        question, moving = asked and next(asked), tuple[Moving, ...]()
        if formula.op not in TRENDS:
            concepts += [name for number in derived for name in number.cuts]
        elif question:
            moving = tuple(_moving(each, question) for each in derived)
        concepts = [name for name in concepts if name not in theory.added]
        for kind, tasks in _subjects(formula, theory):
            yield Relation(kind, tasks, concepts, statement.name, bool(statement.given), moving)


def varying(relation: Formula, theory: Rulebook) -> tuple[list[str], list[Number]]:
    """The concepts that a relation lets change, and the model's numbers that derive from them."""
    _, items = operands(relation)
    groups = groups_of(items, theory)
    if relation.op != "rules_ignore":
        items += [name for group in groups if group.kind == "ordered" for name in group.concepts]
    derived = moving_numbers(groups, theory)[1]
    return list(dict.fromkeys(items)), [n for n in derived if not theory.added.issuperset(n.cuts)]


def _moving(number: Number, question: Question) -> Moving:
    renamed = next(iter(question.copies.values())).renamed
    cuts = [name for name in number.cuts if name not in question.rulebook.added]
    engine = make_engine("sat", question.rulebook, question.assumptions)
    rises = disjunction(~atom(name) & atom(renamed[name]) for name in cuts)
    falls = disjunction(atom(name) & ~atom(renamed[name]) for name in cuts)
    return Moving(cuts, *(engine.model([goal], NEVER) is not None for goal in (rises, falls)))


def _subjects(relation: Formula, theory: Rulebook) -> Iterator[tuple[str, tuple[str, ...]]]:
    """A formula of one unit's tasks is about some of its classes. Any other is taken apart."""
    subject, kind, names = relation.args[0], str(relation.op), subject_tasks(relation, theory)
    unit = [task.name for task in theory.unit_of[names[0]]]
    if kind not in TRENDS:
        yield from ((kind, (name,)) for name in names)
    elif len(unit) > 1 and set(unit).issuperset(names):
        decisions = (Decision(frozenset(), {}, {y: y == name for y in unit}) for name in unit)
        true = [y for y, d in zip(unit, decisions, strict=True) if evaluate(subject, theory, d)]
        if 0 < len(true) < len(unit):
            yield kind, tuple(true)
    else:
        for name, is_positive in dict.fromkeys(_polarities(subject, True)):
            yield kind if is_positive else _OPPOSITE[kind], (name,)


def _polarities(formula: Formula, is_positive: bool) -> Iterator[tuple[str, bool]]:
    """Each task, with whether it counts for the formula. One that may count either way has both."""
    if formula.op == "name":
        yield formula.label, is_positive
    for at, arg in enumerate(formula.args):
        is_negated = formula.op in ("not", "at_most") or (formula.op == "implies" and at == 0)
        yield from _polarities(arg, is_positive != is_negated)
        if formula.op in ("xor", "iff", "exactly"):
            yield from _polarities(arg, not is_positive)
