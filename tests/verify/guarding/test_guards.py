import random
from dataclasses import replace
from pathlib import Path

import pytest

from cmr_verify import (
    ClassSet,
    Group,
    InputError,
    NoRepairError,
    Rule,
    Rulebook,
    Selector,
    Task,
    UnknownError,
    UnmeetableError,
    check,
    diff,
    repair,
)
from cmr_verify.guarding import leaning, limits, synthesis
from cmr_verify.guarding.synthesis import build_guards
from cmr_verify.language.properties import parse_properties
from cmr_verify.language.rules import parse_rulebook

SPLIT = [Path(__file__).with_name(f"split.{kind}") for kind in ("json", "prop")]
AGES = ["age>=18", "age>=25", "age>=45"]
SHAPES = [f"shape={name}" for name in ("circle", "square", "triangle", "octagon")]
NEVER = Rule(1, never=True)
OUTLINE = Rulebook(
    ["a", "b", "c", "d", *AGES, *SHAPES],
    [Task(name, [NEVER]) for name in ("x", "y", "z")],
    [Group("age", "ordered", AGES), Group("shape", "exactly_one", SHAPES)],
)
ABSTAINING = replace(OUTLINE, classes=[ClassSet("k", ["x", "y", "z"])])
DEFAULTING = replace(
    ABSTAINING, tasks=[Task("x", [NEVER, Rule(2, priority=-1)]), *OUTLINE.tasks[1:]]
)


def built(text, book=OUTLINE, **options):
    return build_guards(book, [parse_properties(text, book)], **options)


def shown(text, book=OUTLINE, **options):
    return [str(guard) for guard in built(text, book, **options).all]


def test_a_rule_that_no_edit_can_split_gets_a_veto(cli, tmp_path):
    with pytest.raises(NoRepairError, match="guards=True"):
        repair(*SPLIT)
    ran = cli("repair", *SPLIT, "--guards", "--output", tmp_path / "new.json")
    assert ran.status == 0 and "never ok when debt and not job  # for ko" in ran.out
    (task,) = Rulebook.load(tmp_path / "new.json").tasks
    assert task.vetoes == (Rule(1, ["debt"], ["job"], metadata={"property": "ko"}),)
    assert task.rules == (Rule(1, ["rich"]), Rule(2, never=True, priority=-1))
    assert check(tmp_path / "new.json", SPLIT[1], strict=True, engine="all")


def test_statuses(cli, tmp_path):
    command = ["repair", SPLIT[0], "--guards", "--output", tmp_path / "new.json"]
    clash = cli(*command, "-e", "debt -> !ok", "-e", "job -> ok")
    assert clash.status == 1 and "no decision is right where debt & job" in clash.out
    assert cli(*command, SPLIT[1], "--allow-dropping").status == 2
    assert cli(*command, SPLIT[1], "--timeout=0").status == 3
    assert not (tmp_path / "new.json").exists()


@pytest.mark.parametrize(
    ("text", "guards"),
    [
        ("a | b -> x", ["must x <- a", "must x <- b"]),
        ("a & b -> !x\na & !b -> !x", ["veto x <- a"]),
        ("a & b -> !x\n!a & c -> !x\nb & c -> !x", ["veto x <- c & !a", "veto x <- a & b"]),
        ("age < 25 -> !x\nage < 18 -> !x", ['veto x <- !"age>=25"']),
        ("18 <= age < 45 -> x", ['must x <- "age>=18" & !"age>=45"']),
        ("x -> shape == circle", ['veto x <- !"shape=circle"']),
        ("shape == circle -> x", ['must x <- "shape=circle"']),
        ("!(x & y)", ["veto y <- x"]),
        ("y -> x", ["veto y <- !x"]),
        ("x | y", ["must y <- !x"]),
        ("!(x & y)\na -> y", ["veto x <- a", "veto y <- x", "must y <- a"]),
        ("property p given a: !x", ["veto x <- a"]),
        ("!(x & y)\nindependent(y, a)", ["veto x <- y"]),
    ],
)
def test_guards_read_like_the_statements(text, guards):
    assert shown(text) == guards


def test_a_guard_names_the_statements_that_it_comes_from():
    first, *_ = built("property apart: !(x & y)\nproperty always: a -> y").all
    assert first.metadata == {"property": "apart", "with": ["always"]}


@pytest.mark.parametrize("text", ["exactly(1, x, y)", "x ^ y", "x <-> !y", "x | y\n!(x & y)"])
def test_exactly_one_is_a_class_set_with_a_default(text):
    guards = built(text, defaults=["z", "y"])
    assert [each.tasks for each in guards.classes] == [("x", "y")]
    assert [(str(g), g.priority) for g in guards.all] == [("last resort y <- true", -1)]


def test_other_classes_get_a_last_resort_only_where_the_default_can_be_vetoed():
    assert shown("a -> !y", DEFAULTING) == ["veto y <- a"]
    assert shown("a -> z", DEFAULTING) == ["must z <- a"]
    text = "a -> !x & !y"
    assert shown(text, DEFAULTING) == ["veto x <- a", "veto y <- a", "last resort z <- true"]
    guarded = built(text, DEFAULTING).added_to(DEFAULTING)
    assert guarded.task("z").rules[-1].priority == -2 and check(guarded, text="exactly(1, tasks)")


