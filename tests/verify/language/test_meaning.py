import pytest

from cmr_verify import PropertyError, Theory, check
from cmr_verify.language.properties import load_properties, parse_properties
from cmr_verify.language.rules import parse_rulebook
from tests.verify.helpers import ENGINES, PLAIN, result


def statements(text):
    return [
        (s.kind, s.name, s.line, [str(f) for f in s.instances.formulas])
        for s in parse_properties(text, PLAIN).checks
    ]


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("!a & b ^ c | y -> z <-> a", "((((!a & b) ^ c) | y) -> z) <-> a"),
        ("a <-> z -> y | c ^ b & !a", "a <-> (z -> (y | (c ^ (b & (!a)))))"),
        ("a -> b -> c", "a -> (b -> c)"),
        ("~a && b || ¬c ⊕ y → z ↔ a", "!a & b | !c ^ y -> z <-> a"),
        ("NOT a And b OR c xor TRUE => z <=> False", "!a & b | c ^ true -> z <-> false"),
        ("∀ v in [a, b]: ∃ w in [c, y]: v & w", "(a & c | a & y) & (b & c | b & y)"),
        ("a & forall v in [b, c]: v | y", "a & ((b | y) & (c | y))"),
        ("!exists v in [b, c]: v | y", "!((b | y) | (c | y))"),
        ("exists v in [a, b]: (v -> c)", "(a -> c) | (b -> c)"),
        ("(forall v in []: a)", "true"),
        ("exists v in []: a", "false"),
        ('any("x_*", a, [b, c], tasks)', "x_0 | x_1 | x_2 | a | b | c | y | z"),
        ("all(group(xs))", "x_0 & x_1 & x_2"),
        ("all(concepts)", "a & b & c & x_0 & x_1 & x_2"),
        ('all(concepts("*_*"), tasks("*"))', "x_0 & x_1 & x_2 & y & z"),
        ('forall v in ["*_1", a,]: v', "x_1 & a"),
        ('forall i in [0, 2]: all("*_{i}")', "all(x_0) & all(x_2)"),
        ('forall v in [x]: {v}_{1 + 1} | "{v}_0"', "all(x_2 | x_0)"),
        (
            "forall t in tasks, r in rules(t): fires(t, r)",
            "fires(y, 1) & fires(y, 2) & fires(z, 4)",
        ),
        ('forall a in [b, c]: a | "a"', "(b | a) & (c | a)"),
        ("forall v in [a, b]: exists v in [v, c]: v", "(a | c) & (b | c)"),
        ("forall i in 0..1: exists j in i + 1..1: x_{j}", "any(x_1) & false"),
        ("forall i in 0..1: any([x_{i}, a, b])", "(x_0 | a | b) & (x_1 | a | b)"),
        ("forall i in 0..0: x_{i}", "all(x_0)"),
        ("forall u in [a], v in [b], w in [v, c]: u | w", "(a | b) & (a | c)"),
        ("forall k in 1..2: exactly(k - 1, a, x_{k})", "exactly(0, a, x_1) & exactly(1, a, x_2)"),
        ("forall i in 0..1: any(a, !x_{i}, [x_{i + 1}])", "(a | !x_0 | x_1) & (a | !x_1 | x_2)"),
    ],
)
def test_meaning(text, meaning):
    theory = Theory(PLAIN)
    assert theory.formula(text) is theory.formula(meaning)


@pytest.mark.parametrize(
    "condition",
    [
        "i == j", "i != j", "i < j", "i <= j", "i > j", "i >= j", "i<-1", "-2 < i <= j",
        "i - j - 1 == 0", "i + j * 2 == 1", "(i + j) * 2 == 2", "-i // 2 == j", "i % -2 == j",
        "i * j // 2 % 3 == +1", "j != 0 and i // j == 1", "j == 0 or i % j == 0",
        "not i == j and i > 0 or j > 2", "not (i < 0 or j < 0)", "j > 0", "1 < 2",
    ],
)  # fmt: skip
def test_conditions_mean_what_they_do_in_python(condition):
    text = f"forall i in -3..3, j in -3..3 where {condition}: a"
    (statement,) = parse_properties(text, PLAIN).checks
    pairs = [(i, j) for i in range(-3, 4) for j in range(-3, 4)]
    as_python = compile(condition, "<condition>", "eval")
    assert statement.instances.values == [(i, j) for i, j in pairs if eval(as_python)]


def test_only_leading_foralls_make_instances():
    assert result("forall v in [a, b]: forall w in [a, b] where v != w: v | !v").instances == 2
    assert result("(forall v in [a, b]: v | !v)").instances == 1
    assert result("let p = forall v in [a, b]: v | !v\np").instances == 1
    assert result("forall v in [a, b]: exists w in [a, b]: v | !w").instances == 2


def test_a_word_may_be_in_the_set_for_only_some_bindings():
    found = result('forall i in 0..1, v in "*_{i}" where v != x_0: v')
    assert found.bindings == {"i": 1, "v": "x_1"}


