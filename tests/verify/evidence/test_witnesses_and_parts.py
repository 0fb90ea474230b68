"""The replay of a certificate's witnesses, and where a large statement is split."""

import json

import pytest

from cmr_verify import InputError, certify, validate
from cmr_verify.checking.questions import questions
from cmr_verify.evidence import parts
from cmr_verify.language.properties import parse_properties
from cmr_verify.language.rules import parse_rulebook

BOOK = parse_rulebook("""
    concepts: [a, b, "n>=1"]
    group n: ordered ["n>=1"]
    y <- a
""")


@pytest.fixture
def validated(tmp_path):
    """Certifies a text, changes the manifest, and validates it."""

    def validated(text, change=lambda manifest: None):
        folder = tmp_path / "certificate"
        assert certify(folder, BOOK, text=text, strict=False)
        manifest = json.loads((folder / "certificate.json").read_text())
        change(manifest)
        (folder / "certificate.json").write_text(json.dumps(manifest))
        return [each.fault for each in validate(folder, BOOK, text=text).statements]

    return validated


def witness(manifest, statement=0):
    return manifest["statements"][statement]["witnesses"][0][0]


@pytest.mark.parametrize(
    ("concepts", "fault"),
    [
        (["a", "b"], None),
        (["b"], "a witness does not replay"),  # It misses the premise,
        (["a"], "a witness does not replay"),  # or the assumption.
        (["a", "b", "other"], "its witnesses are damaged"),
    ],
)
def test_the_witness_of_a_premise_is_replayed(validated, concepts, fault):
    assert validated("assume b\ny -> a", lambda m: witness(m).update(concepts=concepts)) == [fault]


def test_a_shared_witness_is_held_to_the_theory_of_each_statement(validated):
    def share(manifest):
        manifest |= {"version": 3, "parts": {}, "excerpts": {}}
        manifest["decisions"] = [{"concepts": ["a", "n>=1", "n>=5"], "selected": {"y": 1}}]
        for statement in range(2):
            witness(manifest, statement)["decision"] = 0

    assert validated("y & n >= 5 -> a\ny -> a", share) == [None, "its witnesses are damaged"]


def test_no_witness_makes_a_statement_about_nothing_count(validated):
    found = validated("true", lambda manifest: witness(manifest).update(instance=0))
    assert found == ["it is vacuous, which fails without strict=False"]


@pytest.mark.parametrize("version", [0, True, 1.0, "1"])
def test_a_version_is_a_positive_integer(validated, version):
    with pytest.raises(InputError, match="is no positive integer"):
        validated("y -> a", lambda manifest: manifest.update(version=version))


def sizes(monkeypatch, instances, tasks=1, literals=1, group=0, premise="t"):
    """Of the parts of a statement that has so many instances for each task."""
    monkeypatch.setattr(parts, "SMALLEST_PART", 4)
    concepts = [f"c{i}" for i in range(max(instances, literals, group))]
    lines = [f"concepts: [{', '.join(concepts)}]"]
    lines += [f"group g: at_most_one [{', '.join(concepts[:group])}]"] * bool(group)
    lines += [f"y{i} <- {' & '.join(concepts[:literals])}" for i in range(tasks)]
    book = parse_rulebook("\n".join(lines))
    text = f"forall t in tasks, i in 0..{instances - 1}: {premise} -> c{{i}}"
    (question,) = questions(parse_properties(text, book).checks[0], [], book)
    found = parts.split(question)
    assert sorted(member for part in found for member in part) == list(range(instances * tasks))
    return list(map(len, found))


def test_a_statement_is_split_once_it_fills_two_parts(monkeypatch):
    assert sizes(monkeypatch, 7) == [7]
    assert sizes(monkeypatch, 8) == [4, 4]


def test_parts_grow_with_what_each_must_encode_again(monkeypatch):
    assert sizes(monkeypatch, 20, literals=92) == [6, 6, 6, 2]
    assert sizes(monkeypatch, 20, group=10) == [8, 8, 4]


def test_a_part_ends_early_where_a_task_is_done_with(monkeypatch):
    assert sizes(monkeypatch, 5, tasks=3, literals=200) == [5, 5, 5]
    assert sizes(monkeypatch, 20, tasks=2, literals=92) == [6, 6, 6, 6, 6, 6, 4]


def test_a_part_goes_on_while_later_instances_need_its_task(monkeypatch):
    assert sizes(monkeypatch, 10, tasks=2, literals=92, premise="t & y0") == [6, 12, 2]
