"""What `show` prints: how it reads, and that it means what the rulebook does."""

import random
import re
from dataclasses import replace
from itertools import combinations, product

import pytest
from hypothesis import given, settings

from cmr_verify import ClassSet, CmrError, Group, Rule, Rulebook, Task
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.factors import factors_of
from cmr_verify.reports.listing import listings
from cmr_verify.reports.listing_text import listing_text
from cmr_verify.reports.measured import MEASURED, Measured, Tally
from cmr_verify.rulebook.guards import allowed
from tests.verify.strategies import guarded_rulebooks, odd_names, rulebooks

WORDS = ["if", "then", "else", "never", "when", "is", "at", "no", "class", "whether", "1e5", "the"]
COLUMNS = [  # Each has its groups, and its concepts that are in none.
    ([Group("age", "ordered", ["age>=18", "age>18", "age>=40.5"])], []),
    ([Group("pay", "ordered", ["pay>-5", "pay>=0.00001"], "pay=missing")], []),
    ([Group("old", "ordered", ["old>=1", "old>=2"])], ["old=missing", "old>=7"]),
    ([Group("opened", "ordered", ["opened>=2024-01-31", "opened>2024-03-01"])], []),
    ([Group("score", "ordered", ["score>=-9", "score>-9"], "score=missing")], ["score=-9"]),
    ([Group("job", "at_most_one", ["job=a", "job=b c", "job=missing", "job=07", "job=-1"])], []),
    ([Group("k", "exactly_one", ["k=missing", "k=(missing)", "k=1e5", "k=a=b"])], []),
    ([Group("g", "at_most_one", ["h=1", "h=missing", "if"])], []),
    ([Group("1e5", "ordered", ["1e5>=1" + "0" * 30])], ["then", 'x*"{y}\\*']),
    ([], ["smoker=yes", "smoker=missing", "z>=3"]),
    (
        [
            Group("a", "ordered", ["a>=1"], "a=missing"),
            Group("b", "ordered", ["b>=1"]),
            Group("a - 5 * b", "ordered", ["a - 5 * b>0", "a - 5 * b>=9"]),
        ],
        [],
    ),
]


def outcomes(book, concepts):
    """Every set of true tasks that the guards allow."""
    found = {frozenset()}
    for unit in book.units:
        found = {
            done | chosen
            for done in found
            for true in [concepts | done]
            for chosen in [
                frozenset([task.name] * rule.fires(true)) for task, rule in allowed(unit, true)
            ]
            or [frozenset()]
        }
    return found


def assert_reads_back(book):
    text = listing_text(book)
    read = parse_rulebook(text)
    assert (set(read.concepts), read.groups) == (set(book.concepts), book.groups), text
    assert (set(read.classes), read.definitions) == (set(book.classes), book.definitions), text
    assert read.task_by_name.keys() == book.task_by_name.keys(), text
    for values in product(*(factor.values for factor in factors_of(book.concepts, book))):
        true = frozenset().union(*values)
        assert outcomes(read, true) == outcomes(book, true), text


def table_rulebook(seed):
    """A list, a guarded network or a guarded classifier, over two or three kinds of column."""
    draw = random.Random(seed)
    columns = draw.sample(COLUMNS, draw.choice([1, 2, 2, 3]))
    groups = [group for own, _ in columns for group in own]
    concepts = [c for g in groups for c in g.members] + [c for _, free in columns for c in free]
    kind, ranks = draw.choice(["list", "list", "network", "trees"]), list(range(40, 0, -1))

    def bodies(names):
        """Some of them are all choices of k among n, as a count or a set gives."""
        literals = [(name, draw.random() < 0.6) for name in draw.sample(names, min(len(names), 4))]
        shared, items = literals[: draw.randint(0, 1)], literals[1 : draw.randint(2, 4)]
        source = {"property": draw.choice("pq")} if draw.random() < 0.7 else {}
        for chosen in combinations(items, draw.randint(min(1, len(items)), len(items))):
            both = [*shared, *chosen]
            yield [n for n, v in both if v], [n for n, v in both if not v], False, source

    def task(name, is_class, earlier):
        guards = [body for _ in range(draw.randint(0, 2)) for body in bodies(concepts + earlier)]
        rules = [(*body, ranks.pop(0) if kind == "list" else 1) for body in guards]
        if kind != "list":
            rules += bodies(concepts) if kind == "network" else [()]
        if is_class and draw.random() < 0.5:
            rules.append(((), (), False, {}, -draw.randint(1, 3)))
        vetoes = [body for _ in range(draw.randint(0, 1)) for body in bodies(concepts + earlier)]
        rules.append(((), (), True))
        return Task(name, *([Rule(i, *r) for i, r in enumerate(own, 1)] for own in (rules, vetoes)))

    classes = ["grade=A", "grade=>5", "grade=3"] * draw.randint(0, 1)
    tasks = [task(name, True, []) for name in classes]
    tasks.append(task(draw.choice(["y=yes", "price>=50", "no"]), False, classes))
    derived = {g.name: g.name for g in groups if "*" in g.name}
    sets = [ClassSet("grade", classes)] if classes else []
    return Rulebook(concepts, tasks, groups, classes=sets, definitions=derived)


