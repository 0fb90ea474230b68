"""The keys of version 2: priorities, vetoes, class sets and a number's `missing`."""

import json
from decimal import Decimal

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings

from cmr_verify import ClassSet, Group, Rule, Rulebook, RulebookError, Selector, Task, selected
from cmr_verify.rulebook.numbers import Cut, column_of, decimal_text, read_threshold
from tests.verify.helpers import CASES, ROOT
from tests.verify.strategies import guarded_rulebooks, odd_names

SCHEMA = json.loads((ROOT / "cmr_verify/schemas/rulebook.schema.json").read_text())
NEVER = {"never": True}
SET = [{"name": "k", "tasks": ["y", "z"]}]


def document(rules=(NEVER,), z=None, version=2, vetoes=None, **more):
    y = {"name": "y", "rules": list(rules)} | ({} if vetoes is None else {"vetoes": vetoes})
    tasks = [y, {"name": "z", "rules": [NEVER]} | (z or {})]
    head = {"format": "cmr-rulebook", "version": version, "concepts": ["a", "b", "m"]}
    return head | {"tasks": tasks} | more


def group(kind="ordered", missing="m", name="g", concepts=("a",)):
    return {"name": name, "kind": kind, "concepts": list(concepts), "missing": missing}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (document([{}], vetoes=[{}]), 'a veto, but no "never" rule'),
        (document([{}], classes=SET), 'a class set, but no "never" rule'),
        (document([{"priority": 1}]), "no rule of priority 0"),
        (document([NEVER | {"priority": -1}], vetoes=[{}]), "no rule of priority 0"),
        (document([NEVER, {"priority": -1}]), "rule 2: a priority below 0 needs a class set"),
        (document([NEVER | {"priority": 1}, {}]), "priority 0 or -1"),
        (document([NEVER | {"priority": -2}], classes=SET), "priority 0 or -1"),
        (document([NEVER, {"priority": 1.0}]), "a priority must be an integer"),
        (document([NEVER, {"priority": True}]), "a priority must be an integer"),
        (document([{"positive": ["z"]}]), "only a veto, or a rule of priority above 0"),
        (document([NEVER, {"negative": ["q"], "priority": 1}]), "undeclared concept 'q'"),
        (document(vetoes=[{"positive": ["q"]}]), "veto 1: undeclared concept 'q'"),
        (document(vetoes=[{"positive": ["z"], "negative": ["z"]}]), "both positive and negative"),
        (document(vetoes=[{"id": 2}, {}]), "veto id 2 is used 2 times"),
        (document(vetoes=[{"id": 0}]), "an id must be a positive integer"),
        (document(vetoes=[NEVER]), r"vetoes\[0\]: unknown key 'never'"),
        (document(vetoes=[{"priority": 1}]), "unknown key 'priority'"),
        (document(vetoes={}), "vetoes must be a list"),
        (document(vetoes=[{"positive": ["y"]}]), 'circle: "y" names "y"'),
        (document(vetoes=[{"positive": ["z"]}], classes=SET), 'circle: class set "k" names'),
        (document(vetoes=[{"negative": ["z"]}], z={"vetoes": [{"positive": ["y"]}]}), "circle"),
        (document(classes=[{"name": "k", "tasks": ["y"]}]), "at least two tasks"),
        (document(classes=[{"name": "k", "tasks": ["y", "y"]}]), "the task 'y' is used 2 times"),
        (document(classes=[{"name": "k", "tasks": ["y", "a"]}]), "undeclared task 'a'"),
        (document(classes=SET * 2), "the name 'k' is used 2 times"),
        (document(groups=[group("at_most_one")]), "only an ordered group"),
        (document(groups=[group(missing="a")]), "already in group"),
        (document(groups=[group(), group(name="h", concepts="b")]), '"m" is already in group'),
        (document(groups=[group(missing="y")]), "undeclared concept 'y'"),
        (document(groups=[group(missing=None)]), "missing must be a string"),
    ],
)
def test_errors(bad, message):
    with pytest.raises(RulebookError, match=message):
        Rulebook.loads(json.dumps(bad))


@pytest.mark.parametrize(
    "keys",
    [{"rules": [{"priority": 0}]}, {"vetoes": []}, {"classes": []}, {"groups": [group()]}],
    ids=str,
)
def test_a_new_key_needs_version_2(keys):
    jsonschema.validate(document(**keys), SCHEMA)
    assert Rulebook.loads(json.dumps(document(**keys))).version == 1 + ("groups" in keys)
    with pytest.raises(RulebookError, match='write "version": 2'):
        Rulebook.loads(json.dumps(document(version=1, **keys)))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document(version=1, **keys), SCHEMA)


@pytest.mark.parametrize("veto", [Rule(1, never=True), Rule(1, priority=1)])
def test_a_veto_built_in_python_is_a_plain_conjunction(veto):
    with pytest.raises(RulebookError, match="a veto has no"):
        Rulebook(["a"], [Task("y", [Rule(1, never=True)], [veto])])


@settings(max_examples=40)
@given(guarded_rulebooks(odd_names))
def test_what_is_written_reads_back_and_fits_the_schema(book):
    text = book.dumps()
    assert Rulebook.loads(text) == book
    jsonschema.Draft202012Validator(SCHEMA).validate(json.loads(text))
    assert book.without_groups().tasks == book.tasks
    assert book.without_groups().classes == book.classes


def test_a_task_needs_its_class_set_and_what_its_guards_name():
    road = Rulebook.load(CASES / "road/rulebook.json")
    assert road.needed(["horn"]) == {"horn", "go", "stop", "swerve"}
    assert [len(unit) for unit in road.units_of(road.needed(["horn"]))] == [3, 1]


def test_new_names_are_compared_in_nfc():
    assert ClassSet("e\u0301", ["e\u0301", "y"]) == ClassSet("\xe9", ("\xe9", "y"))
    assert Group("g", "ordered", ["a"], "e\u0301").missing == "\xe9"


def test_numpy_values_are_taken_as_they_read():
    rule = Rule(np.int64(2), never=np.True_, priority=np.int8(-1))
    assert Rulebook(["a"], [Task("y", [Rule(1), rule])]).dumps().count('"priority": -1') == 1
    assert Selector(np.array(["a", "b"])).inputs == ("a", "b")
    assert selected("y", np.int64(2)) is selected("y", 2)


@pytest.mark.parametrize(
    ("concepts", "kind", "is_number"),
    [
        (["x>=-1e-05", "x>=5", "x>5", "x>=1e+06"], "ordered", True),
        (["x>5", "x>=5"], "ordered", False),
        (["x>=5", "x>=5.0"], "ordered", False),
        (["x>=5", "w>=6"], "ordered", False),
        (["x>=5", "x>=high"], "ordered", False),
        (["x>=5"], "at_most_one", False),
    ],
)
def test_what_is_a_number(concepts, kind, is_number):
    book = Rulebook(concepts, [Task("y", [Rule(1)])], [Group("x", kind, concepts)])
    assert list(book.numbers) == ["x"] * is_number


def test_names_and_constants():
    assert read_threshold("a>b>=2.50") == ("a>b", Cut(Decimal("2.5")))
    assert [column_of(n) for n in ("age>5", "age=missing", "job=a=b", "red")] == [
        *("age", "age", "job", None)
    ]
    long = "0." + "1" * 40
    spelt = {"-0.0": "0", "100": "100", "1e6": "1000000", "2.50e30": "2.5e+30", long: long}
    assert {text: decimal_text(Decimal(text)) for text in spelt} == spelt
