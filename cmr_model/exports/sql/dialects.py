"""What differs between the databases. Every name and text of a user's enters a query through here.

A query cannot know the types of its columns, nor the settings of the session that runs it, so
nothing here leans on either.
"""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import ClassVar, Literal

from sqlglot import exp

from cmr_verify import InputError
from cmr_verify.toolkit import did_you_mean

Kind = Literal["double", "single", "integer", "text"]

_NEVER = "FALSE"
DIGITS = 15  # A decimal of so many comes back from its float64 as it was.
# Settings change what a backslash means, editors change line ends, and Spark fills in ${…}.
_AWKWARD = re.compile(r"([\x00-\x1f\x7f\\]|\$(?=\{))")
# Only days of the calendar, since PostgreSQL stops the whole query at any other.
_DATE = (
    "^([1-9][0-9]{3}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)"
    "|(0[13578]|1[02])-31)|([1-9][0-9](0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)"
    "-02-29)([ T][0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?)?$"
)
_NUMERAL = "^[-+]?([0-9]{1,99}[.]?[0-9]{0,99}|[.][0-9]{1,99})([eE][-+]?[0-9]{1,2})?$"


class Dialect:
    """The methods take and give pieces of SQL, unless they say otherwise."""

    name: ClassVar[str]  # also sqlglot's
    title: ClassVar[str]
    types: ClassVar[dict[Kind, tuple[str, ...]]]
    double_type: ClassVar[str] = "DOUBLE"
    single_type: ClassVar[str | None] = "REAL"  # float32, if it has that
    text_type: ClassVar[str] = "TEXT"
    fence: ClassVar[str] = ""  # keeps a step from being copied into each place that uses it
    most_columns: ClassVar[int] = 10_000
    most_trees: ClassVar[int] = 5_000  # in one sum
    most_leaves: ClassVar[int] = 100_000  # each counted once for every class that it scores
    awkward: ClassVar[re.Pattern[str]] = _AWKWARD
    character: ClassVar[str] = "CHR"
    greatest: ClassVar[str] = "GREATEST"
    whole: ClassVar[str] = "ROUND"

    # Names and constants

    def identifier(self, name: str) -> str:
        """A name, quoted."""
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def identity(self, name: str) -> str:
        """Equal for two names that the database may take for one."""
        return name.lower()

    def string(self, text: str) -> str:
        """A text as a constant."""
        parts = [
            f"{self.character}({ord(part)})" if at % 2 else exp.Literal.string(part).sql(self.name)
            for at, part in enumerate(self.awkward.split(text))
            if part or not text
        ]
        return parts[0] if len(parts) == 1 else f"({' || '.join(parts)})"

    def number(self, value: float) -> str:
        """A float, exactly, to stand beside a float64. It is plain where that is safe."""
        return _short(value) or self.double(value)

    def double(self, value: float) -> str:
        """A float, exactly, as a constant whose own type is float64."""
        text = repr(float(value))
        return text if "e" in text else f"{text.removesuffix('.0')}e0"

    @property
    def infinity(self) -> str:
        return self.as_double("'Infinity'")

    # Types

    def has_type(self, value: str, *kinds: Kind) -> str:
        names = (f"'{name}'" for kind in kinds for name in self.types[kind])
        return f"TYPEOF({value}) IN ({', '.join(names)})"

    def as_double(self, value: str) -> str:
        return f"CAST({value} AS {self.double_type})"

    def without_nan(self, number: str) -> str:
        """NULL for NaN, which a database ranks above every number."""
        return f"""NULLIF({number}, {self.as_double("'NaN'")})"""

    def as_text(self, value: str) -> str:
        """A value of any type as text, without the spaces around it."""
        return self.bytewise(f"TRIM(CAST({value} AS {self.text_type}))")

    def bytewise(self, text: str) -> str:
        """The text, equal to no other whatever its collation was."""
        return f'{text} COLLATE "C"'

    def is_misprinted(self, value: str) -> str:
        """Whether `as_text` may give a text that stands for another value."""
        return _NEVER

    # Tests

    def among(self, value: str, constants: Sequence[str]) -> str:
        """As IN, for a test that few rows get to."""
        if len(constants) == 1:
            return f"{value} = {constants[0]}"
        return f"{value} IN ({', '.join(constants)})"

    def is_ascii(self, text: str) -> str:
        """Whether it has only the characters that ASCII prints."""
        return f"NOT {self._has(text, '[^ -~]')}"

    def is_numeral(self, text: str) -> str:
        """Whether `numeral` reads it, with no error, to the nearest float64."""
        return self._has(text, _NUMERAL)

    def numeral(self, text: str) -> str:
        return self.as_double(text)

    def is_long(self, numeral: str, digits: int = DIGITS) -> str:
        """Whether it has more significant `digits` than these."""
        return self._has(numeral, f"[1-9]([.]?[0-9]){{{digits - 1},}}[.]?[1-9]")

    def is_date(self, text: str) -> str:
        """Whether it is a date as ISO 8601 has it, with any time of day but with no zone."""
        return self._has(text, _DATE)

    def days(self, date: str) -> str:
        """Since 1970, of such a text."""
        return f"CAST(SUBSTR({date}, 1, 10) AS DATE) - DATE '1970-01-01'"

    def computed_once(self, number: str) -> str:
        """A column of the step before, in a form that keeps the two steps apart."""
        return number

    def _has(self, text: str, pattern: str) -> str:
        raise NotImplementedError


