"""A user's scikit-learn classifier, as a source of score columns.

A run cannot store its code. It keeps a description instead: the type of each feature, and a probe.
That is some made-up rows with their scores, by which the classifier is known when it comes again.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cmr_model.core import flags
from cmr_model.core.arrays import Floats, softmax
from cmr_model.data.sources import read_table
from cmr_model.data.spellings import MISSING, truth
from cmr_model.data.table import Table
from cmr_verify import InputError

KEY, VERSION = "classifier", 1  # in a model's preprocessing
_PROBE_ROWS = 64
_COMMON = 5  # rows that must have a text, for the probe to hold it
_TOLERANCE = 1e-6
_MOST_FAILURES = 500  # calls that may fail, in the search for the rows that it cannot score


@dataclass(frozen=True, eq=False)
class OwnClassifier:
    """A fitted `estimator`, and the JSON that describes it."""

    estimator: Any
    description: Mapping[str, Any]

    @classmethod
    def of(
        cls, estimator: Any, frame: pd.DataFrame, takes_array: bool, columns: Sequence[str | None]
    ) -> Self:
        """For an `estimator` that takes such a `frame`, or if `takes_array` its values.

        `columns` names the score column of each of its classes, or is None where one has none.
        """
        description = {
            "version": VERSION,
            "features": [_described(str(name), values) for name, values in frame.items()],
            "takes_array": takes_array,
            "columns": list(columns),
            "probe": _made_up(frame),
        }
        with suppress(Exception):  # It is the user's code. Without scores, no run is saved.
            description["scores"] = cls(estimator, description)._probed().tolist()
        return cls(estimator, description)

    @classmethod
    def restored(cls, estimator: Any, description: Mapping[str, Any]) -> Self:
        """If the `estimator` is the one that was described."""
        if description["version"] != VERSION:
            raise InputError("the run's classifier is of a newer version", "upgrade cmr-verify")
        if estimator is None:
            hint = f"pass it again, with {flags.encoder_from}"
            raise InputError(
                "this run decides by your own classifier, which a run cannot store", hint
            )
        found, fact = cls(estimator, description), "this is not the classifier that the run was"
        try:
            is_same = np.allclose(found._probed(), description["scores"], 0, _TOLERANCE)
        except Exception as error:  # It is the user's code.
            raise InputError(f"{fact} made with: {type(error).__name__}: {error}") from None
        if not is_same:
            raise InputError(f"{fact} made with: its scores differ", "pass that one, or fit again")
        return found

    def require_pinned(self) -> None:
        """Refuse to store a classifier that could not be known again."""
        if "scores" not in self.description:
            fact = "the classifier fails on made-up rows, so a run could not tell it from another"
            raise InputError(fact, 'let it take unknown values, as handle_unknown="ignore" does')

    def scores(self, rows: Any) -> dict[str, Floats]:
        """The score columns for `rows`, which are as the estimator takes them."""
        columns = zip(self.description["columns"], self._chances(rows).T, strict=True)
        return {name: values for name, values in columns if name is not None}

    def scored(self, table: Table) -> Table:
        """The table with the score columns. A row that the classifier refuses has none."""
        names = [name for name in self.description["columns"] if name is not None]
        if not len(table) or all(name in table.columns for name in names):
            return table
        frame, is_readable = self._frame(table)
        scores = pd.DataFrame(np.nan, frame.index, names)
        waiting, failures = [np.flatnonzero(is_readable)], 0
        while waiting:
            if not len(rows := waiting.pop()):
                continue
            try:
                scores.iloc[rows] = pd.DataFrame(self.scores(self._given(frame.iloc[rows])))
            except Exception as error:  # It is the user's code.
                failures += 1
                if failures > _MOST_FAILURES or len(table) == 1:
                    fact = f"the classifier fails on {table.name}: {type(error).__name__}: {error}"
                    raise InputError(fact) from None
                waiting += np.array_split(rows, 2) if len(rows) > 1 else []
        return self.added(table, scores)

    @staticmethod
    def added(table: Table, scores: Any) -> Table:
        """The table with more columns."""
        more = read_table(pd.DataFrame(scores)).columns
        return replace(table, columns=table.columns | more)

    def _chances(self, rows: Any) -> Floats:
        """`[rows, classes]`. The class that it predicts is the likeliest, whatever its cut-off."""
        estimator = self.estimator
        said = np.ravel(estimator.predict(rows))[:, None] == np.asarray(estimator.classes_)
        chances = said.astype(float)
        if hasattr(estimator, "predict_proba"):
            chances = np.asarray(estimator.predict_proba(rows), float).clip(0, 1)
        elif hasattr(estimator, "decision_function"):
            margins = np.asarray(estimator.decision_function(rows), float)
            margins = np.column_stack([0 * margins, margins]) if margins.ndim == 1 else margins
            chances = softmax(margins.T).T if margins.shape == said.shape else chances
        return lifted(chances, said)

    def _probed(self) -> Floats:
        table = read_table(pd.DataFrame(self.description["probe"]))
        return self._chances(self._given(self._frame(table)[0]))

    def _given(self, frame: pd.DataFrame) -> Any:
        """With the types that the features had in training, as far as their values allow."""
        frame = frame.copy()
        for each in self.description["features"]:
            values = frame[each["name"]]
            if "categories" in each:
                named = {str(value): value for value in each["categories"]}
                kind = pd.CategoricalDtype(each["categories"], each["ordered"])
                frame[each["name"]] = values.map(named.get).astype(kind)
            elif each["kind"] == "f" or (each["kind"] != "O" and (values % 1 == 0).all()):
                frame[each["name"]] = values.astype(each["dtype"])
        return frame.to_numpy() if self.description["takes_array"] else frame

    def _frame(self, table: Table) -> tuple[pd.DataFrame, Any]:
        """Its features as floats or texts, and the rows in which all could be read."""
        columns, is_readable = {}, ~np.isin(table.rows, [*table.ragged])
        for each in self.description["features"]:
            cells, texts = table.values(each["name"]), table.columns[table.require(each["name"])]
            if each["kind"] == "O":
                values = texts.written()
                values[~cells.present & ~np.isin(values, each["not_missing"])] = np.nan
                if each.get("numeric"):  # A file may write the category 2 as 2.0.
                    numbers = cells.spread(cells.texts.numbers("."), np.nan)
                    named = {float(value): str(value) for value in each["categories"]}
                    values = np.array([named.get(number, np.nan) for number in numbers], object)
            else:
                if each["kind"] == "b":
                    truths = cells.map(lambda text: {True: 1, False: 0, None: -1}[truth(text)], -1)
                    values = np.where(truths < 0, np.nan, truths)
                else:
                    mark = cells.texts.decimal or table.layout.decimal or "."
                    values = cells.spread(cells.texts.numbers(mark), np.nan)
                is_readable &= np.isnan(values) != cells.present
            columns[each["name"]] = values
        return pd.DataFrame(columns), is_readable


def lifted(chances: Floats, said: Any) -> Floats:
    """The `chances`, with the class that is `said` raised to be the likeliest where it is not."""
    gap = np.where(said, -1, chances).max(1) - (chances * said).sum(1)
    raised = chances + said * np.where(gap >= 0, gap + 1e-6, 0)[:, None]
    shares: Floats = np.where(gap[:, None] >= 0, raised / raised.sum(1, keepdims=True), chances)
    return shares


def _described(name: str, values: "pd.Series[Any]") -> dict[str, Any]:
    values = values.infer_objects()
    if values.dtype.kind in "biuf":
        return {"name": name, "kind": values.dtype.kind, "dtype": str(values.dtype)}
    words = sorted(set(values.dropna().astype(str)).intersection(MISSING))
    found: dict[str, Any] = {"name": name, "kind": "O", "not_missing": words}
    if isinstance(values.dtype, pd.CategoricalDtype):
        listed = values.cat.categories
        numeric = listed.dtype.kind in "iuf"
        categories = listed.tolist() if listed.dtype.kind in "biuf" else list(map(str, listed))
        found |= {"categories": categories, "ordered": values.cat.ordered, "numeric": numeric}
    return found


def _made_up(frame: pd.DataFrame) -> dict[str, list[Any]]:
    """Each column is drawn by itself, from rounded quantiles or common texts. No row is real."""
    random, columns = np.random.default_rng(0), {}
    for name, values in frame.infer_objects().items():
        present: Any = values.dropna()
        pool: list[Any]
        if values.dtype.kind in "iuf" and len(present):
            quantiles = np.quantile(present.astype(float), np.arange(1, 10) / 10, method="nearest")
            pool = [float(f"{each:.2g}") for each in quantiles]
            counts = present.value_counts()
            pool = counts.index[counts >= _COMMON].tolist() or pool if len(counts) < 50 else pool
        else:
            counts = present.value_counts()[:50]
            common = counts.index[counts >= _COMMON].tolist()
            pool = [each if isinstance(each, int | float) else str(each) for each in common]
        pool = pool or ["It was good.", "It was bad.", "none of it"]
        columns[str(name)] = [pool[at] for at in random.integers(len(pool), size=_PROBE_ROWS)]
    return columns
