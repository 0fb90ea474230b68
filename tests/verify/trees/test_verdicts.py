"""Every verdict agrees with enumeration through the library's own `predict`."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from cmr_verify import check, import_trees, repair
from tests.verify.trees.models import JOBS, KINDS, WITH_CATEGORIES, classifier, decided, table


class Grid:
    """All the inputs that a model can tell apart, as an array [a, job, b]."""

    def __init__(self, kind, rulebook):
        blank = [] if kind == "boosting" else [np.nan]
        self.is_named = kind in WITH_CATEGORIES

        def numbers(name):
            cuts = [float(cut.value) for cut in rulebook.numbers[name].cuts.values()]
            near = [
                x
                for c in cuts
                if abs(c) < 1e30
                for x in (np.nextafter(c, -9), c, np.nextafter(c, 9))
            ]
            huge = [1e301] * any(c > 1e30 for c in cuts)
            return [*sorted({*near, *huge, -2.0, 0.0, 0.05, 0.25, 1.0, 3.0}), *blank]

        self.jobs = [*JOBS, None, "spy"] if self.is_named else numbers("job")
        self.axes = {"a": numbers("a"), "job": self.jobs, "b": numbers("b")}
        self.shape = tuple(map(len, self.axes.values()))
        self.rows = pd.DataFrame(list(product(*self.axes.values())), columns=list(self.axes))
        self.a, self.b = (self.rows[name].to_numpy().reshape(self.shape) for name in "ab")
        self.job = (
            (self.rows["job"] == ("cook" if self.is_named else 1)).to_numpy().reshape(self.shape)
        )
        self.blank = len(blank)


def predicted(model, rows):
    """Through the library. XGBoost takes a category that it has not seen only as a code."""
    if rows["job"].map(lambda job: isinstance(job, str)).any() or is_named(model):
        codes = rows["job"].map(lambda j: np.nan if pd.isna(j) else [*JOBS, j].index(j))
        if hasattr(model, "get_booster"):
            return model.predict(rows.assign(job=codes).to_numpy(float))
        known = rows["job"].where(rows["job"].isin(JOBS) | rows["job"].isna(), "spy")
        rows = rows.assign(job=pd.Categorical(known, [*JOBS, "spy"]))
    return model.predict(rows.astype({"a": float, "b": float}))


def is_named(model):
    return type(model).__name__.startswith(("LGBM", "XGB", "Hist"))


def statements(grid, classes):
    """Each with whether it holds, given for each row whether the task is true."""
    a, b, job = grid.a, grid.b, grid.job
    cook = "job == cook" if grid.is_named else "job == 1"
    y = "y" if classes == 2 else '"y=1"'

    def steps(true, axis, among=True):
        present = slice(0, grid.shape[axis] - grid.blank)
        return np.diff((true & among).astype(int).swapaxes(0, axis)[present], axis=0)

    def same(true, *axes):
        return (true.all(axes) == true.any(axes)).all()

    return {
        f"a < 0 -> !{y}": lambda t: not t[a < 0].any(),
        f"a >= 1 & b > 0.05 & {cook} -> {y}": lambda t: t[(a >= 1) & (b > 0.05) & job].all(),
        f"a == 0.25 & {cook} & b <= 0 -> !{y}": lambda t: not t[(a == 0.25) & job & (b <= 0)].any(),
        f"(a > 1 | a < 0) & b == 0 & {cook} -> {y}": lambda t: t[
            ((a > 1) | (a < 0)) & (b == 0) & job
        ].all(),
        f"cover {y} & a == 1 & {cook}": lambda t: t[(a == 1) & job].any(),
        f"cover !{y} & a > 1 & b >= 0 & {cook}": lambda t: not t[(a > 1) & (b >= 0) & job].all(),
        f"increasing({y}, group(a))": lambda t: (steps(t, 0) >= 0).all(),
        f"decreasing({y}, group(a))": lambda t: (steps(t, 0) <= 0).all(),
        f"property given {cook}: increasing({y}, group(b))": lambda t: (
            steps(t, 2, job) >= 0
        ).all(),
        f"property given {cook}: decreasing({y}, group(a))": lambda t: (
            steps(t, 0, job) <= 0
        ).all(),
        f"independent({y}, group(b))": lambda t: same(t, 2),
        f"independent({y}, group(b), group(job))": lambda t: same(t, 1, 2),
        f"property given a > 1: independent({y}, group(job))": lambda t: same(t & (a > 1), 1),
    }


def agree(kind, seed, classes, guarded=False, **settings):
    """The verdicts that were compared."""
    frame, labels = table(seed, kind, classes, levels=3)
    model = classifier(kind, trees=2 + seed % 3, depth=2, **settings).fit(frame, labels)
    rulebook = import_trees(model, "y")
    y = "y" if classes == 2 else '"y=1"'
    if guarded:
        text = f"a < 0 & b > 0.05 -> !{y}\na > 1 & b <= 0 -> {y}"
        rulebook = repair(rulebook, text=text, guards=True).rulebook
    grid = Grid(kind, rulebook)

    def truth(rows):
        true = predicted(model, rows) == 1
        if guarded:
            true &= ~((rows["a"] < 0) & (rows["b"] > 0.05)).to_numpy()
            true |= ((rows["a"] > 1) & (rows["b"] <= 0)).to_numpy()
        return true

    true = truth(grid.rows)
    assert (true == (decided(rulebook, grid.rows) == 1)).all()
    expected = statements(grid, classes)
    report = check(rulebook, text="\n".join(expected), selector="exact")
    for (text, holds), result in zip(expected.items(), report.results, strict=True):
        assert result.verdict == ("holds" if holds(true.reshape(grid.shape)) else "violated"), text
        for witness in filter(None, [result.witness, result.witness and result.witness.other]):
            row = pd.DataFrame([witness.row]).astype({"a": float, "b": float})
            assert truth(row)[0] == witness.tasks[y.strip('"')], text
    return [result.verdict for result in report.results]


@pytest.fixture(autouse=True)
def _solver():
    pytest.importorskip("ortools")


@pytest.fixture(params=["all methods", "solver alone"])
def methods(request, monkeypatch):
    if request.param == "solver alone":
        monkeypatch.setattr("cmr_verify.trees.engine.ATTEMPTS", 0)
        for name in ("_bounds", "_trends"):
            monkeypatch.setattr(f"cmr_verify.trees.engine.TreeEngine.{name}", lambda *_: [])


@pytest.mark.parametrize(
    ("kind", "classes", "guarded"),
    [("lightgbm", 2, False), ("xgboost", 3, True), ("tree", 2, True)],
)
def test_a_few_ensembles(kind, classes, guarded, methods):
    assert set(agree(kind, 1, classes, guarded)) == {"holds", "violated"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_generated_ensembles(kind, methods):
    verdicts = []
    for seed, (classes, guarded) in enumerate(product([2, 3], [False, True]), 2):
        verdicts += agree(kind, seed, classes, guarded)
    assert set(verdicts) == {"holds", "violated"}


@pytest.mark.parametrize("sign", [1, -1])
def test_monotone_constraints(sign, methods):
    verdicts = agree("lightgbm", 4, 2, monotone_constraints=[sign, 0, 0])
    assert verdicts[6 if sign > 0 else 7] == "holds"