class DuckDB(Dialect):
    name, title = "duckdb", "DuckDB"
    types: ClassVar = {
        "double": ("DOUBLE",),
        "single": ("FLOAT",),
        "integer": ("BIGINT", "INTEGER", "SMALLINT", "TINYINT"),
        "text": ("VARCHAR",),
    }

    def among(self, value: str, constants: Sequence[str]) -> str:
        """A long IN would become a join, which every row goes through."""
        if len(constants) < 5:
            return super().among(value, constants)
        return f"LIST_CONTAINS([{', '.join(constants)}], {value})"

    def _has(self, text: str, pattern: str) -> str:
        return f"REGEXP_MATCHES({text}, '{pattern}')"


class Postgres(Dialect):
    name, title = "postgres", "PostgreSQL"
    types: ClassVar = {
        "double": ("float8",),
        "single": ("float4",),
        "integer": ("int8", "int4", "int2"),
        "text": ("text", "varchar", "bpchar"),
    }
    double_type, fence, most_columns = "FLOAT8", "OFFSET 0", 1664

    def identity(self, name: str) -> str:
        return name.encode()[:63].decode(errors="ignore")

    def double(self, value: float) -> str:
        text = f"{abs(float(value))!r}::FLOAT8"
        return f"-{text}" if value < 0 else text

    def has_type(self, value: str, *kinds: Kind) -> str:
        """COALESCE turns a domain into the type that it stands on."""
        names = ",".join(name for kind in kinds for name in self.types[kind])
        return f"PG_TYPEOF(COALESCE({value}, NULL)) = ANY('{{{names}}}'::REGTYPE[])"

    def is_misprinted(self, value: str) -> str:
        rounds = "CURRENT_SETTING('extra_float_digits')::INT < 1"
        return f"{self.has_type(value, 'single', 'double')} AND {value} IS NOT NULL AND {rounds}"

    def _has(self, text: str, pattern: str) -> str:
        return f"{text} ~ '{pattern}'"


