import hashlib
import json
from dataclasses import replace

import pytest
from hypothesis import given

from cmr_verify import InputError, Rule, Rulebook, RulebookError, Selector, Task
from tests.verify.helpers import FRUIT, FRUIT_JSON, LOANS
from tests.verify.strategies import odd_names, rulebooks


def text(rule=None, **changes):
    tasks = [{"name": "y", "rules": [{} if rule is None else rule]}]
    top = {"format": "cmr-rulebook", "version": 1, "concepts": ["a", "b"], "tasks": tasks}
    return json.dumps(top | changes)


def group(*concepts, name="g", kind="ordered"):
    return {"name": name, "kind": kind, "concepts": concepts}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("", "line 1, column 1: not valid JSON"),
        ('{\n"a": 1,}', "line 2"),
        ("[]", "not a rulebook"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        (text(format="other"), "not a rulebook"),
        (text(version=4, novelty=1), "version 4 is newer"),
        (text(version=0), "positive integer"),
        (text(version=True), "positive integer"),
        (text(group=[]), "unknown key 'group'\nhint: did you mean \"groups\""),
        (text({"postive": ["a"]}), "tasks[0] ('y').rules[0]: unknown key 'postive'"),
        (
            text({"negative": ["a"]}).replace('"neg', '"negative": [], "neg'),
            "'negative' is repeated",
        ),
        (text({"positive": "a"}), "rules[0].positive must be a list, not a string"),
        (text({"negative": None}), "negative must be a list, not null"),
        (text({"positive": ["a", 1]}), "positive[1] must be a string"),
        (text({"positive": ["A"]}), "task \"y\", rule 1: undeclared concept 'A'\nhint: did you"),
        (text({"negative": ["y"]}), "undeclared concept 'y'"),
        (text({"positive": ["a"], "negative": ["a"]}), '"a" is both positive and negative'),
        (text({"never": True, "positive": ["a"]}), "has no literals"),
        (text({"never": True, "negative": ["a"]}), "has no literals"),
        (text({"never": "false"}), "true or false"),
        (text({"id": 0}), "positive integer"),
        (text({"id": True}), "positive integer"),
        (text({"id": 1.0}), "positive integer"),
        (text({"metadata": []}), "metadata must be an object"),
        (text(tasks=[{"name": "y", "rules": [{"id": 2}, {}]}]), "rule id 2 is used 2 times"),
        (text(tasks=[{"name": "y", "rules": []}]), 'task "y" has no rules'),
        (text(tasks=[{"name": "y"}]), "tasks[0]: the key 'rules' is missing"),
        (text(tasks=[]), "at least one task"),
        (text(concepts=["y"]), "name 'y' is used 2 times"),
        (text(concepts=["\u00e9", "e\u0301"]), "is used 2 times"),
        (text(concepts=[""]), "is empty"),
        (text(concepts=["a\x1b[0m"]), "control character"),
        (text(concepts=["\ud800"]), "control character"),
        (text(groups=[group("a", kind="one")]), "group \"g\": unknown kind 'one'"),
        (text(groups=[group()]), "at least one concept"),
        (text(groups=[group("q")]), "undeclared concept 'q'"),
        (text(groups=[group("a", "a")]), "already in group"),
        (text(groups=[group("a"), group("a", name="h")]), 'group "h": "a" is already in group "g"'),
        (text(groups=[group("a"), group("b")]), "name 'g' is used 2 times"),
        (text(selector={"inputs": "pixels"}), '"embedding" or a list'),
        (text(selector={"inputs": ["q"]}), "selector: undeclared concept 'q'"),
        (text(selector={"inputs": ["a", "a"]}), "selector: the concept 'a' is used 2 times"),
    ],
)
def test_errors_name_the_place(document, message):
    with pytest.raises(RulebookError) as caught:
        Rulebook.loads(document)
    assert message in str(caught.value)


