"""Syntax to formulas.

A quantified body is compiled once, into a template of its connectives and a function for each
leaf. A leaf is computed once for each value of the variables that it uses.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, compress, islice, tee
from math import prod
from operator import attrgetter
from typing import NamedTuple, cast

from cmr_verify.language.comparisons import Comparisons
from cmr_verify.language.relations import relation
from cmr_verify.language.sets import is_set, size
from cmr_verify.language.source import Source
from cmr_verify.language.syntax import Bracketed, Call, Chain, Connective, Node, Quantifier, Word
from cmr_verify.language.terms import Binding, Compiled, Memo, Value, Variable
from cmr_verify.language.vocabulary import Names
from cmr_verify.logic.family import Family, hole
from cmr_verify.logic.formula import (
    COUNTS,
    FALSE,
    RELATIONS,
    TRUE,
    Formula,
    Op,
    conjunction,
    disjunction,
)
from cmr_verify.logic.formula import node as build
from cmr_verify.rulebook.definitions import Definition

MOST = 10_000_000  # Bindings, and expanded terms, in one statement.

_size = attrgetter("size")


class Instances(NamedTuple):
    """A statement's formulas, one for each binding of its leading variables."""

    formulas: Family
    variables: Sequence[str] = ()
    values: Sequence[Binding] = ((),)

    def bindings(self, index: int) -> dict[str, Value]:
        """The value of each variable in one instance."""
        return dict(zip(self.variables, self.values[index], strict=True))


def expand(body: Node, source: Source, vocabulary: Names) -> Formula:
    """One formula, with every quantifier expanded."""
    expansion = _Expansion(source, vocabulary, body.at)
    formula = expansion.closed(body)
    expansion.check_words()
    return formula


def expand_number(body: Node, source: Source, vocabulary: Names) -> Definition:
    """The right side of a `number` statement."""
    return _Expansion(source, vocabulary, body.at).expression(body)


def expand_instances(
    body: Node, source: Source, vocabulary: Names, may_relate: bool = False
) -> Instances:
    """A statement's body, split at its leading `forall`s. A property's may relate two inputs."""
    expansion = _Expansion(source, vocabulary, body.at)
    expansion.whole = _innermost(body) if may_relate else None
    if not is_forall(body):
        formula = expansion.closed(body)
        expansion.check_words()
        return Instances(Family.of([formula]))
    binders = []
    while is_forall(body):
        assert isinstance(body, Quantifier)
        binders.append(expansion.binder(body))
        body = body.body
    family = expansion.template(body)
    terms = family([]).template.size
    values: list[Binding] = [()]
    for binder in binders:
        values = expansion.bind(binder, values, terms if binder is binders[-1] else 1)
    formulas = family(values)
    expansion.check_words()
    if not values:
        hint = "its sets are empty, or where leaves no binding"
        raise source.error(expansion.at, "this statement has no instance", hint)
    return Instances(formulas, [variable.name for variable in expansion.reach], values)


def is_forall(node: Node) -> bool:
    """Whether a statement with this body has instances of its own."""
    return isinstance(node, Quantifier) and node.kind == "forall"


def _innermost(node: Node) -> Node:
    """A body without its leading `forall`s and its brackets."""
    while isinstance(node, Quantifier) and is_forall(node):
        node = node.body
    while isinstance(node, Bracketed):
        node = node.inner
    return node


def _connect(node: Node, leaf: Callable[[Node], Formula]) -> Formula:
    """The connectives of a formula, over what `leaf` makes of everything else."""
    if not isinstance(node, Connective):
        return _connect(node.inner, leaf) if isinstance(node, Bracketed) else leaf(node)
    operands = [_connect(operand, leaf) for operand in node.operands]
    if node.op != "implies":
        return build(cast(Op, node.op), tuple(operands))
    result = operands.pop()
    while operands:
        result = build("implies", (operands.pop(), result))
    return result


