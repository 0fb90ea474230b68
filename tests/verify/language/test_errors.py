"""An error is a fact, a place and a hint. In each case, @ marks the place."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_verify import PropertyError, check
from cmr_verify.language import expansion
from cmr_verify.language.properties import parse_properties
from cmr_verify.language.rules import parse_rulebook
from tests.verify.helpers import LOANS, PLAIN

KEYWORDS = parse_rulebook('concepts: ["false", "tasks", "cover", "all", "or", s1, a]\ns2 <- a')


def assert_error(marked, fact, hint, rulebook=PLAIN):
    before = marked[: marked.index("@")].split("\n")
    text = marked.replace("@", "", 1)
    with pytest.raises(PropertyError) as caught:
        check(rulebook, text=text)
    error = caught.value
    assert fact in error.message
    assert error.hint and hint in error.hint
    assert (error.line, error.column) == (len(before), len(before[-1]) + 1)
    assert str(error).startswith(f"<text>:{error.line}:{error.column}: ")
    shown, mark = error.excerpt.split("\n")
    assert shown[len(mark) - 1 :] == text.split("\n")[error.line - 1][error.column - 1 :][:100]


@pytest.mark.parametrize(
    "case",
    [
        ("a &@", "expected a formula", "begins with"),
        ("a @b", "expected an operator", "join formulas"),
        ("name@: a", "expected an operator", "property NAME:"),
        ("property REQ@-1: a", "expected an operator", "quotes"),
        ("(a & b\n@property p: a", "expected ')'", "on line 1 is still open"),
        ("a@)", "expected an operator", ""),
        ("a @$ b", "unexpected character '$'", "double quotes"),
        ('@"a', "unexpected character", "close the quotes"),
        ("@\u201ca\u201d", "unexpected character", "straight"),
        ("a @\u2013> b", "unexpected character", "hyphen"),
        ('"a@}"', "no partner", "\\}"),
        ("x_{@}", "expected a number or a name", ""),
        ("x_{0@#}", "unexpected character '#'", "comment"),
        ("x_{0 @1}", "expected the end", "braces hold"),
        ("y @<- a", "cannot stand in a formula", "y -> a"),
        ("a <-> b @<-> c", "needs brackets", "all equal"),
        ("@exists v in [a]: v -> b", "needs brackets", "(A -> B)"),
        ("a -> @yy", "unknown name yy", 'did you mean "y"'),
        ("a\n\n@A", "unknown name A", 'did you mean "a"'),
        ("any(@xs)", "unknown name xs", "group(xs)"),
        ('property "line 2": a\n@b', "is repeated", "<text>:1"),
        ("@assume a", "nothing to check", "checked apart"),
        ("property p given a @b", "expected ':'", "given FORMULA"),
        ("property given a @b", "expected ':'", "given FORMULA"),
        ("any(group(@1))", "unknown group", "the groups are xs"),
        ("let p = exists v in [a, b] where v == @c: v\np", "not in the set", ""),
        ("forall v in [a]: v | v @b", "expected an operator", "join formulas"),
        ("a & b & c @d e: a", "expected an operator", "property NAME:"),
        ("a @b c d: a", "expected an operator", "join formulas"),
        ("@3", "expected a formula", '"3"'),
        ("@tasks", "expected a formula", "any("),
        ('@"x_*"', "a pattern is a set", "any("),
        ("@selected(y, 3)", "has no rule 3", "1, 2"),
        ("@fires(z, 1)", "has no rule 1", "are 4"),
        ("@fires(a, 1)", "unknown task a", "y, z"),
        ("fires(y@)", "expected ','", "fires(TASK, ID)"),
        ("any(rules(@q))", "unknown task q", "y, z"),
        ("any(group(@x))", "unknown group x", '"xs"'),
        ('any(@"q*")', "matches nothing", ""),
        ('any(tasks(@"x_*"))', "matches nothing among tasks", ""),
        ('any(concepts(@"y*"))', "matches nothing among concepts", ""),
        ('any(@"x?*")', "matches nothing", ""),
        ("any(concepts(@a))", "expected a quoted pattern", "concepts("),
        ('any(@"*")', "both concepts (a) and tasks (y)", 'concepts("*")'),
        ("any(@[a, 1])", "integer 1 cannot be counted", "names"),
        ("at_most(@a, b)", "unknown variable a", "bind it"),
        ('at_most(@"1", b)', "an integer is needed", ""),
        ("forall i in @2..1: a", "runs backward", "1..2"),
        ("forall i in @a: i", "expected a set", "0..9"),
        ("forall @in in [a]: a", "expected a variable", "forall x in"),
        ("@forall i in []: a", "no instance", "empty"),
        ("assume @forall i in 0..1 where i > 1: a\nb", "no instance", "where"),
        ("(forall i in []: @typo)", "unknown name", ""),
        ("forall i in 0..1, @i in 0..1: a", "bound twice", "own name"),
        ("forall i in 0..1: @i", "0 is an integer", '"{i}"'),
        ("forall i in 0..3: @x_{i}", "unknown name x_3", "x_"),
        ("forall i in 0..1: x_{@j}", "unknown variable j", ""),
        ("(forall v in [a]: v) & @v", "unknown name v", ""),
        ("forall v in [a]: x_{@v + 1}", 'v holds the name "a"', "range"),
        ("forall i in 0..1 where i @!= a: a", "name is compared with an integer", "spelling"),
        ("forall v in [a, b] where v @< b: a", "no order", "=="),
        ("forall v in [a, b] where v != @c: v", '"c" is not in the set of v', "a, b"),
        ("forall v in [a, b] where @c != v: v", '"c" is not in the set of v', ""),
        ("forall v in [a] where v == a or (v) == (@c): v", "not in the set", ""),
        ("a | exists v in [a, b] where v == @c: v", "not in the set", ""),
        ("forall v in [x_0], i in [1] where v != @x_{i}: v", '"x_1" is not in the set', ""),
        ("forall v in [a, b] where @w != b: v", "two plain words", "variable"),
        ("forall v in [a] where @b: v", "expected a comparison", "in the formula"),
        ("forall i in [0] where @i + 1: a", "expected a comparison", ""),
        ("forall i in [0] where i @← 1: a", "no comparison", "<"),
        ("forall i in 0..1 where i @= 1: a", "expected ':'", ""),
        ("forall i in 0..1: x_{1 @// i}", "division by zero", "where"),
        ("forall i in 0..1: x_{1 @% i}", "division by zero", "where"),
        ("property p: a\ncover @p: b", "name p is repeated", "<text>:1"),
        ('property @"": a', "cannot be a name", "not empty"),
        ("let @a = b\na", "a is taken", "new name"),
        ("let @y = b\na", "y is taken", "new name"),
        ("let p = b\nlet @p = c\na", "p is taken", "new name"),
        ("let @all = b\na", "expected a new name", "let NAME"),
        ("@p\nlet p = a", "unknown name p", ""),
        ("let p = @p\na", "unknown name p", ""),
        ("property p@:\n    # a\nb -> b", "nothing indented", "line 3"),
        ("let p @=\na", "nothing indented", "indent it"),
        ("  property p@:\n  a", "nothing indented", "indent it"),
        ("\tproperty p@:\n        a", "nothing indented", "indent it"),
        ("a\n  property p@:\n a", "nothing indented", "indent it"),
        ("property p:@\n    # a", "expected a formula", ""),
        ("@", "nothing to check", "add a property"),
        ("@# a\nassume a\nlet p = a", "nothing to check", "add a property"),
        ('include @"absent.prop"', "cannot read absent.prop", "relative"),
        ("include @absent", "expected 'string'", 'include "'),
        ('property @" ": a', "cannot be a name", "not empty"),
        ('property @"p*": a', "cannot be a name", "not empty"),
        ("version 1 @+ 1\na", "expected an operator", ""),
        ("version @2\na", "unknown version 2", "upgrade"),
    ],
    ids=lambda case: case[0],
)
def test_error(case):
    assert_error(*case)


@pytest.mark.parametrize(
    "marked",
    ["a -> @false", "any(@tasks)", "@cover -> a", "a & @cover", "@all | a", "a & @or",
     "forall v in [@false]: v"],
)  # fmt: skip
def test_a_keyword_that_is_also_a_name_asks_for_quotes(marked):
    assert_error(marked, "both a keyword and a name", "in quotes", KEYWORDS)


def test_keywords_stay_usable_beside_such_names():
    text = 'cover all("false", "cover") or FALSE\ncover any(TASKS)'
    assert check(KEYWORDS, text=text).ok


def test_an_unknown_threshold_lists_the_cuts():
    for name in ("age>=30", "age<25", "age >= 25"):
        assert_error(f'@"{name}"', "unknown name", '"age>=25", "age>=45", "age>=65"', LOANS)
    assert_error("age@=25", "expected an operator", "double quotes", LOANS)


LONG = "9" * 1000
DOUBLING = "let p0 = a & a\n" + "".join(f"let p{i + 1} = p{i} & p{i}\n" for i in range(21))


@pytest.mark.parametrize(
    ("marked", "fact"),
    [
        ("(" * 200 + "@(a" + ")" * 201, "limit of 200"),
        ("!" * 200 + "@!a", "limit of 200"),
        ("!a & " * 9 + "!" * 200 + "@!a", "limit of 200"),
        ("any(" * 200 + "any@(a" + ")" * 201, "limit of 200"),
        ("x_{" + "-" * 200 + "@-0}", "limit of 200"),
        ("@forall i in 0..10000000: a", "more bindings"),
        (f"@forall i in 0..{LONG}: a", "more bindings"),
        ("@forall i in 0..999, j in 0..999, k in 0..10 where i < 0: a", "more bindings"),
        ("@forall i in 0..9999, j in 0..i: a", "more bindings"),
        ("@forall i in 0..9999: forall j in 0..9999: a", "more bindings"),
        ("@forall i in 0..9999: exists j in 0..9999 where i == j: a", "more bindings"),
        (
            "@exists i in 0..999: exists j in 0..999: exists k in 0..999: x_{i * j * k * 0}",
            "bindings",
        ),
        ("@forall i in 0..99999: " + " & ".join("a" * 100), "more expanded terms"),
        (DOUBLING + "let q = @p21 & p21", "more expanded terms"),
        (DOUBLING + "@forall i in 0..1: p21", "more expanded terms"),
        (f"x_{{@{LONG}9}}", "smaller number"),
        (f"x_{{{LONG} @+ 1}}", "too large"),
    ],
    ids=range(17),
)
def test_limits(marked, fact):
    assert_error(marked, fact, "")


@pytest.mark.parametrize(
    ("text", "count", "what"),
    [
        ("forall i in 1..6, j in 1..7 where i + j == 2: a", 42, "bindings"),
        ("forall i in 1..6, j in 1..i where i + j == 2: a", 21, "bindings"),
        ("forall i in 1..6: forall j in 1..7 where i + j == 2: a", 6 + 42, "bindings"),
        ("forall i in 1..6: exists j in 1..7 where i == j: a", 6 + 42, "bindings"),
        ("exists i in 1..6: exists j in 1..7 where i == j: a", 6 + 42, "bindings"),
        (
            "(exists i in 1..9 where i<2: a) | forall i in 1..2: exists j in 1..9 where i==j: a",
            9 + 2 + 18,
            "bindings",
        ),
        ("forall i in 1..6: a & b & c", 6 * 4, "expanded terms"),
        ("forall i in 1..6: forall j in 1..2: a & b & c", 12 * 4, "expanded terms"),
        ("forall i in 1..6: a & any(a, b, c)", 6 * 6, "expanded terms"),
        ("forall i in 1..9 where i<3: forall j in 1..i: a&b&c&a&b", 3 * 6, "expanded terms"),
    ],
)  # fmt: skip
def test_a_limit_admits_exactly_its_count(monkeypatch, text, count, what):
    monkeypatch.setattr(expansion, "MOST", count)
    assert parse_properties(text, PLAIN).checks
    monkeypatch.setattr(expansion, "MOST", count - 1)
    with pytest.raises(PropertyError, match=f"more {what}"):
        parse_properties(text, PLAIN)


def test_includes_count_depth_not_number(write):
    names = [write(f"{i}.prop", f"property p{i}: a").name for i in range(201)]
    path = write("all.prop", "\n".join(f'include "{name}"' for name in names))
    assert len(check(PLAIN, path).results) == 201
    for i in range(1, 201):
        write(f"{i}.prop", f'include "{i + 1}.prop"')
    with pytest.raises(PropertyError, match=r"200\.prop:1:9: includes nested deeper"):
        check(PLAIN, path)


def test_a_property_file_past_its_limit_is_refused(write, cli):
    path = write("big.prop", "#" * (16 * 2**20) + "a")
    ran = cli("check", write("book.json", PLAIN.dumps()), path)
    assert (ran.status, ran.out) == (2, "")
    assert "limit of 16 MB" in ran.err


WORDS = (
    'a y i x_{i} "x_*" "{i}" 0 1 .. [ ] ( ) , : = == < + - // ! & | -> <-> <- ^ { } " \\ forall '
    "exists in where property cover assume let selected at_most any tasks group rules true"
)


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*WORDS.split(), "\n", "\n  ", "forall i in 0..1"]), max_size=12))
def test_any_text_is_read_or_refused_with_a_place(words):
    try:
        assert parse_properties(" ".join(words), PLAIN).checks
    except PropertyError as error:
        assert error.line >= 1 and error.hint