def test_a_set_that_may_abstain_answers_only_where_it_must():
    assert shown("a -> !x", ABSTAINING) == ["veto x <- a"]
    assert shown("a -> y | z", ABSTAINING) == ["veto x <- a", "last resort y <- a"]


def test_a_last_resort_that_would_name_a_task_is_widened_with_a_warning():
    tasks = [Task("x", [NEVER], [Rule(1, ["a", "z"])]), *OUTLINE.tasks[1:]]
    book = replace(OUTLINE, tasks=tasks, classes=[ClassSet("k", ["x", "y"])])
    guards = built("z & b -> x | y", book)
    assert [str(guard) for guard in guards.all if guard.priority < 0] == ["last resort y <- b"]
    assert "cannot name tasks" in guards.warnings[0]


def test_choices_that_cannot_all_be_class_sets_are_still_met():
    text = "x ^ y\ny ^ z"
    assert len(built(text).classes) == 1 and check(built(text).added_to(OUTLINE), text=text)
    texts = ["assume a\nx ^ y", "!a -> x & y"]
    guards = build_guards(OUTLINE, [parse_properties(text, OUTLINE) for text in texts])
    assert not guards.classes and all(check(guards.added_to(OUTLINE), text=t) for t in texts)


def test_enforcing_again_adds_nothing():
    text = "exactly(1, tasks)\na -> !x\nb -> !y\nc & !b -> y\nd -> !z | a"
    once = built(text).added_to(OUTLINE)
    assert built(text, once).added_to(once) == once


def test_a_rulebook_gets_only_the_guards_that_its_rules_need():
    book = parse_rulebook("concepts: [a, b]\ny <- a & b\ny <- a & !b")
    assert [str(g) for g in repair(book, text="y -> a\na & b -> y", guards=True).guards] == [
        "must y <- a & b"
    ]


def test_the_refusal_has_the_fewest_statements():
    text = "a -> x\nx -> y\ny -> z\nz -> !a\nproperty short: a -> !x\nb -> y"
    with pytest.raises(UnmeetableError, match="no decision is right where a\n") as refusal:
        built(text)
    assert refusal.value.statements == ("line 1", "short") and "a" in refusal.value.concepts
    with pytest.raises(UnmeetableError, match="this cannot hold there: line 1"):
        built("a -> b")
    vetoed = replace(OUTLINE, tasks=[Task("x", [NEVER], [Rule(4, ["b"])])])
    with pytest.raises(UnmeetableError, match="line 1, veto 4 of x"):
        built("a -> x", vetoed)


def test_guards_hold_on_inputs_that_are_assumed_away():
    text = "assume sane: !d\nage < 18 -> !x\na -> !x"
    assert shown(text) == ["veto x <- a", 'veto x <- !"age>=18"'] and not built(text).warnings
    book = parse_rulebook("concepts: [a, d]\nx <- true")
    found = repair(book, text="assume !d\na -> !x", guards=True)
    assert [str(guard) for guard in found.guards] == ["veto x <- a"]


def test_a_rulebook_that_passes_only_by_an_assumption_gets_guards():
    book = parse_rulebook("concepts: [a, d]\nx <- d")
    assert check(book, text="assume !d\na -> !x")
    found = repair(book, text="assume !d\na -> !x", guards=True)
    assert [str(guard) for guard in found.guards] == ["veto x <- a"]
    assert repair(found.rulebook, text="assume !d\na -> !x", guards=True).rulebook == found.rulebook


def test_a_rulebook_that_passes_and_that_no_guards_can_improve_is_kept():
    book = parse_rulebook("concepts: [a]\nx <- a")
    found = repair(book, text="assume x\nproperty needs: a", guards=True)
    assert found.rulebook == book and "passes only by the assumptions" in found.warnings[0]


def test_a_statement_gives_way_only_where_it_clashes_and_a_refusal_stands():
    lines = ["property yes: a -> x", "property no: b -> !x"]
    for order in (lines, lines[::-1]):
        guards = built("\n".join(["assume !d", "assume !(a & b)", *order, "c & !a -> !x"]))
        assert sorted(map(str, guards.all)) == [
            "must x <- a & !b",
            "veto x <- b",
            "veto x <- c & !a",
        ]
        assert "the guards for yes rely on the assumptions" in guards.warnings[0]


def test_the_statement_that_gives_way_is_one_whose_file_assumes_the_clash_away():
    texts = ["a -> x", "assume !(a & b)\nb -> !x"]
    guards = build_guards(OUTLINE, [parse_properties(text, OUTLINE) for text in texts])
    assert list(map(str, guards.all)) == ["veto x <- b & !a", "must x <- a"]


def test_past_the_rounds_only_the_clashing_statements_lean(monkeypatch):
    monkeypatch.setattr(leaning, "MOST_ROUNDS", 0)
    guards = shown("assume !d & !(a & b)\na -> x\nb -> !x\nc & !a -> !x")
    assert "veto x <- c & !a" in guards and "must x <- a & !b & !d" in guards


