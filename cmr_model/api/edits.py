"""Rule interventions, as options of `train` and `edit`."""

from dataclasses import dataclass

import numpy as np

from cmr_model.core.errors import note
from cmr_model.core.samples import Labelled
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, format_rule, parse_rulebook, read_text, some_of


@dataclass(frozen=True)
class Edits:
    """In the order in which they are made, whatever that on the command line."""

    remove: tuple[tuple[str, int], ...] = ()
    forbid: tuple[str, ...] = ()
    forbid_role: tuple[tuple[str, str], ...] = ()
    forbid_in: tuple[tuple[str, int, str, str], ...] = ()
    add: tuple[str, ...] = ()
    add_from: tuple[PathLike, ...] = ()
    add_tree: int | None = None
    veto: tuple[str, ...] = ()
    must: tuple[str, ...] = ()
    freeze: tuple[tuple[str, int], ...] = ()
    release: tuple[tuple[str, int], ...] = ()
    threshold: tuple[tuple[str, float], ...] = ()

    def make(self, model: RuleModel, examples: Labelled | None) -> None:
        """Edit the model. A tree is fitted on the examples."""
        for task, rule_id in self.remove:
            model.remove(task, rule_id)
        for concept in self.forbid:
            model.forbid(concept)
        for concept, role in self.forbid_role:
            model.forbid(concept, role)
        for task, rule_id, concept, role in self.forbid_in:
            model.forbid(concept, role, task=task, rule=rule_id)
        if self.forbid:
            _note_guards_on(model, self.forbid)
        for text in self.add:
            model.add_rule(text)
        for path in self.add_from:
            _add_from(model, path)
        if self.add_tree is not None:
            _add_trees(model, self.add_tree, examples)
        for text in self.veto:
            model.veto(text)
        for text in self.must:
            model.must(text)
        for rules, frozen in ((self.freeze, True), (self.release, False)):
            for task, rule_id in rules:
                model.freeze(task, rule_id, frozen=frozen)
        for concept, probability in self.threshold:
            model.set_threshold(concept, probability)


def _note_guards_on(model: RuleModel, forbidden: tuple[str, ...]) -> None:
    """To widen a guard could break the policy that it stands for, so it stays."""
    names, rulebook = model.vocabulary, model._rules
    read = frozenset().union(*(task.concepts for task in rulebook.tasks))
    columns = (column for name in forbidden for column in names.expand(name, with_missing=True))
    if left := [names.concepts[column] for column in columns if names.concepts[column] in read]:
        note(f"a guard still reads {some_of(left)}: take it out with `cmr-model apply`")


def _add_from(model: RuleModel, path: PathLike) -> None:
    listed = parse_rulebook(read_text(path), str(path))
    if listed.classes:
        raise InputError(f"{path} has a class set", "`cmr-model apply` takes a whole rulebook")
    for task in listed.tasks:
        for rule in task.rules:
            if rule.priority > 0:
                model.must(format_rule(task.name, rule))
            elif not rule.priority:  # below 0, it is the `never` rule that a veto brings along
                model.add_rule(format_rule(task.name, rule))
        for veto in task.vetoes:
            model.veto(format_rule(task.name, veto))


def _add_trees(model: RuleModel, depth: int, examples: Labelled | None) -> None:
    from sklearn.tree import DecisionTreeClassifier

    if examples is None:
        raise InputError("--add-tree needs examples to fit the tree on", "pass --data")
    concepts = np.asarray(examples.concepts)
    for task, labels in zip(model.vocabulary.tasks, np.asarray(examples.tasks).T, strict=True):
        rows = ~(np.isnan(labels) | np.isnan(concepts).any(1))
        if not rows.any():
            raise InputError(
                f'--add-tree: no example has all its concepts and a label for "{task}"'
            )
        if labels[rows].any():
            usable = list(model._unrestricted(task))  # a constant column is never split on
            tree = DecisionTreeClassifier(max_depth=depth, random_state=model.settings.seed)
            model.add_tree(tree.fit(concepts[rows] * usable, labels[rows]), task)
