"""What a plain classifier makes of the same rows: the alternative to a model with a proof."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from cmr_model.assurance.rates import measure, truth_of
from cmr_model.assurance.record import Breaks, Figures
from cmr_model.core import flags
from cmr_model.core.arrays import Bools, Floats
from cmr_model.core.evaluation import score
from cmr_model.core.samples import Labelled
from cmr_model.learn.classifiers.boosting import booster
from cmr_model.learn.search.rows import MOST_ROWS
from cmr_model.model.rule_model import RuleModel
from cmr_verify.toolkit import column_of, some_of

_MOST_BOOSTED = 20  # classes and tasks, since each takes its own trees
_MOST_SWEPT, _STEPS = 500, 12  # rows, and values of a column, for a statement about two inputs
_AUC_GAP = 0.02


class Features(NamedTuple):
    """The inputs of some rows. `columns` names those of a table, which `categorical` describes."""

    values: Floats
    tasks: Floats
    columns: Sequence[str] = ()
    categorical: Sequence[bool] = ()


@dataclass(frozen=True)
class Alternative:
    """A model beside a plain classifier.

    Attributes:
        name: What the plain classifier is.
        rows: The held-out rows behind the figures.
        ours, theirs: The accuracy, AUC and log loss of each.
        margin: Two standard errors of the difference between their accuracies.
        breaks: For each enforced requirement, how often each breaks it.
        advice: The option that closes the gap, if the model is clearly behind.
    """

    name: str
    rows: int
    ours: Figures
    theirs: Figures
    margin: float
    breaks: tuple[Breaks, ...]
    advice: str | None

    def lines(self) -> Iterator[str]:
        """What `train` prints."""

        def both(spec: str, *values: float | None) -> list[str]:
            return ["undefined" if value is None else format(value, spec) for value in values]

        figures = zip(
            ("accuracy", "AUC of the estimate", "its log loss"), (".2%", ".2%", ".3f"), strict=True
        )
        table = [[f"on {self.rows:,} held-out rows", "this model", self.name]]
        for (title, spec), *values in zip(figures, self.ours, self.theirs, strict=True):
            table.append([title, *both(spec, *values)])
        for name, rows, *counts in self.breaks:
            cells = (
                "not measured" if count is None else f"{count:,} of {rows:,}" for count in counts
            )
            table.append([f"breaks {name}", *cells])
        first, second = (max(len(row[at]) for row in table) + 2 for at in (0, 1))
        yield ""
        yield from (f"{title:<{first}}{ours:<{second}}{theirs}" for title, ours, theirs in table)
        yield from filter(None, [self.advice])


def alternative(
    model: RuleModel, train: Features, held_out: Features, test: Labelled, seed: int
) -> Alternative:
    """Fit a plain classifier, and judge it on the `test` rows, whose inputs are `held_out`."""
    names, rulebook = model.vocabulary, model.state.rulebook
    units = [[names.task(task.name) for task in unit] for unit in rulebook.units]
    plain, attempt = _Plain(train, units, seed), model.attempt(test)
    ours, (tasks, scores) = attempt.said, plain.decide(held_out.values)
    theirs, labels = replace(ours, tasks=tasks, scores=scores), np.asarray(test.tasks)
    figures, right, breaks = [], [], []
    for said, decided in ((ours, attempt.decided), (theirs, True)):
        found = score(names.tasks, said.tasks, said.scores, test, names.exclusive, decided)
        figures.append(Figures(found.accuracy, found.auc, _log_loss(said.scores, labels, units)))
        right.append(((said.tasks == labels) | np.isnan(labels)).all(1) & decided)
    proof = model.current_proof()
    for each in proof.requirements if proof else ():
        own, other = (
            measure(each, truth_of(rulebook, said, test), said, 0.5, None, attempt.decided)
            for said in (ours, theirs)
        )
        breaks.append(Breaks(own.name, max(own.rows, other.rows), own.failures, other.failures))
    if model.specification and train.columns:
        breaks += _of_two_inputs(
            model, plain, held_out._replace(values=held_out.values[attempt.decided])
        )
    gains = right[1].astype(float) - right[0]
    margin = float(2 * gains.std() / len(gains) ** 0.5)
    is_behind = gains.mean() > max(margin, 0.005)
    is_behind |= (figures[1].auc or 0) - (figures[0].auc or 1) > _AUC_GAP and len(gains) >= 500
    advice = _advice(model, figures, bool(train.columns)) if is_behind else None
    return Alternative(plain.name, len(test), figures[0], figures[1], margin, tuple(breaks), advice)


class _Plain:
    """Boosting for a table with few classes, and otherwise logistic regression."""

    def __init__(self, train: Features, units: Sequence[Sequence[int]], seed: int) -> None:
        self._units, self._width = units, train.tasks.shape[1]
        is_boosted = bool(train.categorical) and self._width <= _MOST_BOOSTED
        self.name = "boosted trees" if is_boosted else "logistic regression"
        rows = np.random.default_rng(seed).permutation(len(train.values))[:MOST_ROWS]
        values, self._models = train.values[rows], list[Any]()
        self._used = [at for at, each in enumerate(values.T) if len(np.unique(each)) > 1]
        kinds = [bool(train.categorical) and train.categorical[at] for at in self._used]
        for unit in units:
            own = train.tasks[rows][:, unit]
            known = ~np.isnan(own[:, 0]) if len(unit) == 1 else (own == 1).any(1)
            classes = own[known, 0].astype(int) if len(unit) == 1 else (own[known] == 1).argmax(1)
            model = booster(classes, kinds, seed) if is_boosted else _linear(kinds)
            if len(np.unique(classes)) < 2 or not self._used:
                from sklearn.dummy import DummyClassifier

                model = DummyClassifier()
            with warnings.catch_warnings(action="ignore"):
                self._models.append(model.fit(values[known][:, self._used], classes))

    def decide(self, values: Floats) -> tuple[Bools, Any]:
        """Its decision and its probability for each task."""
        tasks, scores = np.zeros((2, len(values), self._width), np.float32)
        for unit, model in zip(self._units, self._models, strict=True):
            chances = np.zeros((len(values), max(len(unit), 2)))
            chances[:, model.classes_] = model.predict_proba(values[:, self._used])
            said = chances.argmax(1)[:, None] == np.arange(chances.shape[1])
            tasks[:, unit], scores[:, unit] = said[:, -len(unit) :], chances[:, -len(unit) :]
        return tasks > 0, scores


def _linear(is_categorical: Sequence[bool]) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore"), np.flatnonzero(is_categorical)
    columns = make_column_transformer(categories, remainder=numbers)
    strength = min(10 / max(len(is_categorical), 1), 1)  # More columns need more restraint.
    return make_pipeline(columns, LogisticRegression(C=strength, max_iter=300))


def _log_loss(scores: Floats, labels: Floats, units: Sequence[Sequence[int]]) -> float:
    losses = []
    for unit in units:
        own, chances = labels[:, unit], scores[:, unit].astype(float)
        if len(unit) == 1:
            own, chances = np.hstack([1 - own, own]), np.hstack([1 - chances, chances])
        losses += (-np.log(chances[own == 1].clip(1e-6))).tolist()
    return float(np.mean(losses))


def _of_two_inputs(model: RuleModel, plain: _Plain, held_out: Features) -> Iterator[Breaks]:
    """A row breaks one if some other value of a column shows it. Ours is proved never to."""
    assert model.specification is not None
    rulebook, values = model.state.rulebook, held_out.values[:_MOST_SWEPT]
    broken, unmeasured = dict[str, Bools](), set[str]()
    swept = cache(partial(_swept, plain, values))
    for each in model.specification.relations(rulebook, with_derived=False):
        groups = (rulebook.group_of.get(name) for name in each.concepts)
        read = zip(groups, each.concepts, strict=True)
        columns = {group.name if group else column_of(name) or name for group, name in read}
        whole = all(
            set(g.concepts) <= {*each.concepts} for g in rulebook.groups if g.name in columns
        )
        broken.setdefault(each.statement, np.zeros(len(values), bool))
        if each.kind == "rules_ignore" or each.is_conditional or not (whole and len(values)):
            unmeasured.add(each.statement)
        else:
            for at in (at for at, name in enumerate(held_out.columns) if name in columns):
                tried, decided = swept(at)
                true = decided[..., list(map(model.vocabulary.task, each.tasks))].any(-1)
                broken[each.statement] |= _broken(each.kind, values[:, at], tried, np.asarray(true))
    for name, rows in broken.items():
        yield Breaks(name, len(values), 0, None if name in unmeasured else int(rows.sum()))


def _swept(plain: _Plain, values: Floats, column: int) -> tuple[Floats, Bools]:
    """Other values of a column, and `[1 + values, rows, tasks]`: the decisions without and with."""
    own = values[:, column]
    tried = np.unique(own[~np.isnan(own)])
    tried = tried[np.linspace(0, len(tried) - 1, min(len(tried), _STEPS)).astype(int)]
    changed = np.repeat(values[None], len(tried) + 1, 0)
    changed[1:, :, column] = tried[:, None]
    return tried, plain.decide(np.concatenate(changed))[0].reshape(*changed.shape[:2], -1)


def _broken(kind: str, own: Floats, tried: Floats, decided: Bools) -> Bools:
    change = decided[1:].astype(int) - decided[0]
    trend = change * np.sign(tried[:, None] - own)
    against = {"increasing": trend < 0, "decreasing": trend > 0, "independent": change != 0}
    return np.asarray(against[kind].any(0))


def _advice(model: RuleModel, figures: Sequence[Figures], is_plain: bool) -> str:
    ours, theirs = figures
    lost, gap = (
        model.enforcement and model.enforcement.accuracy_loss,
        theirs.accuracy - ours.accuracy,
    )
    if lost and gap > 0 and lost > gap / 2 and (theirs.auc or 0) - (ours.auc or 0) <= _AUC_GAP:
        names = some_of(model.specification.names if model.specification else ())
        return f"The plain classifier is ahead, mostly by what it costs to meet {names}."
    option = flags.selector("trees" if is_plain else "both")
    if model.settings.selector in ("both", "embedding", "trees") and model.learner.is_fitted_here:
        option = f"{flags.scores}, and the scores of your own classifier"
    elif not is_plain and not model.learner.is_fitted_here:
        option = f"the {flags.scores} of a better classifier"
    return f"The plain classifier is clearly ahead. To close the gap, train with {option}."
