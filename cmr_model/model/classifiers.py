"""Selectors that are classifiers: trees, or the scores of a model that runs elsewhere.

A rule's logit is the score of what it would decide. With one empty rule for each class, the
classifier decides wherever the guards leave a choice.
"""

from abc import abstractmethod
from collections.abc import Collection, Sequence

import numpy as np

from cmr_model.core.arrays import Floats, Indices, softmax
from cmr_model.data.columns import Score
from cmr_model.model.deciding import Decided
from cmr_model.model.perceivers import Perception
from cmr_model.model.selectors import Selector, chance_of_agreeing
from cmr_verify import InputError, Rulebook
from cmr_verify.toolkit import TREES_FILE, Ensemble, Output, with_trees

TINY = 1e-30


class Classifier(Selector):
    """It scores some `outputs`, each of which is a task being true, or being false.

    Attributes:
        rule_columns: For each rule, its column among the scores.
        units: For each class set or lone task, the columns of its tasks, and those of their
            scores. A lone task's scores are for no and for yes.
        scale: What turns a score into a logit. None if the scores are shares.
        tilt: What costs have added to each logit, and so must be left out of an estimate.
    """

    def __init__(
        self,
        rulebook: Rulebook,
        outputs: Sequence[Output],
        scale: float | None,
        tilt: Sequence[float] = (),
    ) -> None:
        places = {output: at for at, output in enumerate(outputs)}

        def column(task: str, value: bool) -> int:
            return places.get(Output(task, value), len(outputs))

        self.rulebook, self.scale = rulebook, scale
        self.tilt = np.append(tilt or np.zeros(len(outputs)), 0)
        rules = ((task.name, rule) for task in rulebook.tasks for rule in task.rules)
        self.rule_columns = np.array([column(task, not rule.never) for task, rule in rules])
        self.units: list[tuple[Indices, Indices]] = []
        for unit in rulebook.units:
            tasks = [rulebook.position[task.name] - len(rulebook.concepts) for task in unit]
            scores = [column(unit[0].name, False)] * (len(unit) == 1)
            scores += [column(task.name, True) for task in unit]
            self.units.append((np.array(tasks), np.array(scores)))

    @abstractmethod
    def class_scores(self, seen: Perception) -> Floats:
        """`[rows, outputs + 1]`. The last is the 0 of whatever has no score."""

    def scored(self, seen: Perception) -> Perception:
        return seen._replace(scores=self.class_scores(seen))

    def logits(self, seen: Perception) -> Floats:
        assert seen.scores is not None
        return seen.scores[:, self.rule_columns]

    def scores(
        self, seen: Perception, logits: Floats | None, decided: Decided
    ) -> tuple[Floats, Floats]:
        assert seen.scores is not None
        found, estimates = seen.scores.astype(float), np.zeros(decided.tasks.shape, np.float32)
        for tasks, columns in self.units:
            if self.scale is None:
                shares = found[:, columns] + TINY
                chances = shares / shares.sum(1, keepdims=True)
            else:
                chances = softmax((self.scale * found - self.tilt)[:, columns].T).T
            estimates[:, tasks] = chances[:, -len(tasks) :]
        units = (tasks for tasks, _ in self.units)
        return estimates, chance_of_agreeing(estimates, decided.tasks, units)


class Trees(Classifier):
    """Trees over the concepts, which the verifier can see into."""

    file_name = TREES_FILE

    def __init__(self, rulebook: Rulebook, ensemble: Ensemble, tilt: Sequence[float]) -> None:
        scale = ensemble.scale if ensemble.link == "softmax" else None
        super().__init__(rulebook, ensemble.outputs, scale, tilt)
        self.ensemble = ensemble
        self._columns = [rulebook.position[name] for name in ensemble.inputs]

    @property
    def reads(self) -> Collection[str]:
        return self.ensemble.inputs

    def class_scores(self, seen: Perception) -> Floats:
        return self.ensemble.scores(seen.concepts[:, self._columns])

    def file(self) -> bytes:
        return self.ensemble.to_bytes()

    def bound(self, rulebook: Rulebook) -> Rulebook:
        return with_trees(rulebook, self.ensemble)


class GivenScores(Classifier):
    """The score `columns` of a table. A single probability leaves the rest to the other class."""

    def __init__(self, rulebook: Rulebook, columns: Sequence[Score]) -> None:
        outputs = [Output(each.task, not each.against) for each in columns]
        self.columns, self.score_count = columns, len(columns)
        self.adds_the_rest = len(columns) == 1 and not columns[0].logit
        if self.adds_the_rest:
            (own,) = outputs
            rivals = (task.name for task in rulebook.unit_of[own.task] if task.name != own.task)
            outputs.append(next(map(Output, rivals), own._replace(value=not own.value)))
        super().__init__(rulebook, outputs, 1.0 if columns[0].logit else None)

    @property
    def reads(self) -> Collection[str]:
        return ()

    def class_scores(self, seen: Perception) -> Floats:
        if seen.scores is None:
            raise InputError(
                "this model decides by a classifier's scores", "pass a table with its columns"
            )
        rest = [1 - seen.scores] if self.adds_the_rest else []
        return np.hstack([seen.scores, *rest, np.zeros((len(seen.scores), 1))])
