"""Rules that compare, against direct evaluation on raw values and against property files."""

import operator
import random
from decimal import Decimal
from itertools import product

import pytest

from cmr_verify import ClassSet, Group, InputError, Rule
from cmr_verify.language.rules import format_rulebook, parse_rulebook
from tests.verify.helpers import result

SIGNS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
CONSTANTS = {"x": ["-1", "0", "0.45", "2e1"], "y": ["1e-3", "21"]}
JOBS = ["self", "paid", "none"]
HEADS = [
    "",
    'group x: ordered ["x>=0", "x>5"] missing "x=missing"',
    'group x: ordered ["x>=0"]\nother <- "x=missing"',
    'group job: at_most_one ["job=self", "job=paid", "job=none", "job=missing"]',
]


def compares(value, sign, constant):
    return sign == "!=" if value is None else SIGNS[sign](value, Decimal(constant))


def a_condition(draw):
    """Its text in a rule, the same in a property file, and its value on a row."""
    name, kind = draw.choice(list(CONSTANTS)), draw.randrange(7)
    (s, t), (a, b) = draw.choices(list(SIGNS), k=2), draw.choices(CONSTANTS[name], k=2)
    mirrored = s.translate(str.maketrans("<>", "><"))
    jobs, column = draw.sample(JOBS, 2), draw.choice(["x", "y", "job"])
    text, formula, value = [
        (f"{name} {s} {a}", None, lambda row: compares(row[name], s, a)),
        (f"{a} {mirrored} {name}", None, lambda row: compares(row[name], s, a)),
        (
            f"{a} {mirrored} {name} {t} {b}",
            None,
            lambda row: compares(row[name], s, a) and compares(row[name], t, b),
        ),
        (
            f"{name} in [{a}, {b}]",
            f"{name} == {a} | {name} == {b}",
            lambda row: row[name] in (Decimal(a), Decimal(b)),
        ),
        (f"job != {jobs[0]}", None, lambda row: row["job"] != jobs[0]),
        (
            f"job not in [{jobs[0]}, {jobs[1]}]",
            f"job != {jobs[0]} & job != {jobs[1]}",
            lambda row: row["job"] not in jobs,
        ),
        (f"missing({column})", f'"{column}=missing"', lambda row: row[column] is None),
    ][kind]
    if draw.random() < 0.4:
        return (
            draw.choice(["!{}", "not ({})"]).format(text),
            f"!({formula or text})",
            (lambda row: not value(row)),
        )
    return text, f"({formula or text})", value


def rows():
    """At and beside every constant, blank, and with a job that no rule names."""
    steps = [Decimal("-1e-9"), 0, Decimal("1e-9")]
    x, y = ([None, *(Decimal(c) + s for c in CONSTANTS[n] for s in steps)] for n in "xy")
    for values in product(x, y, [*JOBS, "unheard", None]):
        yield dict(zip(["x", "y", "job"], values, strict=True))


def concepts_of(row, book):
    true = {f"{name}=missing" for name in row if row[name] is None} | {f"job={row['job']}"}
    for name, number in book.numbers.items():
        if row[name] is not None:
            true |= {concept for concept, cut in number.cuts.items() if cut.reached(row[name])}
    return true.intersection(book.concepts)


@pytest.mark.parametrize("seed", range(8))
def test_exactly_one_part_fires_where_the_body_is_true(seed):
    draw, every, read = random.Random(seed), list(rows()), 0
    for _ in range(25):
        texts, formulas, values = zip(
            *(a_condition(draw) for _ in range(draw.randint(1, 3))), strict=True
        )
        blanks = [name for name in ("x", "y", "job") if draw.random() < 0.6]
        lines = [draw.choice(HEADS), f"t <- {' & '.join(texts)} (priority 1)"]
        lines += [f"other <- missing({name})" for name in blanks]
        try:
            book = parse_rulebook("\n".join(lines))
        except InputError as error:
            assert "true of no input" in str(error)
            present = (row for row in every if None not in row.values())
            assert not any(all(value(row) for value in values) for row in present), lines
            continue
        read += 1
        for row in every:
            if all(row[name] is not None or f"{name}=missing" in book.concepts for name in row):
                true = concepts_of(row, book)
                fired = sum(rule.fires(true) for rule in book.task("t").rules)
                assert book.admits(true), (lines, row)
                assert fired == all(value(row) for value in values), (lines, row)
        assert result(f"t <-> {' & '.join(formulas)}", book).verdict == "holds", lines
        assert parse_rulebook(format_rulebook(book)).dumps() == book.dumps()
    assert read > 15


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("y <- 21 <= age <= 65.0", [Group("age", "ordered", ["age>=21", "age>65"])]),
        ("y <- n == 0", [Group("n", "ordered", ["n>=0", "n>0"])]),
        ("y <- rate<-1", [Group("rate", "ordered", ["rate>=-1"])]),
        ("y <- n in [1, many]", [Group("n", "at_most_one", ["n=1", "n=many"])]),
        ('y <- n == "01"', [Group("n", "at_most_one", ["n=01"])]),
        ('y <- n == 1\nz <- "n=2"', [Group("n", "at_most_one", ["n=2", "n=1"])]),
        ('y <- n < 2\nz <- "n>=1.0"', [Group("n", "ordered", ["n>=1.0", "n>=2"])]),
        ('y <- n < 2\nz <- "n=missing"', [Group("n", "ordered", ["n>=2"], "n=missing")]),
        ("y <- owns\nz <- MISSING(owns)", [Group("owns", "at_most_one", ["owns", "owns=missing"])]),
        (
            'concepts: ["n>=1"]\ngroup n: ordered ["n>=1"]\ny <- n < 0\nz <- missing(n)',
            [Group("n", "ordered", ["n>=0", "n>=1"], "n=missing")],
        ),
        ('y <- "age>=18" & "job=a" & "job=b"', []),
        ("g == a <- p\ng == b <- q\nveto y <- g in [a, b]", []),
    ],
)
def test_the_groups_that_are_inferred(text, groups):
    assert list(parse_rulebook(text).groups) == groups


