import json
import re
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from cmr_verify import InputError, Rule, Rulebook, Task, check
from tests.verify.helpers import FRUIT, FRUIT_JSON, ROOT

PAGE = "docs/reference/rulebook.md"
# [2 tasks, 2 rules, 3 concepts], where 0 is positive, 1 negative and 2 irrelevant.
ROLES = np.eye(3, dtype=np.float32)[[[[0, 1, 2], [2, 2, 2]], [[1, 1, 0], [2, 0, 0]]]]
BATCHED = np.stack([ROLES.transpose(1, 2, 0, 3)] * 4)
RULES = [
    (Rule(1, ["a"], ["b"]), Rule(2)),
    (Rule(1, ["c"], ["a", "b"]), Rule(2, ["b", "c"])),
]


def from_roles(roles, layout="cmr"):
    return Rulebook.from_roles(roles, list("abc"), list("yz"), layout)


@pytest.mark.parametrize(
    ("roles", "layout"),
    [(ROLES, "cmr"), (ROLES * 0.4 + 0.2, "cmr"), (ROLES - 9, "cmr"), (ROLES > 0, "cmr"),
     (ROLES.tolist(), "cmr"), (BATCHED, "pyc"), (BATCHED[0], "pyc")],
)  # fmt: skip
def test_layouts_and_scores(roles, layout):
    assert [task.rules for task in from_roles(roles, layout).tasks] == RULES


def changed(roles, index, value):
    roles = roles.copy()
    roles[index] = value
    return roles


@pytest.mark.parametrize(
    ("roles", "layout", "message"),
    [
        (
            changed(BATCHED, (3, 0, 1, 1), [1, 0, 0]),
            "pyc",
            "'b' in rule 1 of 'z' varies over the batch",
        ),
        (changed(ROLES, (0, 1, 2), [0.5, 0, 0.5]), "cmr", "'c' in rule 2 of 'y' is a tie"),
        (changed(ROLES, (1, 0, 0, 0), np.nan), "cmr", "is NaN"),
        (BATCHED, "cmr", r"not \[2 tasks, rules, 3 concepts, 3\]"),
        (ROLES[:1], "cmr", "shape"),
        (ROLES, "pyc", r"not \[rules, 3 concepts, 2 tasks, 3\]"),
        (BATCHED[:0], "pyc", "shape"),
        (ROLES.astype(str), "cmr", "not numbers"),
        (ROLES, "other", "unknown layout"),
    ],
)
def test_refusals(roles, layout, message):
    with pytest.raises(InputError, match=message):
        from_roles(roles, layout)


@pytest.fixture
def importing(cli, write, tmp_path):
    names = [
        "--concepts",
        write("c.txt", "\ufeffa\r\nb \r\n\r\nc"),
        "--tasks",
        write("t.txt", "y\nz\n"),
    ]
    return lambda name, *more: cli("import", tmp_path / name, "--layout=cmr", *names, *more)


def test_files(importing, cli, tmp_path):
    np.save(tmp_path / "r.npy", ROLES)
    np.savez(tmp_path / "r.npz", roles=ROLES, other=ROLES[::-1])
    safetensors.numpy.save_file({"roles": ROLES}, tmp_path / "r.safetensors")
    output = tmp_path / "book.json"
    for arguments in (["r.npy"], ["r.npz", "--key", "roles"], ["r.safetensors"]):
        assert importing(*arguments, "--output", output).status == 0
        assert [task.rules for task in Rulebook.load(output).tasks] == RULES
    assert "pick one with --key" in importing("r.npz").err
    assert "only if it decides on hard concepts" in cli("check", output, "-e", "z -> c").out
    report = json.loads(cli("check", output, "-e", "z -> c", "--format=json").out)
    assert "imported" in report["scope"]["caveat"]


def test_pickles_and_damaged_files_are_refused(importing, write, tmp_path):
    np.save(tmp_path / "pickle.npy", np.array([{}], dtype=object))
    np.savez(tmp_path / "r.npz", roles=ROLES)
    write("cut.npz", (tmp_path / "r.npz").read_bytes()[:100])
    write("empty.npy", "")
    write("text.safetensors", "no")
    for name in ("pickle.npy", "cut.npz", "empty.npy", "text.safetensors"):
        ran = importing(name)
        assert ran.status == 2 and "not a plain array" in ran.err


def test_rules_as_text(cli, write):
    full = write("rules.txt", cli("show", FRUIT_JSON, "--full").out)
    assert cli("import", full).out == FRUIT.dumps()
    typed = Rulebook.loads(cli("import", write("typed.txt", "apple <- red & !square")).out)
    assert typed.task("apple").rules == (Rule(1, ["red"], ["square"]),)
    assert typed.caveat


def test_the_manual_s_way_to_decide_keeps_to_a_pruned_rulebook():
    (code,) = re.findall(r"(?s)```python\n(def decide.*?)```", (ROOT / PAGE).read_text("utf-8"))
    exec(code, names := {})
    whole = from_roles(ROLES)
    pruned = replace(whole, tasks=[Task("y", RULES[0][:1]), Task("z", RULES[1][1:])])
    assert check(pruned, text="y -> a\nz -> b") and not check(whole, text="y -> a")
    draw, broken = np.random.default_rng(0), 0
    for probabilities, logits in zip(draw.random((99, 3)), draw.random((99, 2, 2)), strict=True):
        a, b, c = probabilities > 0.5
        assert names["decide"](pruned, probabilities, logits) == {"y": a and not b, "z": b and c}
        broken += names["decide"](whole, probabilities, logits)["y"] and not a
    assert broken
