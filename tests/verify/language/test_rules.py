from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmr_verify import InputError, Rule, Selector
from cmr_verify.language.rule_parser import parse_rule
from cmr_verify.language.rules import format_rulebook, parse_rulebook
from tests.verify.strategies import guarded_rulebooks, odd_names, rulebooks

NAMES = odd_names | st.sampled_from(["veto", "priority", "classes", "missing"])


def test_typed_guards_get_the_never_rules_that_they_need():
    book = parse_rulebook("""
        classes light: [go, stop]
        VETO go <- pedestrian
        go <- green
        stop <- true (priority -1)
        horn <- stop & pedestrian (Priority 2)
        veto [7] lamp <- !horn
    """)
    assert set(book.concepts) == {"green", "pedestrian"} and book.classes[0].tasks == ("go", "stop")
    assert [task.rules[-1] for task in book.tasks] == [
        Rule(2, never=True, priority=-1),
        Rule(2, never=True, priority=-1),
        Rule(2, never=True),
        Rule(1, never=True),
    ]
    assert book.task("lamp").vetoes == (Rule(7, [], ["horn"]),)
    assert format_rulebook(book).startswith("version 2\n")


def test_version_1_text_may_use_the_new_words_as_names():
    book = parse_rulebook("version 1\nveto <- priority & !missing\nclasses <- priority")
    assert book.task("veto").rules == (Rule(1, ["priority"], ["missing"]),)
    assert book.version == 1 and format_rulebook(book).startswith("version 1\n")


def test_one_rule():
    def read(text):
        typed = parse_rule(text)
        return typed.task, typed.rule

    assert read("apple <- red & !square") == ("apple", Rule(1, ["red"], ["square"]))
    assert read('[4] "a b" ← not "0"') == ("a b", Rule(4, [], ["0"]))
    assert read("y <- true") == ("y", Rule(1))
    assert read("y <- false") == ("y", Rule(1, never=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y <- a | b", "its own rule"),
        ("y <- a & !a", "positive and negative"),
        ("y -> a", "expected a rule"),
        ("y <-", "expected a name"),
        ('y <- "a{1}"', "expected one name"),
        ("[x] y <- a", "expected a rule id"),
        ("[1] y <- a\n[1] y <- b", "rule id 1 is used 2 times"),
        ("concepts: [a]\ny <- b", "undeclared concept 'b'"),
        ("concepts: [a]\nconcepts: [b]", "repeated"),
        ("group g: few [a]\ny <- a", "unknown kind"),
        ("version 4", "unknown version"),
        ("version 1\ny <- a (priority 1)\ny <- false", "write version 2"),
        ("version 1\ngroup g: ordered [a] missing b\ny <- a", "write version 2"),
        ("version 2\nveto y <- a\ny <- b", 'no "never" rule'),
        ("y <- a priority 1", r"may end with \(priority 1\)"),
        ("y <- a (priority high)", "expected a priority"),
        ("y <- a (b)", "expected 'priority'"),
        ("veto y <- a (priority 1)", "a veto has no"),
        ("veto y <- y", "circle"),
        ("y <- z\nz <- a", "only a veto, or a rule of priority above 0"),
        ("classes k: [y, z]\ny <- a", "undeclared task 'z'"),
        ("y <- a #: oops", "metadata cannot be read"),
    ],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=message):
        parse_rulebook(text)


@given(
    rulebooks(NAMES) | guarded_rulebooks(NAMES),
    st.dictionaries(st.text(max_size=3), st.text(max_size=3), max_size=2),
)
def test_the_full_text_is_lossless(book, metadata):
    def marked(rules):
        return [replace(rule, metadata=metadata) for rule in rules]

    tasks = [replace(t, rules=marked(t.rules), vetoes=marked(t.vetoes)) for t in book.tasks]
    selector = [None, Selector("embedding"), Selector(book.concepts)][len(book.concepts) % 3]
    book = replace(book, tasks=tasks, metadata=metadata, selector=selector)
    assert parse_rulebook(format_rulebook(book)).dumps() == book.dumps()
