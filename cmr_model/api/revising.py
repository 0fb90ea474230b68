"""From a model to a new run: where it goes, the edits that options ask for, `edit` and `apply`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from cmr_model.api.keywords import Keywords
from cmr_model.api.kinds import rule_model
from cmr_model.api.rows import read_splits
from cmr_model.core import flags
from cmr_model.core.errors import note
from cmr_model.core.progress import Step, is_main_process
from cmr_model.core.samples import Labelled
from cmr_model.data.layout import Layout
from cmr_model.model import runs
from cmr_model.model.base import Model
from cmr_model.model.reader import Data
from cmr_model.model.rule_model import RuleModel
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import PathLike, TypedRule, parse_rule, parse_rules, read_text, some_of


@dataclass(frozen=True)
class Destination:
    """The folder of a new run: claimed before the work, and written after it.

    With no `out`, nothing is written. `command` is recorded in the run as what made it.
    """

    out: PathLike | None = None
    overwrite: bool = False
    resume: bool = False
    command: str | None = None

    @contextmanager
    def claimed(self) -> Iterator[Self]:
        """Around all the work."""
        if self.out is None:
            if self.overwrite or self.resume:
                raise InputError("overwrite and resume go with out, which names the run folder")
            yield self
            return
        with runs.claimed(Path(self.out), self.overwrite, self.resume) as overwrite:
            yield replace(self, overwrite=overwrite)

    def checkpoint_dir(self) -> PathLike | None:
        """For the training that starts now. Unless it resumes, earlier checkpoints go."""
        if self.out is not None and not self.resume and is_main_process():
            for path in runs.checkpoints(Path(self.out)):
                path.unlink()
        return self.out

    def finish(self, model: Model, test: Labelled | None) -> None:
        """Save the run, and score it on the held-out examples."""
        if not is_main_process():
            return
        if self.command:
            model.provenance["commands"] = [*model.provenance.get("commands", []), self.command]
        if self.out is not None:
            model.save(self.out, overwrite=self.overwrite)
        if test:
            model.held_out = model.evaluate(test)
            note(*model.held_out.warnings())
        note(*model.cautions())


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

    def typed_rules(self) -> tuple[TypedRule, ...]:
        """All the rules and guards that are given as text."""
        given = map(parse_rule, (*self.add, *self.veto, *self.must))
        return (*given, *(typed for rules in self._files for typed in rules))

    @cached_property
    def _files(self) -> list[list[TypedRule]]:
        """Each is read once, since it may be a pipe."""
        return list(map(_rules_in, self.add_from))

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
        for listed in self._files:
            model.add_typed(listed)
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
    names, rulebook = model.vocabulary, model.state.rulebook
    read = frozenset().union(*(task.concepts for task in rulebook.tasks))
    columns = (column for name in forbidden for column in names.expand(name, with_missing=True))
    if left := [names.concepts[column] for column in columns if names.concepts[column] in read]:
        note(f"a guard still reads {some_of(left)}: take it out with `cmr-model apply`")


def _rules_in(path: PathLike) -> list[TypedRule]:
    """Task by task, and without the `never` rules below priority 0 that vetoes bring along."""
    text = parse_rules(read_text(path), str(path))
    if text.classes:
        raise InputError(f"{path} has a class set", "`cmr-model apply` takes a whole rulebook")
    if not text.rules:
        raise InputError(f"{path} has no rules", "write one a line, such as apple <- red")
    tasks = list(dict.fromkeys(typed.task for typed in text.rules))
    rules = (typed for typed in text.rules if not (typed.rule.never and typed.rule.priority < 0))
    return sorted(rules, key=lambda typed: tasks.index(typed.task))


def _add_trees(model: RuleModel, depth: int, examples: Labelled | None) -> None:
    from sklearn.tree import DecisionTreeClassifier

    if examples is None:
        raise InputError(
            f"{flags.add_tree} needs examples to fit the tree on", f"pass {flags.data}"
        )
    concepts = np.asarray(examples.concepts)
    for task, labels in zip(model.vocabulary.tasks, np.asarray(examples.tasks).T, strict=True):
        rows = ~(np.isnan(labels) | np.isnan(concepts).any(1))
        if not rows.any():
            raise InputError(
                f'{flags.add_tree}: no example has all its concepts and a label for "{task}"'
            )
        if labels[rows].any():
            banned = model.state.banned_concepts(task)  # A constant column is never split on.
            usable = [name not in banned for name in model.vocabulary.concepts]
            tree = DecisionTreeClassifier(max_depth=depth, random_state=model.settings.seed)
            model.add_tree(tree.fit(concepts[rows] * usable, labels[rows]), task)


@dataclass(frozen=True)
class Applied:
    """The model with its new rules, the task and id of each that changed, and how it did before."""

    model: Any
    changed: list[tuple[str, int]]
    accuracy_before: float | None  # on the held-out rows


def edit(
    run: PathLike,
    data: Data = None,
    *,
    encoder: Any = None,
    drop_specification: bool = False,
    on_step: Callable[[Step], None] | None = None,
    **options: Any,
) -> Any:
    """Load a run, edit its rules, and with `data` go on training. Keywords are the command's."""
    keywords = Keywords(options)
    destination, layout = Destination(**keywords.take(Destination)), keywords.take(Layout)
    given, settings = keywords.take(Edits), keywords.left
    if data is None and (settings or layout or not (given or drop_specification)):
        fact = f"options for training need {flags.data}" if given else "there is nothing to do"
        raise InputError(fact, f"name an edit, or pass {flags.data} to go on training")
    with destination.claimed() as destination:
        model = rule_model(run, encoder, settings.get("device", "cpu"))
        parts = read_splits(model, data, layout)
        with model.changing():
            if drop_specification:
                _drop(model)
            Edits(**given).make(model, parts[0])
            if data is not None:
                _train_on(model, model.fit, parts, destination, {**settings, "on_step": on_step})
        adds = given.keys() & {"add", "add_from"}
        if data is None and adds and model.settings.selector == "embedding":
            note(
                "this selector reads no concepts: it picks an added rule only after training "
                f"({flags.data})"
            )
        destination.finish(model, parts[2])
    return model