def test_ids_default_to_positions():
    book = Rulebook.loads(text(tasks=[{"name": "y", "rules": [{}, {"id": 7}, {"never": True}]}]))
    assert book.task("y").rules == (Rule(1), Rule(7), Rule(3, never=True))


def test_metadata_is_free_and_kept():
    document = text(
        {"metadata": {"uses": 3}}, metadata={"k": [1]}, selector={"inputs": "embedding"}
    )
    book = Rulebook.loads(Rulebook.loads(document.replace('"k"', '"k": 0, "k"')).dumps())
    assert (book.metadata, book.task("y").rules[0].metadata) == ({"k": [1]}, {"uses": 3})
    assert book.selector == Selector("embedding")


def test_names_are_compared_in_nfc():
    book = Rulebook.loads(text({"positive": ["\u00e9", "e\u0301"]}, concepts=["e\u0301"]))
    assert book.concepts == book.task("y").rules[0].positive == ("\u00e9",)


def test_writing_is_one_rule_to_a_line(tmp_path):
    FRUIT.save(tmp_path / "new/book.json")
    assert (tmp_path / "new/book.json").read_bytes() == FRUIT_JSON.read_bytes()


@given(rulebooks(odd_names))
def test_writing_then_reading_returns_the_rulebook(book):
    assert Rulebook.loads(book.dumps()) == book


def test_the_origin_is_of_the_bytes_read_and_does_not_outlive_an_edit(write):
    data = b"\xef\xbb\xbf" + FRUIT_JSON.read_bytes().replace(b"\n", b"\r\n").strip()
    book = Rulebook.load(write("windows.json", data))
    assert book == FRUIT
    assert book.origin.sha256 == hashlib.sha256(data).hexdigest()
    edited = replace(book, groups=())
    assert edited.origin.path is None
    assert edited.origin.sha256 == hashlib.sha256(edited.dumps().encode()).hexdigest()


def test_unreadable_files(tmp_path, write):
    huge = write("huge.json", "")
    with huge.open("r+b") as file:
        file.truncate(256 * 2**20 + 1)
    for path, message in [
        (tmp_path / "absent.json", "No such file"),
        (tmp_path, "directory"),
        (write("wide.json", text().encode("utf-16")), "not UTF-8"),
        (write("other.json", "{}"), "other.json: not a rulebook"),
        (huge, "limit of 256 MB"),
    ]:
        with pytest.raises(InputError, match=message):
            Rulebook.load(path)


def test_rulebooks_built_in_python_are_validated_too():
    with pytest.raises(RulebookError, match="undeclared"):
        Rulebook(["a"], [Task("y", [Rule(1, ["b"])])])
    with pytest.raises(RulebookError, match="one string"):
        Rule(1, "red")
    with pytest.raises(RulebookError, match="must be a string"):
        Rule(1, [3])
    with pytest.raises(InputError, match='did you mean "apple"'):
        FRUIT.task("aple")


@pytest.mark.parametrize(
    ("book", "true", "admitted"),
    [
        (FRUIT, {"red"}, True),
        (FRUIT, set(), False),
        (FRUIT, {"red", "green"}, False),
        (LOANS, set(), True),
        (LOANS, {"age>=25", "age>=45", "job=paid"}, True),
        (LOANS, {"age>=25", "age>=65"}, False),
        (LOANS, {"job=none", "job=paid"}, False),
    ],
)
def test_groups(book, true, admitted):
    assert book.admits(true) is admitted


def test_firing():
    rule = Rule(1, ["a", "b"], ["c"])
    assert [rule.fires(set(true)) for true in ("ab", "abd", "a", "abc")] == [
        True,
        True,
        False,
        False,
    ]
    assert Rule(1).fires(set())
    assert not Rule(1, never=True).fires(set())


def test_selector_inputs_are_normalised_and_only_imports_have_a_caveat():
    assert Selector(["e\u0301"]).inputs == ("\u00e9",)
    assert FRUIT.caveat is None and replace(FRUIT, metadata={"imported": "cmr"}).caveat