def test_layout():
    text = (
        "version 1\n"
        "a &  # more to come\n\nb\n"
        "property p:\n    forall i in 0..1,\n      j in 0..1\n    where i <\n j:\n        x_{j}\n"
        "cover (a\n| b\n)\n"
        "  !a\n"
        "-> b\n"
        "let q =\n  c\n"
        'PROPERTY "REQ-1.2 #": q\n'
        "cover 12: a\n"
        "property: b\n"
    )
    assert statements(text) == [
        ("property", "line 2", 2, ["a & b"]),
        ("property", "p", 5, ["x_1"]),
        ("cover", "line 11", 11, ["a | b"]),
        ("property", "line 14", 14, ["!a -> b"]),
        ("property", "REQ-1.2 #", 18, ["c"]),
        ("cover", "12", 19, ["a"]),
        ("property", "line 20", 20, ["b"]),
    ]


CLEAN = "# note\nproperty p:\n    a ->\n    y\n## About q.\ncover q: z\n"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN, CLEAN.strip(), CLEAN.replace("    ", "\t"), CLEAN.replace(" ", "\xa0"),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", " \n", "\u2028")),
    ],
)  # fmt: skip
def test_files_as_people_save_them(write, saved):
    checks = load_properties(write("saved.prop", saved), PLAIN).checks
    assert [(s.name, s.line, str(s.formula)) for s in checks] == [
        ("p", 2, "all(a -> y)"),
        ("q", 6, "all(z)"),
    ]


def test_the_words_for_two_inputs_are_still_names():
    book = parse_rulebook("independent <- increasing")
    assert result("independent -> increasing", book).verdict == "holds"


def test_descriptions():
    text = "## One,\n# not this\n  ## two.\n\na ## nor this\nb\n####\n## Three.\nc"
    assert [r.description for r in check(PLAIN, text=text).results] == ["One, two.", "", "Three."]
    assert [r.description for r in check(PLAIN, text="a\n## Next.\nb").results] == ["", "Next."]


def test_names_in_any_script_and_either_normal_form():
    book = parse_rulebook('नाम <- größe & 年齢 & "a\\*" & "\\{%s\\}" & "e[0]"')
    text = 'नाम -> gro\u0308ße & 年齢 & "a\\*" & "\\{%s\\}" & all("e[*")'
    assert result(text, book).verdict == "holds"


def test_an_inserted_star_is_not_special():
    book = parse_rulebook('concepts: ["a\\*1", ab1]\ny <- true')
    assert str(Theory(book).formula('forall v in ["a\\*"]: any("{v}*")')) == 'all(any("a\\*1"))'


def test_includes_are_relative_read_once_and_listed(write):
    write("lib/base.prop", 'assume has_a: a\ninclude "../main.prop"\nlet p = a | b\ncover b')
    write("lib/more.prop", 'include "base.prop"')
    main = write("main.prop", 'include "lib/more.prop"\ninclude "lib/../lib/base.prop"\np')
    report = check(PLAIN, main)
    assert [(r.file[-9:], r.line, r.verdict) for r in report.results] == [
        ("base.prop", 4, "holds"),
        ("main.prop", 3, "holds"),
    ]
    assert [(f.path[-9:], len(f.assumptions)) for f in report.files] == [
        ("main.prop", 1),
        ("more.prop", 0),
        ("base.prop", 1),
    ]


def test_an_error_in_an_included_file_names_that_file(write):
    inner = write("inner.prop", "\n  typo")
    with pytest.raises(PropertyError) as caught:
        check(PLAIN, write("outer.prop", 'include "inner.prop"'))
    assert (caught.value.file, caught.value.line) == (str(inner), 2)


def test_includes_may_be_many_but_not_too_deep(write):
    for i in range(202):
        path = write(f"{i}.prop", f'include "{i - 1}.prop"' if i else "a | !a")
    assert check(PLAIN, path.with_name("200.prop")).ok
    assert check(PLAIN, write("wide.prop", "".join(f'include "{i}.prop"\n' for i in range(202)))).ok
    with pytest.raises(PropertyError, match="limit of 200"):
        check(PLAIN, path)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "text",
    [
        "(a <-> a -> a | b ^ c & " * 200 + "a" + ")" * 200,
        "at_least(1, b, " * 200 + "a" + ")" * 200,
        "forall v in [a]: " + "exists v in [v]: " * 198 + "v",
        "let p0 = a\n" + "".join(f"let p{i + 1} = !p{i} & b\n" for i in range(3000)) + "p3000",
    ],
    ids=range(4),
)
def test_nesting_up_to_the_limit(text, engine):
    assert result(text, engine=engine).verdict == "violated"


@pytest.mark.parametrize(
    ("sign", "verdict"), [("&", "violated"), ("|", "holds"), ("->", "holds"), ("^", "violated")]
)
@pytest.mark.parametrize("terms", [5_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_a_flat_chain_is_not_nesting(sign, verdict, terms):
    assert result(f" {sign} ".join(["a", "!a"] * (terms // 2))).verdict == verdict