def test_a_statement_that_would_take_too_many_guards_leans(monkeypatch):
    monkeypatch.setattr(limits, "MOST_OF_A_TASK", 5)
    guards = built("assume !b & !c & !d\nproperty odd: x <-> a ^ b ^ c ^ d\nb -> !x")
    assert "veto x <- b" in map(str, guards.all) and "for odd rely" in guards.warnings[0]


def test_assumptions_neither_multiply_the_guards_nor_bring_in_a_hidden_concept():
    wide = replace(OUTLINE, concepts=[*OUTLINE.concepts, *(f"e{i}" for i in range(24))])
    for guards in (
        built("assume forall i in 0..11: e{i} | e{i + 12}\na -> x", wide),
        built("assume b | c\na -> x\nindependent(x, b)"),
        built("assume b | c\na -> x", replace(OUTLINE, selector=Selector(["a", "c"]))),
    ):
        assert [str(guard) for guard in guards.all] == ["must x <- a"]


def test_a_hierarchy_in_any_order_is_guarded_one_task_at_a_time(monkeypatch):
    chance, names = random.Random(0), [f"t{i}" for i in range(16)]
    parents = [(i, chance.randrange(i)) for i in [*range(1, 16), *range(8, 16)]]
    text = "\n".join(f"t{child} -> t{parent}" for child, parent in parents)
    chance.shuffle(names)
    book = Rulebook(["a"], [Task(name, [Rule(2), NEVER]) for name in names])
    together = built(text, book).added_to(book)
    monkeypatch.setattr(synthesis, "LARGE_PART", 0)
    apart = built(text, book).added_to(book)
    assert check(apart, text=text) and diff(together, apart)


def test_with_many_cuts_of_a_number_a_task_may_have_only_a_few_guards(monkeypatch):
    monkeypatch.setattr(limits, "MANY_CUTS", 2)
    monkeypatch.setattr(limits, "MOST_WITH_MANY_CUTS", 1)
    assert len(shown("18 <= age < 25 -> !x\na -> !x\nage >= 45 -> !y")) == 3
    assert shown("age < 18 -> !x\nage < 25 -> !x\nage < 45 -> !x") == ['veto x <- !"age>=45"']
    for assumption in ("", "assume a\n"):
        with pytest.raises(InputError, match="about x read 3 cuts of age; past 2 cuts, the limit"):
            built(assumption + "18 <= age < 25 -> !x\nage >= 45 -> !x")


def test_an_assumption_about_a_task_is_no_way_out():
    guards = built("assume nice: x -> b\nx -> a")
    assert [str(guard) for guard in guards.all] == ["veto x <- !a"] and "nice" in guards.warnings[0]
    with pytest.raises(UnmeetableError):
        built("assume x\na")
    with pytest.raises(NoRepairError, match="assumed to do"):
        repair(SPLIT[0], text="assume ok & debt\ndebt -> !ok", guards=True)


def test_a_constant_between_cuts_is_rounded_to_the_safe_side():
    guards = built("age < 30 -> !x\nage >= 30 -> y")
    assert list(map(str, guards.all)) == ['veto x <- !"age>=45"', 'must y <- "age>=25"']
    assert "no cut age>=30" in guards.warnings[0]
    with pytest.raises(UnmeetableError, match="add age>=30"):
        built("age < 30 -> !x\nage >= 30 -> x")


def test_ranges_assumed_of_many_numbers_do_not_multiply():
    groups = [Group(f"n{i}", "ordered", [f"n{i}>=5"]) for i in range(30)]
    book = Rulebook([group.concepts[0] for group in groups], OUTLINE.tasks, groups)
    lines = [f"assume 0 <= n{i} <= 9" for i in range(30)]
    assert shown("\n".join([*lines, "n0 < 3 -> !x"]), book) == ['veto x <- !"n0>=5"']


def test_what_guards_do_not_settle_is_left_to_a_check():
    text = "a -> x\ncover c: y\nproperty two: independent(y, b)\nproperty r: selected(y, 1) -> a"
    assert [statement.name for statement in built(text).left] == ["c", "two", "r"]
    with pytest.raises(UnmeetableError, match="the cover c is ruled out by line 2"):
        built("b -> y\na -> !x\ncover c: a & x")
    for text, hint in [
        ("cover ok & !rich", "a rule must allow it"),
        ("independent(ok, rich)", "two inputs"),
        ("fires(ok, 1) -> job", "names rules"),
    ]:
        with pytest.raises(NoRepairError, match=hint):
            repair(SPLIT[0], text=text, guards=True)


def test_past_the_limit_on_size_and_out_of_time():
    names = [f"c{i}" for i in range(30)]
    book = Rulebook(names, OUTLINE.tasks)
    with pytest.raises(InputError, match=r"limit of 1,000 for a task.*parity"):
        built(f"property parity: x <-> {' ^ '.join(names)}", book)
    with pytest.raises(UnknownError):
        built("a -> x", timeout=0)