def test_a_category_that_no_rule_names_is_an_input():
    rules = "y <- job in [a, b] (priority 1)"
    assert result("y", parse_rulebook(rules)).verdict == "violated"
    closed = parse_rulebook(f'group job: exactly_one ["job=a", "job=b"]\n{rules}')
    assert result("y", closed).verdict == "holds"


def test_values_that_no_group_keeps_apart_give_parts_that_do_not_overlap():
    book = parse_rulebook('group g: ordered ["has=car", "has=boat"]\ny <- has in [boat, car]')
    assert [rule.literal_sets for rule in book.task("y").rules] == [
        ({"has=boat"}, set()),
        ({"has=car"}, {"has=boat"}),
    ]


def test_a_quoted_threshold_leaves_no_part_that_cannot_fire():
    (rule,) = parse_rulebook('y <- "age>=30" & age != 21').task("y").rules
    assert rule == Rule(1, ["age>=30", "age>21"])


def test_missing_and_veto_are_still_names():
    book = parse_rulebook("veto == 1 <- missing (priority 1)\nz <- missing(priority)")
    assert book.task("veto=1").rules[0] == Rule(1, ["missing"], priority=1)
    assert book.task("z").rules == (Rule(1, ["priority=missing"]),)


def test_heads_that_compare_make_a_class_set():
    rules = "out == a <- p\nout == b <- q\n"
    assert parse_rulebook(rules).classes == (ClassSet("out", ["out=a", "out=b"]),)
    declared = parse_rulebook(f'classes k: ["out=a", c]\n{rules}c <- r')
    assert [each.name for each in declared.classes] == ["k"]
    assert not parse_rulebook('"out=a" <- p\n"out=b" <- q').classes
    assert not parse_rulebook("out == a <- p").classes


def test_further_parts_get_ids_after_those_that_were_typed():
    book = parse_rulebook("y <- job in [a, b]\ny <- p\n[7] y <- q\nveto y <- n != 0\nveto y <- r")
    task = book.task("y")
    assert [(r.id, r.metadata.get("part_of")) for r in task.rules] == [
        (1, None), (8, 1), (2, None), (7, None), (9, None),
    ]  # fmt: skip
    assert [veto.id for veto in task.vetoes] == [1, 3, 2]
    assert '[8] y <- "job=b"  #: {"part_of": 1}' in format_rulebook(book)


def test_a_rule_list_stays_one():
    book = parse_rulebook("""
        out == a <- job in [p, q, r] (priority 1)
        out == b <- n < 0 (priority 2)
        out == b <- n > 9 (priority 10)
        out == b <- job in [s, t] (priority -1)
        out == a <- true (priority -2)
    """)
    ranks = [[r.priority for r in task.rules if not r.never] for task in book.tasks]
    assert ranks == [[1, 2, 3, -3], [4, 10, -1, -2]]
    assert result("n < 0 | job == t -> out == b", book, selector="exact").verdict == "holds"
    tied = parse_rulebook("out == a <- job in [p, q]\nout == b <- z")
    assert {rule.priority for task in tied.tasks for rule in task.rules if not rule.never} == {0}


MANY = " & ".join(f"{name} in [a, b, c, d, e, f]" for name in "pqrs")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y <- pay * 0.5 > 3", "no arithmetic"),
        ("y <- rent > 0.5 * pay", "no arithmetic"),
        ("y <- (a + b) > 3", "no arithmetic"),
        ("y <- age < 20 + 1", "no arithmetic"),
        ("y <- job == self-employed", "double quotes"),
        ("y <- rent > pay", 'expected a constant, found "pay"'),
        ("y <- 1 < 2", "no comparison of a number"),
        ("y <- age < 1 < 2", "no comparison of a number"),
        ("y <- -1", "no comparison of a number"),
        ("y <- age <", "expected a number or a name"),
        ("y <- job = paid", "needs =="),
        ("y <- job in []", "expected a value"),
        ("y <- job in", r"expected '\['"),
        ("y <- n in [1..2]", "1 <= arrears <= 2"),
        ("y <- !(a & b)", "brackets hold one condition"),
        ("y <- age < 21 & age > 30", "true of no input"),
        ("y <- job == a & job == b", "true of no input"),
        ("y <- age < 21\nz <- age == old", '2:6: age is a number, and "old" is no constant'),
        ("y <- age < 21\nz <- age == missing", r"write missing\(age\)"),
        ("y <- owns\nz <- owns == 1", "write owns or !owns"),
        ('group job: at_most_one ["job=paid"]\ny <- job == payd', 'did you mean "paid"'),
        ('concepts: ["job=paid"]\ny <- job == payd', "job has no value payd"),
        ('group job: at_most_one ["job=1"]\ny <- job < 3', "job is not a number"),
        ('group job: exactly_one ["job=a"]\ny <- missing(job)', 'no concept "job=missing"'),
        ("price >= 50 <- a", "a head is one task"),
        ("version 1\ny <- n < 1\nz <- missing(n)", "write version 2"),
        (f"y <- {MANY}", "more than 1,000 conjunctions"),
        ("y <- " + "!" * 300 + "a", "nested deeper"),
    ],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=message):
        parse_rulebook(text)