@dataclass(frozen=True)
class _Binder:
    """The head of a quantifier."""

    variables: list[Variable]
    sets: list[Memo[Sequence[Value]]]
    condition: Memo[bool] | None
    fixed_sizes: list[int]  # The size of each set, or 1 where it depends on a variable.


class _Expansion(Comparisons):
    """Compiles the formulas of one statement, and holds it to the limits."""

    def __init__(self, source: Source, vocabulary: Names, at: int) -> None:
        super().__init__(source, vocabulary)
        self.at = at
        self.whole: Node | None = None  # The one node that may relate two inputs.
        self._bindings = 0  # Gone through so far.
        self._certain = 0  # The bindings that what has been compiled is sure to go through.

    def closed(self, node: Node) -> Formula:
        """A formula with no variable in reach."""
        formula = _connect(node, self._closed_leaf)
        self._limit(formula.size, "expanded terms")
        return formula

    def _closed_leaf(self, node: Node) -> Formula:
        known = self.vocabulary.known.get(node.plain) if isinstance(node, Word) else None
        return self._leaf(node)(()) if known is None else known

    def template(self, node: Node) -> Callable[[Sequence[Binding]], Family]:
        """A formula, as a function from many bindings to their instances."""
        leaves: list[Memo[Formula]] = []

        def make_hole(leaf: Node) -> Formula:
            leaves.append(self.memo(self._leaf, leaf))
            if self.variable(leaf):
                leaves[-1].known = self.vocabulary.known
            return hole(len(leaves) - 1)

        before = self._certain
        template = _connect(node, make_hole)
        nested = self._certain - before

        def family(bindings: Sequence[Binding]) -> Family:
            self._limit(len(bindings) * nested, "bindings")
            terms = len(bindings) * template.size
            columns = []
            for leaf in leaves:
                self._limit(terms, "expanded terms")
                column: list[Formula] = []
                for start in range(0, len(bindings), 256):
                    cells = leaf.each(bindings[start : start + 256])
                    terms += sum(map(_size, cells)) - len(cells)
                    self._limit(terms, "expanded terms")
                    column += cells
                columns.append(column)
            return Family(template, columns)

        return family

    def _leaf(self, node: Node) -> Compiled[Formula]:
        if isinstance(node, Quantifier):
            return self._quantifier(node)
        if isinstance(node, Call):
            return self._call_formula(node)
        if isinstance(node, Chain):
            return self.comparison(node)
        name, find = self.name(node), self.vocabulary.formula
        return lambda binding: self.look_up(node.at, find, name(binding))

    def _call_formula(self, call: Call) -> Compiled[Formula]:
        op, arguments = cast(Op, call.name), call.arguments
        if op in ("true", "false"):
            return lambda _: TRUE if op == "true" else FALSE
        if op in ("selected", "fires"):
            task, rule, find = self.name(arguments[0]), self.integer(arguments[1]), self.vocabulary
            return lambda b: build(op, (), self.look_up(call.at, find.rule, task(b), rule(b)))
        if call.name == "missing":
            column = self.name(arguments[0])
            return lambda binding: self.look_up(call.at, self.vocabulary.blank, column(binding))
        if op in RELATIONS:
            return self._relation(call)
        if op in COUNTS:
            bound, items = self.integer(arguments[0]), self._items(arguments[1:])
            return lambda binding: build(op, tuple(items(binding)), bound(binding))
        items, join = self._items(arguments), disjunction if call.name == "any" else conjunction
        return lambda binding: join(items(binding))

    def _relation(self, call: Call) -> Compiled[Formula]:
        if call is not self.whole:
            raise self.source.error(
                call.at,
                f"{call.name}(...) is about two inputs, and must be the whole body of a property",
                f"to restrict the inputs, write property NAME given F: {call.name}(...)",
            )
        subject = self.template(call.arguments[0])
        self.with_missing = call.name in ("independent", "rules_ignore")
        items = self._items(call.arguments[1:])
        self.with_missing = False
        op, relate = cast(Op, call.name), partial(relation, self.vocabulary.rulebook)
        return lambda b: self.look_up(call.at, relate, op, subject([b])[0], items(b))

    def _items(self, nodes: Sequence[Node]) -> Compiled[Iterable[Formula]]:
        items = [self.memo(self._item, node) for node in nodes]

        def compute(binding: Binding) -> Iterable[Formula]:
            lists = [item(binding) for item in items]
            self._limit(sum(map(len, lists)), "expanded terms")
            return chain.from_iterable(lists)

        return compute

    def _item(self, node: Node) -> Compiled[Sequence[Formula]]:
        if not is_set(node):
            family = self.template(node)
            return lambda binding: [family([binding])[0]]
        members = self.members(node)

        def named(value: Value) -> Formula:
            if isinstance(value, int):
                hint = "count formulas, or a set of names"
                raise self.source.error(node.at, f"the integer {value} cannot be counted", hint)
            return self.look_up(node.at, self.vocabulary.formula, value)

        return lambda binding: [named(value) for value in members(binding)]

    def _quantifier(self, node: Quantifier) -> Compiled[Formula]:
        outside, before = len(self.reach), self._certain
        binder = self.binder(node)
        family = self.template(node.body)
        terms = family([]).template.size
        del self.reach[outside:]
        each = 1 if node.condition else max(1, self._certain - before)
        fixed = not any(values.slots for values in binder.sets)
        self._certain = before + (prod(binder.fixed_sizes) * each if fixed else 0)
        join = conjunction if node.kind == "forall" else disjunction
        return lambda binding: join(family(self.bind(binder, [binding], terms)))

    def binder(self, node: Quantifier) -> _Binder:
        """Compile a quantifier's head, and bring its variables into reach."""
        variables: list[Variable] = []
        sets = []
        for token, values in node.binders:
            if any(variable.name == token.text for variable in variables):
                hint = "give each variable its own name"
                raise self.source.error(token.at, f"{token.text} is bound twice", hint)
            sets.append(self.memo(self.members, values))
            variables.append(Variable(token.text, len(self.reach)))
            self.reach.append(variables[-1])
        condition = self.memo(self.condition, node.condition) if node.condition else None
        return _Binder(variables, sets, condition, [1 if s.slots else size(s(())) for s in sets])

    def bind(self, binder: _Binder, outer: list[Binding], terms: int = 1) -> list[Binding]:
        """Extend each binding in every way that the quantifier's head allows, in order.

        Each is known to bring at least so many `terms`.
        """
        bindings: Iterable[Binding] = outer
        for level, (variable, values) in enumerate(zip(binder.variables, binder.sets, strict=True)):
            prefixes, sets, count = list(bindings), [], 0
            later = prod(filter(None, binder.fixed_sizes[level + 1 :]))
            for members in values.over(prefixes):
                count += size(members)
                self._limit(self._bindings + count * later, "bindings")
                variable.sets[id(members)] = members
                sets.append(members)
            bindings = _extended(prefixes, sets)
        self._bindings += count
        condition = binder.condition
        if condition is not None and len(condition.slots) == condition.width:
            bindings = filter(condition.compute, bindings)  # No two could share a value.
        elif condition is not None:
            candidates, tested = tee(bindings)
            bindings = compress(candidates, condition.over(tested))
        kept = list(islice(bindings, MOST // terms + 1))
        self._limit(len(kept) * terms, "expanded terms")
        return kept

    def _limit(self, count: int, what: str) -> None:
        if count > MOST:
            raise self.source.error(
                self.at,
                f"this statement has more {what} than the limit of 10 million",
                "split it into several statements, or make its sets smaller",
            )


@lru_cache(maxsize=1 << 14)
def _alone(value: Value) -> Binding:
    """Statements share these. A tuple for each instance would keep the garbage collector busy."""
    return (value,)


def _extended(prefixes: list[Binding], sets: list[Sequence[Value]]) -> Iterable[Binding]:
    if prefixes == [()]:
        return map(_alone, sets[0])
    return ((*prefix, v) for prefix, values in zip(prefixes, sets, strict=True) for v in values)