def apply(
    run: PathLike,
    rulebook: Rulebook | PathLike,
    data: Data = None,
    *,
    encoder: Any = None,
    drop_specification: bool = False,
    on_step: Callable[[Step], None] | None = None,
    **options: Any,
) -> Applied:
    """Load a run, give it exactly these rules, and with `data` fine-tune its selector."""
    keywords = Keywords(options)
    destination, layout = Destination(**keywords.take(Destination)), keywords.take(Layout)
    settings = keywords.left
    if data is None and (settings or layout):
        raise InputError(f"options for training need {flags.data}")
    edited = rulebook if isinstance(rulebook, Rulebook) else Rulebook.load(rulebook)
    with destination.claimed() as destination:
        model = rule_model(run, encoder, settings.get("device", "cpu"))
        parts = _, _, test = read_splits(model, data, layout)
        before = model.evaluate(test).accuracy if test else None
        if drop_specification:
            _drop(model)
        changed = model.apply(edited)
        if data is not None:
            tuning = {**settings, "on_step": on_step}
            _train_on(model, model.tune_selector, parts, destination, tuning)
        elif changed:
            note(f"the model has not learned when to pick the new rules: pass {flags.data}")
        destination.finish(model, test)
    return Applied(model, changed, before)


def _drop(model: RuleModel) -> None:
    if model.specification is None:
        raise InputError("this run has no specification to drop")
    model.drop_specification()


def _train_on(
    model: RuleModel,
    learn: Callable[..., object],
    parts: tuple[Any, Any, Any],
    destination: Destination,
    settings: dict[str, Any],
) -> None:
    """The record of held-out rows stands only if they were left out."""
    (examples, validation, test), source = parts, model.source
    learn(examples, validation, checkpoint_dir=destination.checkpoint_dir(), **settings)
    if test is not None:
        model.source = source
    elif source.get("test_rows"):
        note("this is not the training file, and may hold its test rows: none are held out now")