class SQLite(Dialect):
    """A value has a type, and its column has none. There is no NaN, and no regular expression."""

    name, title = "sqlite", "SQLite"
    types: ClassVar = {"double": ("real",), "integer": ("integer",), "text": ("text",)}
    double_type, single_type, fence, most_columns = "REAL", None, "LIMIT -1 OFFSET 0", 2000
    character, greatest = "CHAR", "MAX"

    def number(self, value: float) -> str:
        return (_is_read_exactly(value) and _short(value)) or self.double(value)

    def double(self, value: float) -> str:
        """Its parser may be off in the last bit, so some floats are written as a quotient."""
        if _is_read_exactly(value):
            return super().double(value)
        top, bottom = float(value).as_integer_ratio()
        if bottom > 1:
            return f"({' / '.join([f'CAST({top} AS REAL)', *_powers_of_two(bottom)])})"
        factor = top & -top
        return f"({' * '.join([f'CAST({top // factor} AS REAL)', *_powers_of_two(factor)])})"

    @property
    def infinity(self) -> str:
        return "1e999"

    def without_nan(self, number: str) -> str:
        return number

    def bytewise(self, text: str) -> str:
        """Neither TRIM nor CASE passes on the collation of a column."""
        return text

    def is_misprinted(self, value: str) -> str:
        changes = f"CAST(CAST({value} AS TEXT) AS REAL) <> {value}"
        return f"TYPEOF({value}) = 'blob' OR TYPEOF({value}) = 'real' AND {changes}"

    def is_ascii(self, text: str) -> str:
        return f"{text} NOT GLOB '*[^ -~]*'"

    def is_numeral(self, text: str) -> str:
        return (
            f"({text} GLOB '*[0-9]*' AND {text} NOT GLOB '[^-+0-9.]*' "
            f"AND {text} NOT GLOB '?*[^0-9.]*' AND {text} NOT GLOB '*.*.*' "
            f"AND LENGTH({text}) <= {DIGITS})"
        )

    def numeral(self, text: str) -> str:
        """One division of two exact numbers, where CAST might round twice."""
        places = f"MAX(LENGTH({text}) - INSTR({text} || '.', '.'), 0)"
        return f"CAST(REPLACE({text}, '.', '') AS INTEGER) / CAST('1e' || {places} AS REAL)"

    def is_long(self, numeral: str, digits: int = DIGITS) -> str:
        """A long one is no numeral here."""
        return _NEVER

    def is_date(self, text: str) -> str:
        day, rest = f"SUBSTR({text}, 1, 10)", f"SUBSTR({text}, 11)"
        time = "[ T]" + ":".join(["[0-9][0-9]"] * 3)
        fraction = f"{rest} GLOB '{time}.?*' AND SUBSTR({text}, 21) NOT GLOB '*[^0-9]*'"
        return (
            f"{text} GLOB '[1-9]*' AND DATE({day}, '+0 days') = {day} "
            f"AND ({rest} = '' OR {rest} GLOB '{time}' OR {fraction})"
        )

    def days(self, date: str) -> str:
        return f"JULIANDAY(SUBSTR({date}, 1, 10)) - JULIANDAY('1970-01-01')"


class Spark(Dialect):
    name, title = "spark", "Spark"
    types: ClassVar = {
        "double": ("double",),
        "single": ("float",),
        "integer": ("bigint", "int", "smallint", "tinyint"),
        "text": ("string",),
    }
    single_type, text_type, whole = "FLOAT", "STRING", "RINT"
    most_trees, most_leaves = 500, 5_000  # It would plan more for minutes.
    awkward = re.compile(f"('|{_AWKWARD.pattern[1:]}")  # A quote would need a backslash.

    def identifier(self, name: str) -> str:
        if "${" in name:
            fact = f'Spark would take the ${{ in the name "{name}" for a variable'
            raise InputError(fact, "rename it")
        return super().identifier(name)

    def bytewise(self, text: str) -> str:
        """The cast to STRING has dropped any collation."""
        return text

    def days(self, date: str) -> str:
        return f"UNIX_DATE(CAST(SUBSTR({date}, 1, 10) AS DATE))"

    def computed_once(self, number: str) -> str:
        """Spark merges a column that is used once into its user, until its stack overflows."""
        return f"GREATEST({number}, {number})"

    def _has(self, text: str, pattern: str) -> str:
        found = f"{text} RLIKE '{pattern}'"
        # Java's $ also matches before a last line break.
        return f"({found} AND {self.is_ascii(text)})" if pattern.endswith("$") else found


DIALECTS = {each.name: each() for each in (DuckDB, Postgres, SQLite, Spark)}


def dialect_named(name: str) -> Dialect:
    """The dialect that `--dialect` calls by this `name`."""
    if name not in DIALECTS:
        hint = did_you_mean(name, DIALECTS) or f"the dialects are {', '.join(DIALECTS)}"
        raise InputError(f'there is no dialect "{name}"', hint)
    return DIALECTS[name]


def _short(value: float) -> str | None:
    """The float in plain digits, if there are few."""
    text = format(Decimal(repr(float(value) + 0.0)).normalize(), "f")
    return text if sum(map(str.isdigit, text)) <= DIGITS else None


def _is_read_exactly(value: float) -> bool:
    """Whether its digits are few, and so far from the middle of two floats that no parser errs."""
    if (text := _short(value)) is None:
        return False
    gap = Fraction(math.ulp(math.nextafter(value, 0)))
    return abs(Fraction(text) - Fraction(float(value))) < gap * Fraction(49, 100)


def _powers_of_two(product: int) -> Iterable[str]:
    """Whole numbers of 64 bits that make up this power of two."""
    full, rest = divmod(product.bit_length() - 1, 62)
    return [str(2**62)] * full + [str(2**rest)] * bool(rest)
