"""Concepts, and formulas of them, as conditions on the columns that a query reads."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from cmr_model.data.columns import Categorical, Numeric, Valued
from cmr_model.data.derived import Derived
from cmr_model.data.encoding import is_needed
from cmr_model.data.lookup import lookup
from cmr_model.data.schema import Schema
from cmr_model.exports.assumptions import by_count
from cmr_model.exports.sql.columns import Number, is_one_of, labels, read_category, read_number
from cmr_model.exports.sql.derived import Comparisons
from cmr_model.exports.sql.query import (
    FALSE,
    Query,
    Step,
    When,
    all_of,
    any_of,
    as_bit,
    case,
    chained,
    fails,
)
from cmr_model.model.proofs import Proof
from cmr_model.model.reader import Needs
from cmr_verify import Formula, Rule
from cmr_verify.toolkit import Cut, Day, fold, read_threshold

AT_A_CUT = "has a value that rounding has put at a cut"
_BITS = 31  # of an INTEGER
_ALL_WHOLE = 2.0**53  # From here on, a BIGINT is rounded.

Selected = Mapping[tuple[str, int], str]  # by task and id, the condition that a rule is selected


class Concepts:
    """Reads the columns that a model `needs`, to decide and to test what any `proof` assumes."""

    def __init__(
        self, query: Query, schema: Schema, needs: Needs, proof: Proof | None = None
    ) -> None:
        self._query = query
        columns = [each for each in schema.labels("concept") if is_needed(each, needs.concepts)]
        self._owners = {name: (c, at) for c in columns for at, name in enumerate(c.concepts)}
        self._lookups = {each.name: lookup(each, schema.missing_values) for each in columns}
        derived = [each for each in columns if isinstance(each, Derived)]
        sources = {source.name for each in derived for source in each.sources}
        known = [each.name for each in columns if type(each) is Numeric]
        checks = proof.checks if proof else ()
        self._assumed = [each for _, premises in checks for each in premises.conditions(known)]
        further = _thresholds(formula for formula, _ in self._assumed)
        self._numbers: dict[str, Number] = {}
        self._texts: dict[str, str] = {}
        for each in columns:
            name = each.name
            if not isinstance(each, Numeric):
                is_open = isinstance(each, Categorical) and not each.closed
                takes_unseen = is_open and name not in needs.known_only
                self._texts[name] = read_category(query, self._lookups[name], takes_unseen)
            elif not isinstance(each, Derived):
                own = self._lookups[name], further[name], name in sources
                self._numbers[name] = read_number(query, *own)
        self._derived = {each.name: Comparisons(query, each, self._numbers) for each in derived}
        self._compared: dict[str, set[float]] = defaultdict(set)
        self._bit_columns: dict[tuple[str, int], str] = {}

    def literal(self, name: str, value: bool = True) -> str:
        """The condition that the concept of this `name` has this `value`."""
        if name not in self._owners:  # an assumption's threshold between two cuts
            read = read_threshold(name)
            assert read is not None
            return self._reaches(self._lookups[read[0]].column, read[1], value)
        column, at = self._owners[name]
        if name in column.missing_names[1:]:
            code = list(self._lookups[column.name].special)[at - len(column.names) - 1]
            own = self._numbers[column.name].given
            test = f"{own} {'=' if value else '<>'} {self._query.dialect.number(code)}"
            return _or_blank(test, own, column.missing and not value)
        if name in column.missing_names:
            own = self._texts.get(column.name) or self._numbers[column.name].value
            return f"{own} IS NULL" if value else f"{own} IS NOT NULL"
        if isinstance(column, Numeric):
            return self._reaches(column, column.cuts[at], value)
        each, own = self._lookups[column.name], self._texts[column.name]
        label = self._query.dialect.string(labels(each)[each.ranges[0][at]])
        return f"{own} = {label}" if value else _or_blank(f"{own} <> {label}", own, column.missing)

    def _reaches(self, column: Valued, cut: Cut, value: bool) -> str:
        if isinstance(column, Derived):
            own, limit, strict = self._derived[column.name].excess(cut), 0.0, cut.strict
            may_be_blank = any(source.missing_names for source in column.sources)
        else:
            own, (limit, strict) = self._numbers[column.name].value, cut.as_float()
            may_be_blank = bool(column.missing_names)
            self._compared[column.name].add(limit)
        sign = (">" if strict else ">=") if value else ("<=" if strict else "<")
        test = f"{own} {sign} {self._query.dialect.number(limit)}"
        if isinstance(cut.value, Day) and not isinstance(column, Derived):
            test += f" /* {cut.value.text()} */"
        return _or_blank(test, own, may_be_blank and not value)

    def some(self, names: Sequence[str], value: bool) -> str:
        """The condition that one of these concepts is true, or with a false `value`, that none is.

        Trees test many sets of categories, and each is one test of bits.
        """
        tests, masks = [], defaultdict[str, int](int)
        for name in names:
            column, at = self._owners[name]
            if isinstance(column, Categorical) and len(names) > 1:
                masks[self._bits(column, at // _BITS)] |= 1 << at % _BITS
            else:
                tests.append(self.literal(name, value))
        tests += [f"({bits} & {mask}) {'<>' if value else '='} 0" for bits, mask in masks.items()]
        return any_of(tests) if value else all_of(tests)

    def _bits(self, column: Categorical, part: int) -> str:
        """A whole number with a bit for each concept of one part of the column."""
        if (key := (column.name, part)) not in self._bit_columns:
            names = column.concepts[part * _BITS : (part + 1) * _BITS]
            bits = case((When(self.literal(n), str(1 << at)) for at, n in enumerate(names)), "0")
            name = f"{column.name} as bits"
            self._bit_columns[key] = self._query.define(Step.VALUES, name, bits, turn=1)
        return self._bit_columns[key]

    def body(self, rule: Rule, tasks: Mapping[str, str]) -> str:
        """The condition that a rule or a veto is true. `tasks` has that of each task it names."""
        if rule.never:
            return FALSE
        true = (tasks.get(name) or self.literal(name) for name in rule.positive)
        false = (fails(tasks[n]) if n in tasks else self.literal(n, False) for n in rule.negative)
        return all_of([*true, *false])

    def _formula(self, whole: Formula, tasks: Mapping[str, str], selected: Selected) -> str:
        """The condition that a formula is true, of concepts, `tasks` and `selected` rules."""

        def step(part: Formula, args: list[str]) -> str:
            match part.op:
                case "selected":
                    return selected[part.label]
                case "name":
                    return tasks.get(part.label) or self.literal(part.label)
                case "not" if part.args[0].op == "name" and part.args[0].label not in tasks:
                    return self.literal(part.args[0].label, False)
                case "not":
                    return fails(args[0])
                case "implies":
                    return any_of([fails(args[0]), args[1]])
                case "true" | "and":
                    return all_of(args)
                case "false" | "or":
                    return any_of(args)
            counts = [str(at) for at, true in enumerate(by_count(part, len(args))) if true]
            count = chained(" + ", list(map(as_bit, args))) or "0"
            return f"({count}) IN ({', '.join(counts)})" if counts else FALSE

        return fold(whole, step)

    def weighted(self, weights: Mapping[str, float]) -> list[str]:
        """Terms that add up to the `weights` of the true concepts, with one term to a column."""
        double, by_column = self._query.dialect.double, defaultdict[str, list[str]](list)
        for name in (name for name in self._owners if weights.get(name)):
            by_column[self._owners[name][0].name].append(name)
        terms = []
        for names in by_column.values():
            column, own = self._owners[names[0]][0], [weights[name] for name in names]
            if isinstance(column, Numeric):  # Reaching a cut is reaching all below it.
                cuts = sum(name not in column.missing_names for name in names)
                own[:cuts] = accumulate(own[:cuts])
                for at, name in enumerate(names):  # A special code is a blank as well.
                    if name in column.missing_names[1:]:
                        own[at] += weights.get(column.missing_names[0], 0)
            lines = [When(self.literal(n), double(w)) for n, w in zip(names, own, strict=True)]
            terms.append(case(reversed(lines), double(0)))
        return terms

    def refuse_the_rest(self, tasks: Mapping[str, str], selected: Selected) -> None:
        """Refuse what may have come from a cut's other side, and what breaks an assumption.

        No comparison may be made after this.
        """
        query = self._query
        unmet = [(self._formula(~each, tasks, selected), why) for each, why in self._assumed]
        for name, (value, is_long, *_) in self._numbers.items():
            limits = sorted(self._compared[name])
            doubtful = {*self._lookups[name].doubtful, *(x for x in limits if abs(x) >= _ALL_WHOLE)}
            tied = all_of([is_long, is_one_of(query, value, limits)])
            doubt = any_of([is_one_of(query, value, sorted(doubtful)), tied])
            query.refuse(doubt, f"the column {name} {AT_A_CUT}")
        for condition, cause in unmet:
            query.refuse(condition, cause)


def _thresholds(formulas: Iterable[Formula]) -> dict[str, list[Cut]]:
    """By the name of a number, the cuts at which the `formulas` compare it."""
    found = defaultdict[str, list[Cut]](list)

    def note(part: Formula, _: object) -> None:
        if part.op == "name" and (read := read_threshold(part.label)):
            found[read[0]].append(read[1])

    for each in formulas:
        fold(each, note)
    return found


def _or_blank(test: str, value: str, may_be_blank: bool) -> str:
    return any_of([test, f"{value} IS NULL"]) if may_be_blank else test
