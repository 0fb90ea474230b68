"""Rule interventions as options of `train` and `edit`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from cmr_model.cli.options import PATH, Options, bundle, many, one
from cmr_verify import InputError
from cmr_verify.toolkit import format_rule, parse_rulebook, read_text

if TYPE_CHECKING:
    from cmr_model import Examples, Reasoner

_ROLE = click.Choice(["positive", "negative", "irrelevant"])
_OF_ANY_MODEL = [
    many("--add", "RULE", "Add an expert rule, such as 'apple <- red & !square'."),
    many("--add-from", "FILE", "Add the rules in a file, one a line.", PATH),
    one(
        "--add-tree", "DEPTH", "Add the rules of a tree fitted on the data.", click.IntRange(min=1)
    ),
    many("--forbid", "CONCEPT", "Keep a concept or group out of every rule."),
    many("--forbid-role", "CONCEPT ROLE", "Forbid one role in every rule.", (str, _ROLE)),
]
before_training = bundle("edits", *_OF_ANY_MODEL)
after_training = bundle(
    "edits",
    *_OF_ANY_MODEL,
    many(
        "--forbid-in", "TASK ID CONCEPT ROLE", "Forbid a role in one rule.", (str, int, str, _ROLE)
    ),
    many("--freeze", "TASK ID", "Keep a rule as it is in further training.", (str, int)),
    many("--release", "TASK ID", "Let training change a frozen rule again.", (str, int)),
    many("--remove", "TASK ID", "Take a rule out.", (str, int)),
)


def apply(reasoner: Reasoner, edits: Options, examples: Examples | None) -> None:
    """Remove, forbid, add, then freeze, whatever the order on the command line."""
    for task, rule_id in edits.get("remove", ()):
        reasoner.remove(task, rule_id)
    for concept in edits.get("forbid", ()):
        reasoner.forbid(concept)
    for concept, role in edits.get("forbid_role", ()):
        reasoner.forbid(concept, role)
    for task, rule_id, concept, role in edits.get("forbid_in", ()):
        reasoner.forbid(concept, role, task=task, rule=rule_id)
    for text in edits.get("add", ()):
        reasoner.add_rule(text)
    for path in edits.get("add_from", ()):
        for listed in parse_rulebook(read_text(path), str(path)).tasks:
            for rule in listed.rules:
                reasoner.add_rule(format_rule(listed.name, rule))
    if "add_tree" in edits:
        _add_trees(reasoner, edits["add_tree"], examples)
    for option, frozen in (("freeze", True), ("release", False)):
        for task, rule_id in edits.get(option, ()):
            reasoner.freeze(task, rule_id, frozen=frozen)


def _add_trees(reasoner: Reasoner, depth: int, examples: Examples | None) -> None:
    from sklearn.tree import DecisionTreeClassifier

    if examples is None:
        raise InputError("--add-tree needs examples to fit the tree on", "pass --data")
    model = reasoner.module
    for column, task in enumerate(reasoner.vocabulary.tasks):
        labels = examples.tasks[:, column]
        rows = ~(labels.isnan() | examples.concepts.isnan().any(1))
        if not rows.any():
            raise InputError(
                f'--add-tree: no example has all its concepts and a label for "{task}"'
            )
        if labels[rows].any():
            usable = ~model.slots.banned[column].any(1).cpu()  # a constant column is never split on
            tree = DecisionTreeClassifier(max_depth=depth, random_state=model.settings.seed)
            reasoner.add_tree(tree.fit(examples.concepts[rows] * usable, labels[rows]), task)