def test_rules_on_tables_read_back_with_the_same_meaning():
    for seed in range(80):
        assert_reads_back(table_rulebook(seed))


@settings(max_examples=60)
@given(rulebooks(odd_names) | guarded_rulebooks(odd_names))
def test_any_rulebook_reads_back_with_the_same_meaning(book):
    assert_reads_back(book)


@pytest.mark.parametrize("word", WORDS)
def test_a_word_of_the_list_is_still_a_name(word):
    assert_reads_back(parse_rulebook(f'y <- "{word}" (priority 1)\nveto y <- !"{word}" & a'))
    assert_reads_back(parse_rulebook(f'"{word}" <- a (priority 1)\nveto "{word}" <- b'))
    if word != "1e5":
        assert parse_rulebook(f"{word} <- a").tasks[0].name == word


def shown(book):
    book = parse_rulebook(book) if isinstance(book, str) else book
    return [line.text for listing in listings(book) for line in listing.lines]


def test_a_typed_list_prints_as_it_was_typed():
    lines = [
        "never grade == A when (income < 20 or income is missing)",
        "if at least 2 of (a >= 2, b >= 2, c >= 2) then grade == C",
        "else if 18 <= age < 28 and job in [x, y] then grade == A unless ruled out",
        "else if job not in [x, z] and opened >= 2024-01-31 then grade == B",
        "otherwise grade == A unless ruled out",
        "otherwise no class",
    ]
    head = 'concepts: ["income>=20", "age>=18"]\n'
    book = parse_rulebook(head + "\n".join(lines))
    assert book.classes == (ClassSet("grade", ("grade=C", "grade=A", "grade=B")),)
    assert shown(book) == lines
    assert "\n[1..3] if at least 2 of (" in listing_text(book)


def test_a_list_is_in_the_order_of_its_priorities_and_keeps_its_ids():
    book = parse_rulebook("[7] y <- a (priority 1)\n[2] y <- !b (priority 5)\n[4] y <- false")
    assert shown(book) == ["if not b then y", "else if a then y", "otherwise not y"]
    edited = listing_text(book).replace("[4]", "else if c then y\n[4]")
    ids = {rule.id: rule.priority for rule in parse_rulebook(edited).task("y").rules}
    assert ids == {2: 3, 7: 2, 8: 1, 4: 0}


def test_a_choice_is_never_shown_as_a_list():
    assert shown("y <- m (priority 1)\ny <- a\ny <- false") == [
        "if m then y",
        "else the selector chooses",
        "may say y when a",
        "may say not y",
    ]
    tie = "classes k: [y, z]\ny <- a (priority 1)\nz <- {} (priority 1)"
    assert not listings(parse_rulebook(tie.format("b")))[0].is_list
    assert listings(parse_rulebook(tie.format("!a")))[0].is_list


def test_a_derived_name_has_no_backslash():
    book = parse_rulebook('number "a - 5 \\* b" = a - 5 * b\ny <- "a - 5 \\* b" > 0 (priority 1)')
    assert 'if "a - 5 * b" > 0 then y' in listing_text(book) and "\\" not in listing_text(book)


def test_figures_name_their_rows_and_go_when_a_rule_changes():
    book = parse_rulebook("if a then y\nelse if b then y")
    tallies = {("y", "rule", 1): Tally(1000, 1000, 999), ("y", "none", 0): Tally(3000, 0, 0)}
    book = replace(book, metadata={MEASURED: Measured("test rows", 4000, tallies).to_json(book)})
    text = listing_text(Rulebook.loads(book.dumps()))
    assert "of the 4,000 test rows" in text
    assert re.findall(r"y  # (.*)", text) == [
        "25.0% of rows, 99% right",
        "no rows",
        "75.0% of rows",
    ]
    vetoed = replace(book, tasks=[replace(book.tasks[0], vetoes=[Rule(1, ["b"])])])
    assert "rows" not in listing_text(vetoed)
    damaged = {MEASURED: book.metadata[MEASURED] | {"tallies": [[1]]}}
    assert "rows" not in listing_text(replace(book, metadata=damaged))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("else if a then y", "continues no list"),
        ("if a then y\notherwise not y\nelse if b then y", "continues no list"),
        ("if a then y\nif b then y", "has rules outside this list"),
        ("if a then y\ny <- b", "has rules outside this list"),
        ("if a then y\nnever y when b", "stands below its list"),
        ("if a then not y", "only otherwise can say no"),
        ("if a then y\nelse if b then z\notherwise not y", "cannot say no to one"),
        ("classes k: [y, z]\nif a then y\nelse if b then w", "w is no class of k"),
        ("may say y when a", "nothing chooses"),
        ("the selector chooses", "nothing to choose"),
        ("if a y", "expected 'then'"),
        ("if at least 3 of (a, b) then y", "from 1 to 2"),
        ("if at least 9 of (" + ", ".join("abcdefghijklmnopqr") + ") then y", "more than 1,000"),
        ("[3..1] if a then y", "no ids of a line"),
    ],
)
def test_a_list_that_could_be_misread_is_refused(text, message):
    with pytest.raises(CmrError, match=message):
        parse_rulebook(text)
