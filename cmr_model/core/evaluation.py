"""How good a model's decisions are, and whether its rules or its selector make them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cmr_model.core import flags
from cmr_model.core.labels import model_labelled_note
from cmr_model.core.predictions import Predictions
from cmr_model.core.samples import Labelled
from cmr_verify import InputError, Rulebook, Task
from cmr_verify.toolkit import factors_of, some_of

_GAP = 0.02  # between accuracy and rules-only accuracy, from which the user is warned
_EXAMPLE_ROWS = 3
_FAR_WORSE = 0.25  # below the median recall or precision of the other concepts
_ENOUGH = 10  # rows, for a concept's figure to be compared


@dataclass(frozen=True)
class RuleScore:
    """One rule: how often it was selected, how often it then said yes, and how rightly."""

    id: int
    selected: int
    fired: int
    precision: float | None
    rows: tuple[int, ...]  # a few on which it said yes


@dataclass(frozen=True)
class TaskScore:
    """One task. A figure is None where the examples leave it undefined."""

    name: str
    positives: int
    accuracy: float | None
    precision: float | None
    recall: float | None
    auc: float | None
    rules: tuple[RuleScore, ...] = ()
    predicted: int = 0  # labelled rows on which it said yes


@dataclass(frozen=True)
class ConceptScore:
    """One concept, on the examples that label it. A figure is None where it is undefined."""

    name: str
    positives: int
    predicted: int
    unlabelled: int
    precision: float | None
    recall: float | None
    labelled: int = 0


@dataclass(frozen=True)
class Scores:
    """Figures over the examples that have a task label."""

    examples: int
    unlabelled: int  # examples that lack some or all task labels, and so are not scored in full
    accuracy: float  # every task of the example is right
    auc: float | None  # of the scores, averaged over tasks
    tasks: tuple[TaskScore, ...]

    def warnings(self) -> list[str]:
        """Reasons not to take the accuracy at face value."""
        found = [self._unscored] if self.unlabelled else []
        if unseen := [task.name for task in self.tasks if not task.positives]:
            found.append(
                f"these rows have no positive example of {some_of(unseen)}, "
                "so the accuracy says nothing of how well that is recognised"
            )
        if silent := [task.name for task in self.tasks if task.recall == 0]:
            found.append(
                f"no positive example of {some_of(silent)} is recognised, "
                "and a task that always says no passes most properties"
            )
        return found

    def leaving_out(self, rows: int) -> Self:
        """With so many more rows that were not read, for want of a target."""
        return replace(self, unlabelled=self.unlabelled + rows)

    @property
    def _unscored(self) -> str:
        return f"task labels are missing in {self.unlabelled:,} of the rows, and are not scored"

    def shortfalls(
        self,
        min_accuracy: float | None = None,
        min_recall: float | None = None,
        *,
        allow_missing_labels: bool = False,
        min_concept_recall: float | None = None,
    ) -> list[str]:
        """A message for each gate that fails. A recall with no positive example fails too.

        Args:
            min_accuracy: The least share of rows with every task right.
            min_recall: The least recall of each task.
            allow_missing_labels: Judge by the labels that there are. By default a missing label
                fails any gate, since the decision may be wrong.
            min_concept_recall: The least recall of each predicted concept.
        """
        failed = []
        gated = min_accuracy is not None or min_recall is not None
        if gated and self.unlabelled and not allow_missing_labels:
            failed.append(f"{self._unscored}; {flags.allow_missing_labels} judges by the rest")
        if min_accuracy is not None and not self.accuracy >= min_accuracy:
            failed.append(f"accuracy {self.accuracy:.6g} is below {min_accuracy:g}")
        for task in self.tasks if min_recall is not None else ():
            if task.recall is None:
                failed.append(f"recall of {task.name} is unknown: there is no positive example")
            elif min_recall is not None and not task.recall >= min_recall:
                failed.append(f"recall {task.recall:.6g} of {task.name} is below {min_recall:g}")
        if min_concept_recall is not None:
            failed += self._concept_shortfalls(min_concept_recall, allow_missing_labels)
        return failed

    def _concept_shortfalls(self, least: float, allow_missing_labels: bool) -> Iterator[str]:
        yield "concept recall is unknown: the model predicts no labelled concepts"


@dataclass(frozen=True)
class Evaluation(Scores):
    """With the figures that only a model with rules has."""

    rules_only_accuracy: float | None  # saying yes wherever any rule fires; None for a classifier
    concept_accuracy: float | None
    no_class: int | None  # abstentions, where the tasks are classes
    several_classes: int | None
    concepts: tuple[ConceptScore, ...] = ()  # none, where the model is given them
    concept_labels: int = 0  # behind the concept accuracy, of which a group has one a row
    concept_examples: int = 0  # the rows that have any
    undecided: int = 0  # rows outside the model's proof, which count as wrong
    model_labelled: tuple[str, ...] = ()  # the concepts that were learned from a model's labels

    def warnings(self) -> list[str]:
        """Reasons not to take the rules, or a proof about them, at face value."""
        found = []
        if self.undecided:
            found.append(
                f"{self.undecided:,} of {self.examples:,} rows lie outside the model's proof: "
                "they get no decision, and count as wrong"
            )
        gap = 0 if self.rules_only_accuracy is None else self.accuracy - self.rules_only_accuracy
        if abs(gap) > _GAP:
            cause = "does the classifying itself" if gap > 0 else "passes over right ones"
            found.append(
                f"accuracy is {self.accuracy:.1%} but the rules alone reach "
                f"{self.rules_only_accuracy:.1%}: the network that picks the rules {cause}"
            )
        return [*found, *super().warnings(), *self._concept_warnings()]

    def _concept_warnings(self) -> Iterator[str]:
        if self.model_labelled:
            measured = [each.name for each in self.concepts if each.labelled]
            yield model_labelled_note(self.model_labelled, measured)
        if never := [each.name for each in self.concepts if each.recall == 0]:
            yield (
                f"the concept {some_of(never)} is never predicted where it is true, "
                "and no proof covers a concept that is missed"
            )
        for figure, support in (("recall", "positives"), ("precision", "predicted")):
            scored = {
                each.name: getattr(each, figure)
                for each in self.concepts
                if getattr(each, support) >= _ENOUGH
            }
            values = np.array(list(scored.values()))
            if worse := [
                f"{name} ({value:.0%})"
                for at, (name, value) in enumerate(scored.items() if len(values) > 1 else ())
                if name not in never and value < np.median(np.delete(values, at)) - _FAR_WORSE
            ]:
                yield f"the {figure} of the concept {some_of(worse)} is far below that of the rest"

    def _concept_shortfalls(self, least: float, allow_missing_labels: bool) -> Iterator[str]:
        if not self.concepts:
            yield from super()._concept_shortfalls(least, allow_missing_labels)
        if (
            lacking := [c.name for c in self.concepts if c.unlabelled]
        ) and not allow_missing_labels:
            fact = f"labels of the concept {some_of(lacking)} are missing in some rows"
            yield f"{fact}; {flags.allow_missing_labels} judges by the rest"
        for each in self.concepts:
            if each.recall is None:
                yield f"recall of the concept {each.name} is unknown: there is no positive example"
            elif not each.recall >= least:
                yield f"recall {each.recall:.6g} of the concept {each.name} is below {least:g}"


def score(
    names: Sequence[str],
    decisions: NDArray[np.bool_],
    scores: NDArray[np.float32],
    examples: Labelled,
    exclusive: bool = False,
    decided: NDArray[np.bool_] | bool = True,
) -> Scores:
    """Score the decisions of any model. The arrays have a column for each name."""
    labels, right = np.asarray(examples.tasks), accuracy(decisions, examples, exclusive, decided)
    given = repeat(np.broadcast_to(decided, len(labels)))
    tasks = tuple(map(_score_task, names, decisions.T, scores.T, labels.T, given))
    auc = _mean(np.array([task.auc for task in tasks if task.auc is not None]))
    missing = np.isnan(labels)
    return Scores(int((~missing.all(1)).sum()), int(missing.any(1).sum()), right, auc, tasks)


def evaluate(
    predictions: Predictions,
    examples: Labelled,
    rulebook: Rulebook,
    given_concepts: bool,
    decided: NDArray[np.bool_],
) -> Evaluation:
    """Score predictions. With `given_concepts` the model predicts none, so they are not scored.

    A row that is not `decided` says yes to nothing, and is wrong.
    """
    predictions = replace(predictions, tasks=predictions.tasks & decided[:, None])
    labels, concepts = np.asarray(examples.tasks), np.asarray(examples.concepts)
    names, exclusive = predictions.vocabulary.tasks, predictions.vocabulary.exclusive
    plain = score(names, predictions.tasks, predictions.scores, examples, exclusive, decided)
    tasks = tuple(
        replace(scored, rules=_score_rules(task, column, predictions, labels[:, column]))
        for column, (task, scored) in enumerate(zip(rulebook.tasks, plain.tasks, strict=True))
    )
    right, known = _by_factor(predictions.concepts, concepts, rulebook, given_concepts)
    scored_concepts = map(_score_concept, rulebook.concepts, predictions.concepts.T, concepts.T)
    scored_rows = ~np.isnan(labels).all(1)
    true_tasks = predictions.tasks[scored_rows & decided].sum(1)
    by_rules = accuracy(predictions.rules_only, examples, exclusive, decided)
    return Evaluation(
        examples=plain.examples,
        unlabelled=plain.unlabelled,
        accuracy=plain.accuracy,
        rules_only_accuracy=None if rulebook.has_classifier else by_rules,
        auc=plain.auc,
        concept_accuracy=_mean(right[known]),
        no_class=int((true_tasks == 0).sum()) if exclusive else None,
        several_classes=int((true_tasks > 1).sum()) if exclusive else None,
        tasks=tasks,
        concepts=() if given_concepts else tuple(scored_concepts),
        concept_labels=int(known.sum()),
        concept_examples=int(known.any(1).sum()),
        undecided=int((scored_rows & ~decided).sum()),
    )


def _by_factor(
    said: NDArray[np.bool_], labels: NDArray[np.float32], rulebook: Rulebook, given: bool
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """`[rows, groups and free concepts]`: where each is seen rightly, and where it has a label."""
    factors = [] if given else factors_of(rulebook.concepts, rulebook)
    right, known = np.zeros((2, len(said), len(factors)), bool)
    for at, factor in enumerate(factors):
        columns = [rulebook.position[name] for name in factor.members]
        missing = np.isnan(labels[:, columns])
        right[:, at] = ((said[:, columns] == labels[:, columns]) | missing).all(1)
        known[:, at] = ~missing.all(1)
    return right, known


def accuracy(
    decisions: NDArray[np.bool_],
    examples: Labelled,
    exclusive: bool = False,
    decided: NDArray[np.bool_] | bool = True,
) -> float:
    """Of the examples with a task label, the share on which every labelled task is right.

    Among `exclusive` tasks an abstention is wrong, even on an example of none of the classes.
    """
    labels = np.asarray(examples.tasks)
    missing = np.isnan(labels)
    if missing.all():
        raise InputError("there are no task labels to evaluate against")
    right = ((decisions == labels) | missing).all(1) & decided
    if exclusive:
        right &= decisions.sum(1) == 1
    return float(right[~missing.all(1)].mean())


def _score_rules(
    task: Task, column: int, predictions: Predictions, labels: NDArray[np.float32]
) -> tuple[RuleScore, ...]:
    known = ~np.isnan(labels)
    truth, said = labels[known] == 1, predictions.tasks[known, column]
    rules = []
    for rule in task.rules:
        selected = predictions.selected[known, column] == rule.id
        fired = selected & said
        rows = tuple(predictions.rows[known][fired][:_EXAMPLE_ROWS].tolist())
        rules.append(
            RuleScore(rule.id, int(selected.sum()), int(fired.sum()), _mean(truth[fired]), rows)
        )
    return tuple(rules)


def _score_task(
    name: str,
    said: NDArray[np.bool_],
    scores: NDArray[np.float32],
    labels: NDArray[np.float32],
    decided: NDArray[np.bool_],
) -> TaskScore:
    known = ~np.isnan(labels)
    truth, said = labels[known] == 1, said[known]
    both = truth.any() and not truth.all()
    return TaskScore(
        name,
        positives=int(truth.sum()),
        accuracy=_mean((truth == said) & decided[known]),
        predicted=int(said.sum()),
        precision=_mean(truth[said]),
        recall=_mean(said[truth]),
        auc=_auc(truth, scores[known]) if both else None,
    )


def _score_concept(name: str, said: NDArray[np.bool_], labels: NDArray[np.float32]) -> ConceptScore:
    known = ~np.isnan(labels)
    truth, said = labels[known] == 1, said[known]
    counts = int(truth.sum()), int(said.sum()), int((~known).sum())
    return ConceptScore(name, *counts, _mean(truth[said]), _mean(said[truth]), int(known.sum()))


def _auc(truth: NDArray[np.bool_], scores: NDArray[np.float32]) -> float:
    """The chance that a positive outranks a negative. Scikit-learn takes a second to import."""
    negatives = np.sort(scores[~truth])
    below, up_to = (negatives.searchsorted(scores[truth], side) for side in ("left", "right"))
    return float((below + up_to).mean() / (2 * len(negatives)))


def _mean(values: NDArray[np.generic]) -> float | None:
    return float(values.astype(float).mean()) if len(values) else None
