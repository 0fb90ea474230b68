from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmr_verify import InputError, Rule, Selector, Task
from cmr_verify.language.rules import format_rulebook, parse_rule, parse_rulebook
from tests.verify.helpers import inputs
from tests.verify.strategies import odd_names, rulebooks


def test_one_rule():
    assert parse_rule("apple <- red & !square") == ("apple", Rule(1, ["red"], ["square"]))
    assert parse_rule('[4] "a b" ← not "0"') == ("a b", Rule(4, [], ["0"]))
    assert parse_rule("y <- true") == ("y", Rule(1))
    assert parse_rule("y <- false") == ("y", Rule(1, never=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y <- a | b", "its own rule"),
        ("y <- a & !a", "positive and negative"),
        ("y -> a", "expected a rule"),
        ("y <-", "expected a name"),
        ('y <- "a*"', "expected one name"),
        ("[x] y <- a", "expected a rule id"),
        ("[1] y <- a\n[1] y <- b", "rule id 1 is used 2 times"),
        ("concepts: [a]\ny <- b", "undeclared concept 'b'"),
        ("concepts: [a]\nconcepts: [b]", "repeated"),
        ("group g: few [a]\ny <- a", "unknown kind"),
        ("version 2", "unknown version"),
        ("y <- a #: oops", "metadata cannot be read"),
    ],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=message):
        parse_rulebook(text)


@given(rulebooks(odd_names), st.dictionaries(st.text(max_size=3), st.text(max_size=3), max_size=2))
def test_the_full_text_is_lossless(book, metadata):
    tasks = [Task(t.name, [replace(r, metadata=metadata) for r in t.rules]) for t in book.tasks]
    selector = [None, Selector("embedding"), Selector(book.concepts)][len(book.concepts) % 3]
    book = replace(book, tasks=tasks, metadata=metadata, selector=selector)
    assert parse_rulebook(format_rulebook(book, full=True)).dumps() == book.dumps()


@given(rulebooks())
def test_the_compact_text_means_the_same_under_the_groups(book):
    compact = parse_rulebook(format_rulebook(book))
    for task in book.tasks:
        for rule, short in zip(task.rules, compact.task(task.name).rules, strict=True):
            assert all(rule.fires(true) == short.fires(true) for true in inputs(book))
