import json
import random
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pysat.solvers import Minisat22

from cmr_verify import Group, Rule, Rulebook, Task, certify
from cmr_verify.checking.questions import Question
from cmr_verify.checking.runner import Options, run_check
from cmr_verify.encoding import plain
from cmr_verify.encoding.plain import PlainCnf
from cmr_verify.encoding.plain_guards import GuardedCnf
from cmr_verify.evidence import certifying, parts
from cmr_verify.evidence.certificate import encoding, refutation
from cmr_verify.evidence.validating import validate
from cmr_verify.language.properties import load_properties, parse_properties
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import conforms
from cmr_verify.logic.family import Family
from cmr_verify.rulebook.excerpts import excerpt
from cmr_verify.rulebook.model import Decision
from tests.verify.helpers import CASES, FRUIT, ROOT, decisions, holds
from tests.verify.strategies import formulas, guarded_rulebooks, rulebooks

# A certificate of format version 1. It must validate in every later release: never rewrite it.
STORED = Path(__file__).parent / "version_1"
# The same for version 2, with encoding 2: guards, comparisons, two inputs and a proof in parts.
GUARDED = STORED.with_name("version_2")
# The same for version 3: excerpts, and a shared decision.
CHAIN = STORED.with_name("version_3")


@pytest.fixture
def certified(tmp_path, cli):
    """A new certificate of the stored inputs."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("cert*"))
    folder, inputs = tmp_path / "certificate", [tmp_path / "rulebook.json", tmp_path / "main.prop"]
    assert cli("check", *inputs, "--certificate", folder).status == 0

    def edit(change):
        manifest = json.loads((folder / "certificate.json").read_text())
        change(manifest)
        (folder / "certificate.json").write_text(json.dumps(manifest))

    def run(*flags):
        return cli("validate", folder, *inputs, *flags)

    assert run().status == 0
    return SimpleNamespace(root=tmp_path, folder=folder, inputs=inputs, validate=run, edit=edit)


def change(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_stored_certificate_validates_with_no_solver():
    script = (
        "import sys; sys.modules.update(pysat=None, pysolvers=None, z3=None, torch=None)\n"
        "from cmr_verify.cli import main; main()"
    )
    arguments = ["validate", "certificate", "rulebook.json", "main.prop", "--strict"]
    shown = subprocess.check_output(
        [sys.executable, "-c", script, *arguments], cwd=STORED, text=True
    )
    assert "VALID: 8 statements certified" in shown


@pytest.mark.parametrize("name", ["rulebook.json", "main.prop", "world.prop"])
def test_a_changed_input(certified, name):
    with (certified.root / name).open("a") as file:
        file.write("\n")
    ran = certified.validate()
    assert ran.status == 1 and f"{name} is not the" in ran.out


@pytest.mark.parametrize("flags", [["--no-groups"], ["-e", "red"]])
def test_a_changed_option(certified, flags):
    ran = certified.validate(*flags)
    assert ran.status == 1 and "CHANGED" in ran.out


@pytest.mark.parametrize("forge_clauses", [False, True])
def test_a_changed_rulebook_with_forged_hashes(certified, forge_clauses):
    change(certified.inputs[0], '"green", "round"]', '"green"]')
    book = Rulebook.load(certified.inputs[0])
    certified.edit(lambda manifest: manifest.update(rulebook=book.origin.sha256))
    if forge_clauses:
        file = load_properties(certified.inputs[1], book)
        assumed = [assumption.formula for assumption in file.assumptions]
        cnf = refutation(Question(book, assumed, file.checks[0].instances.formulas))
        (certified.folder / "1-1-1.cnf").write_text(cnf.dimacs())
    ran = certified.validate()
    assert ran.status == 1
    assert "UNCERTIFIED  round_apples" in ran.out
    assert ("1-1-1.drat" if forge_clauses else "1-1-1.cnf") in ran.out


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda text: text[: text.index("\n", len(text) // 2)], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "0\n", "is no proof"),
        (lambda text: "-1 0\n0\n", "is no proof"),
        (lambda text: "one 0\n" + text, "cannot be read"),
        (lambda text: "99999999999 0\n" + text, "uses a variable"),
    ],
)
def test_a_damaged_proof(certified, damage, fault):
    proof = certified.folder / "1-3-1.drat"
    proof.write_text(damage(proof.read_text()))
    ran = certified.validate()
    assert ran.status == 1 and fault in ran.out and ran.out.count("UNCERTIFIED") == 1


def test_a_missing_proof(certified):
    (certified.folder / "1-1-1.drat").unlink()
    assert "UNCERTIFIED  round_apples" in certified.validate().out


@pytest.mark.parametrize(
    "damage",
    [
        lambda statements: statements.pop(),
        lambda statements: statements.append(statements[0]),
        lambda statements: statements[0].update(name="other"),
        lambda statements: statements[0].update(verdict="violated"),
        lambda statements: statements[-1]["witnesses"][0][1].update(instance=-1),
        lambda statements: statements[-1]["witnesses"][0].pop(),
        lambda statements: statements[-1]["witnesses"][0][0].update(concepts=["red"]),
        lambda statements: statements[-1]["witnesses"][0][0]["concepts"].append("yellow"),
        lambda statements: statements[-1]["witnesses"][0][0].update(selected={}),
        lambda statements: statements[0]["witnesses"][0][0].update(
            concepts=["green", "round", "bruised"]
        ),
        lambda statements: statements[0]["witnesses"][0][0].update(concepts=["red"]),
        lambda statements: statements[0].update(witnesses="none"),
    ],
)
def test_damaged_witnesses(certified, damage):
    certified.edit(lambda manifest: damage(manifest["statements"]))
    assert certified.validate().status == 1


@pytest.mark.parametrize("changes", [{"version": 2}, {"encoding": 3}, {"format": 0}, {"files": 0}])
def test_a_manifest_that_cannot_be_read(certified, changes):
    certified.edit(lambda manifest: manifest.update(changes))
    assert certified.validate().status == 2


def test_what_does_not_hold_is_listed_and_no_old_proof_stays(certified, cli):
    certified.inputs[1].write_text(
        "property wrong: apple -> red\ncover never: apple & yellow\napple -> round"
    )
    assert cli("check", *certified.inputs, "--certificate", certified.folder).status == 1
    ran = certified.validate()
    assert (ran.status, ran.out.count("it has no certificate")) == (1, 2)
    assert sorted(path.stem for path in certified.folder.iterdir()) == [
        "1-3-1",
        "1-3-1",
        "certificate",
    ]


@pytest.mark.parametrize("idle", ["red & green -> apple", "(forall i in 1..3 where i > 5: red)"])
@pytest.mark.parametrize("made", ["--strict", "--no-strict"])
def test_the_verdicts_settle_validity_however_strict_the_check_was(certified, cli, made, idle):
    cli("check", *certified.inputs, "--certificate", certified.folder, made)
    assert certified.validate().status == certified.validate("--no-strict").status == 0
    certified.inputs[1].write_text(idle)
    checked = cli("check", *certified.inputs, "--certificate", certified.folder, made)
    assert checked.status == (1 if made == "--strict" else 0)
    refused = certified.validate()
    assert refused.status == 1 and "it is vacuous" in refused.out
    assert certified.validate("--no-strict").status == 0


@pytest.mark.parametrize("guards_certified", [True, False])
def test_a_rulebook_of_the_other_format_is_a_changed_one(cli, tmp_path, guards_certified):
    free = Task("t", [Rule(1, ["b"]), Rule(2, never=True)])
    for name, task in (("plain", free), ("guarded", replace(free, vetoes=[Rule(1, ["a"])]))):
        Rulebook(["a", "b"], [task]).save(tmp_path / name)
    made, given = ("guarded", "plain") if guards_certified else ("plain", "guarded")
    assert certify(tmp_path / "proof", tmp_path / made, text="t -> b")
    ran = cli("validate", tmp_path / "proof", tmp_path / given, "-e", "t -> b")
    assert ran.status == 1 and f"{given} is not the rulebook that was certified" in ran.out


def test_an_encoding_that_is_not_the_rulebooks(certified):
    certified.edit(lambda manifest: manifest.update(encoding=2))
    ran = certified.validate()
    assert ran.status == 1 and "its encoding" in ran.out


def test_what_a_proof_rests_on_is_shown(certified, cli):
    certified.inputs[1].write_text("assume trust: apple -> red\napple & green -> round")
    cli("check", *certified.inputs, "--certificate", certified.folder)
    shown = certified.validate("--no-strict").out
    assert "(vacuous" in shown and "Assuming trust" in shown and "model's behaviour" in shown


def test_another_kind_of_manifest_is_not_written_over(certified, cli, write):
    mine = write("mine/certificate.json", "{}")
    assert cli("check", *certified.inputs, "--certificate", mine.parent).status == 2
    assert mine.read_text() == "{}"


def test_a_report_cannot_replace_the_manifest(certified, cli):
    flags = "--certificate", certified.folder, "--output", certified.folder / "certificate.json"
    assert cli("check", *certified.inputs, *flags).status == 2
    assert certified.validate().status == 0


def test_other_files_are_not_written_over(certified, cli):
    ran = cli("check", *certified.inputs, "--certificate", certified.root)
    assert ran.status == 2 and "other than a certificate" in ran.err


def test_a_check_whose_certificate_would_not_validate_does_not_pass(certified, cli, monkeypatch):
    monkeypatch.setattr(plain, "MOST_CLAUSES", 1)
    ran = cli("check", *certified.inputs, "--certificate", certified.folder)
    assert ran.status == 3 and "the certificate lacks round_apples" in ran.err


def test_running_out_of_time_for_a_proof_is_said(tmp_path):
    files = [parse_properties("apple -> round", FRUIT)]
    certificate = certifying.certify(tmp_path, run_check(FRUIT, files, Options()), files, timeout=0)
    report = certificate.report
    assert report.ok and not certificate and certificate.uncertified == ("line 1",)
    assert "no certificate was written" in report.results[0].warnings[0]
    assert not validate(tmp_path, FRUIT, files, groups=True, strict=False).ok


@settings(max_examples=150)
@given(st.data())
def test_the_plain_encoding_agrees_with_brute_force(data):
    book = data.draw(rulebooks(most_concepts=4, most_tasks=2) | guarded_rulebooks())
    assumed = data.draw(st.lists(formulas(book, 1), max_size=1))
    claim = data.draw(formulas(book))
    for claims in ([claim], [~claim], [claim | ~claim, claim]):
        cnf = refutation(Question(book, assumed, Family.of(claims)))
        with Minisat22(bootstrap_with=cnf.clauses) as solver:
            assert solver.solve() is not holds(claims[-1], book, assumed)


@settings(max_examples=120)
@given(guarded_rulebooks(most_concepts=3))
def test_the_models_of_the_plain_encoding_are_the_allowed_decisions(book):
    expected = {d.true.union(d.selected.items()) for d in decisions(book)}
    for names in (book.position, reversed(book.position)):
        cnf = encoding(book)
        for name in names:
            cnf.declare(name)
        atoms = {a[1:] or a[0]: v for a, v in cnf.atoms.items() if len(a) == 1 or a[0] != "fires"}
        with Minisat22(bootstrap_with=[*cnf.clauses, *([v, -v] for v in atoms.values())]) as solver:
            found = {
                frozenset(a for a in atoms if m[atoms[a] - 1] > 0) for m in solver.enum_models()
            }
        assert found == expected


@settings(max_examples=30)
@given(rulebooks())
def test_the_two_encodings_agree_where_there_are_no_guards(book):
    one, other = PlainCnf(book), GuardedCnf(book)
    for name in reversed(book.position):
        assert one.declare(name) == other.declare(name)
    assert one.dimacs() == other.dimacs()


def test_a_long_chain_of_guards_needs_no_stack(tmp_path):
    def task(i):
        return Task(f"y{i}", [Rule(1), Rule(2, never=True)], [Rule(1, negative=[f"y{i - 1}"])])

    book = Rulebook(["y0"], [task(i) for i in range(1, 400)])
    assert certify(tmp_path, book, text="y399 -> y0")
    assert validate(tmp_path, book, [parse_properties("y399 -> y0", book)], True, False)


def test_a_stored_certificate_of_guards_and_comparisons(cli):
    inputs = (GUARDED / name for name in ("certificate", "rulebook.json", "main.prop"))
    ran = cli("validate", *inputs, "--strict")
    assert ran.status == 0 and "VALID: 11 statements certified" in ran.out


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"positive": ["defaulted"]', '"positive": ["defaulted", "rich"]'),
        ('"positive": ["rich"], "priority": 1', '"positive": ["rich"]'),
        (', "missing": "age=missing"', ""),
        ('"tasks": ["gold", "plain"]', '"tasks": ["letter", "plain"]'),
    ],
)
def test_weakened_guards_with_forged_hashes(tmp_path, old, new):
    shutil.copytree(GUARDED, tmp_path, dirs_exist_ok=True)
    was = Rulebook.load(tmp_path / "rulebook.json").origin.sha256
    change(tmp_path / "rulebook.json", old, new)
    book = Rulebook.load(tmp_path / "rulebook.json")
    change(tmp_path / "certificate/certificate.json", was, book.origin.sha256)
    files = [load_properties(tmp_path / "main.prop", book)]
    outcome = validate(tmp_path / "certificate", book, files, True, True)
    assert not outcome and not outcome.changes


def test_a_witness_cannot_pass_a_task_off_as_a_concept(tmp_path):
    never = Rule(2, never=True)
    book = Rulebook(["a"], [Task("y", [never]), Task("z", [Rule(1, ["y"], priority=1), never])])
    files = [parse_properties("cover z", book)]
    certify(tmp_path, book, files)
    manifest = json.loads((tmp_path / "certificate.json").read_text())
    witness = {"instance": 0, "concepts": ["y"], "selected": {"y": 2, "z": 1}}
    manifest["statements"][0] |= {"verdict": "holds", "witnesses": [[witness]]}
    (tmp_path / "certificate.json").write_text(json.dumps(manifest))
    assert validate(tmp_path, book, files, True, False).statements[0].fault


@pytest.mark.parametrize("file", ["loans/policy", "numbers/ranges", "pairs/pairs", "road/safety"])
def test_what_holds_of_the_cases_is_certified(tmp_path, file):
    book = Rulebook.load((CASES / file).with_name("rulebook.json"))
    files = [load_properties(CASES / f"{file}.prop", book)]
    results = certify(tmp_path, book, files).results
    faults = validate(tmp_path, book, files, True, False).statements
    assert [fault is None for _, fault in faults] == [r.verdict == "holds" for r in results]


@settings(max_examples=60)
@given(st.data())
def test_exactly_what_holds_is_certified(tmp_path_factory, data):
    book = data.draw(rulebooks(most_concepts=4, most_tasks=2) | guarded_rulebooks())
    assumed, claim = data.draw(formulas(book, 1)), data.draw(formulas(book, 2))
    assume(any(decisions(book, [assumed])))
    files = [parse_properties(f"assume {assumed}\n{claim}\n!({claim})\ncover {claim}", book)]
    folder = tmp_path_factory.getbasetemp() / "generated"
    report = certify(folder, book, files).report
    faults = validate(folder, book, files, groups=True, strict=False).statements
    assert [fault is None for _, fault in faults] == [r.verdict == "holds" for r in report.results]


def test_a_large_statement_is_proved_in_parts_that_hold_every_instance(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "SMALLEST_PART", 4)
    book = parse_rulebook("".join(f"y{t} <- !c0 & !c1 & !c2 & !c3\n" for t in range(5)))
    files = [parse_properties("forall c in concepts, y in tasks: y -> !c", book)]
    assert certify(tmp_path, book, files) and validate(tmp_path, book, files, True, False)
    assert [path.read_text().count('["y') for path in tmp_path.glob("*.cnf")] == [1] * 5
    manifest = json.loads((tmp_path / "certificate.json").read_text())
    found = manifest["parts"]["1-1-1"]
    for forged in ([], found[:-1], [*found[:-1], found[0]], found[::-1], 3, [[None]]):
        (tmp_path / "certificate.json").write_text(
            json.dumps(manifest | {"parts": {"1-1-1": forged}})
        )
        assert not validate(tmp_path, book, files, True, False)
    assert certify(tmp_path, book, text="y0 -> !c0") and len(list(tmp_path.iterdir())) == 3


@settings(max_examples=60)
@given(st.data())
def test_an_excerpt_can_decide_whatever_the_rulebook_can(data):
    book = data.draw(guarded_rulebooks())
    tasks = data.draw(st.sets(st.sampled_from(list(book.task_by_name)), min_size=1))
    small = excerpt(book, tasks, data.draw(st.sets(st.sampled_from(list(book.position)))))
    for whole in decisions(book):
        selected = {name: whole.selected[name] for name in small.task_by_name}
        outputs = {name: whole.tasks[name] for name in small.task_by_name}
        assert conforms(small, Decision(whole.true & set(small.concepts), selected, outputs))


def test_a_stored_certificate_of_excerpts_and_its_forgeries(tmp_path):
    shutil.copytree(CHAIN, tmp_path, dirs_exist_ok=True)
    book = Rulebook.load(tmp_path / "rulebook.json")
    files, path = [load_properties(tmp_path / "main.prop", book)], tmp_path / "certificate"
    assert validate(path, book, files, True, True)
    manifest = json.loads((path / "certificate.json").read_text())
    (shared,) = manifest["decisions"]
    for forged in (
        {"excerpts": {}},
        {"excerpts": dict.fromkeys(manifest["excerpts"], ("y1",))},
        {"excerpts": dict.fromkeys(manifest["excerpts"], 3)},
        {"decisions": []},
        {"decisions": [shared | {"concepts": []}]},
        {"decisions": [shared | {"selected": shared["selected"] | {"y1": 2}}]},
    ):
        (path / "certificate.json").write_text(json.dumps(manifest | forged))
        assert not validate(path, book, files, True, True)


def test_a_witness_must_decide_the_tasks_that_a_rule_reads(tmp_path):
    book = parse_rulebook("concepts: [a]\nz <- a\ny <- !z (priority 1)\ny <- false")
    files = [parse_properties("cover given a: fires(y, 1)", book)]
    possible = [parse_properties("cover fires(y, 1)", book)]
    assert certify(tmp_path, book, possible) and not certify(tmp_path / "none", book, files)
    manifest = json.loads((tmp_path / "certificate.json").read_text())
    manifest["files"] = [[files[0].origins[0].sha256]]
    manifest["statements"][0]["witnesses"] = [[{"instance": 0, "concepts": ["a"], "selected": {}}]]
    (tmp_path / "certificate.json").write_text(json.dumps(manifest))
    (outcome,) = validate(tmp_path, book, files, True, True).statements
    assert outcome.fault == "a witness leaves a task undecided"


def places(value, path=()):
    """The path of each part of a JSON value."""
    inner = value.items() if isinstance(value, dict) else ()
    for key, each in enumerate(value) if isinstance(value, list) else inner:
        yield (*path, key)
        yield from places(each, (*path, key))


@pytest.mark.parametrize("stored", [STORED, GUARDED, CHAIN], ids=lambda path: path.name)
def test_no_damage_to_a_manifest_is_an_internal_fault_or_asks_for_an_upgrade(cli, tmp_path, stored):
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    folder, inputs = tmp_path / "certificate", [tmp_path / "rulebook.json", tmp_path / "main.prop"]
    assert cli("validate", folder, *inputs).status == 0
    text, chance = (folder / "certificate.json").read_text(), random.Random(0)
    paths = list(places(json.loads(text)))
    for *way, last in [*(path for path in paths if not path[1:]), *chance.sample(paths, 20)]:
        manifest = json.loads(text)
        reduce(getitem, way, manifest)[last] = chance.choice([None, -1, 0.5, "x", [], [[]], {}])
        (folder / "certificate.json").write_text(json.dumps(manifest))
        ran = cli("validate", folder, *inputs)
        assert ran.status <= 2 and "upgrade" not in ran.err


def test_the_certificate_of_a_chain_grows_with_its_length(tmp_path):
    def size(length):
        rules = [Rule(1), Rule(2, never=True)]
        links = range(1, length)
        book = Rulebook(["y0"], [Task(f"y{i}", rules, [Rule(1, (), [f"y{i - 1}"])]) for i in links])
        files = [parse_properties("".join(f"y{i} -> y{i - 1}\n" for i in links), book)]
        assert certify(tmp_path, book, files) and validate(tmp_path, book, files, True, True)
        return sum(path.stat().st_size for path in tmp_path.iterdir())

    assert size(90) < 3.5 * size(30)


def test_a_part_holds_only_the_thresholds_that_it_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "SMALLEST_PART", 4)
    book = Rulebook(["x>=0"], [Task("y", [Rule(1, ["x>=0"])])], [Group("x", "ordered", ["x>=0"])])
    files = [parse_properties("forall i in 1..20: x < 0 - i -> !y", book)]
    assert certify(tmp_path, book, files) and validate(tmp_path, book, files, True, True)
    assert [path.read_text().count('["x') for path in tmp_path.glob("*.cnf")] == [5] * 5


@pytest.mark.slow
def test_mnist_addition_is_certified(cli, tmp_path):
    inputs = (
        ROOT / "examples/mnist_add/rulebook.json",
        ROOT / "properties/mnist_add.prop",
        "--strict",
    )
    assert cli("check", *inputs, "--certificate", tmp_path).status == 0
    assert cli("validate", tmp_path, *inputs).status == 0
