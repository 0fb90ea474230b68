"""Two suites of tables with default settings, beside a tree and boosting; Adult; whole processes.

python -m benchmarks.tables accuracy|adult|ranking|speed --data-dir DIR
"""

import argparse
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from cmr_model import train
from cmr_verify import certify, validate

ROOT = Path(__file__).resolve().parents[1]
UCI = "heart-cleveland pima-diabetes breast-cancer-wisconsin ionosphere wine glass yeast"
OTHERS = "adult bank-marketing car german-credit kr-vs-kp penguins spambase telco-churn"
SECOND = (
    "australian-credit banknote dermatology early-diabetes hypothyroid magic nursery "
    "taiwan-credit votes wine-quality"
)
SUITES = {
    "first": [f"uci/{n}.csv" for n in UCI.split()] + [f"tables/{n}.csv.gz" for n in OTHERS.split()],
    "second": [f"tables-2/{n}.csv.gz" for n in SECOND.split()],  # not used to develop the search
}
ADULT = {"target": "income", "positive": ">50K", "ignore": ["fnlwgt", "education"]}
POLICY, HIDDEN = ROOT / "properties/adult.prop", ["sex", "race", "native_country"]
RISING = ["capital_gain", "education_num"]
RANKED = {  # the target, its positive class, and the columns to leave out
    "tables/adult": ("income", ">50K", ["fnlwgt"]),
    "tables/bank-marketing": ("subscribed", "yes", ["duration"]),
    "tables-2/taiwan-credit": ("default", "yes", []),
    "tables/telco-churn": ("Churn", "Yes", []),
}


def read(path: Path) -> pd.DataFrame:
    """With the target as `y`, the last column, and no class of under five rows."""
    frame = pd.read_csv(path, na_values=["?", " "])
    frame = frame.drop(columns=["sequence_name", "fnlwgt"], errors="ignore")
    labels = frame.pop(frame.columns[-1])
    frame = frame.assign(y=(labels > 0 if "heart" in path.name else labels).astype(str))
    return frame[frame.y.map(frame.y.value_counts()) >= 5]


def ours(rows: pd.DataFrame, test: pd.DataFrame, selector: str) -> dict[str, float]:
    """Accuracy, rules with the default, and rows with no class. One that is refused is wrong."""
    model = train(rows, "y", test_fraction=0, selector=selector, device="cpu")
    said = model.decide(test)["class"]
    right = (said == "y=" + test.y).sum()
    rules = sum(not rule.never for task in model.rulebook.tasks for rule in task.rules)
    return {
        f"{selector} %": 100 * right / len(test),
        f"{selector} size": rules,
        f"{selector} undecided": said.isna().sum(),
    }


def peers(frame: pd.DataFrame, rows: np.ndarray, test: np.ndarray) -> dict[str, float]:
    """A tree of 3 to 32 leaves, chosen by three-fold cross-validation; boosting at its defaults."""
    inputs = pd.get_dummies(frame.drop(columns="y")).astype(float)
    sizes = {"max_leaf_nodes": [3, 4, 6, 8, 12, 16, 24, 32]}
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    tree = GridSearchCV(DecisionTreeClassifier(random_state=0), sizes, cv=folds)
    boosting = HistGradientBoostingClassifier(random_state=0)
    figures = {}
    for name, peer in (("boosting", boosting), ("tree", tree)):
        model = make_pipeline(SimpleImputer(strategy="median"), peer)
        model.fit(inputs.iloc[rows], frame.y.iloc[rows])
        figures[f"{name} %"] = 100 * model.score(inputs.iloc[test], frame.y.iloc[test])
    return figures | {"tree leaves": tree.best_estimator_.get_n_leaves()}


def cross_validated(frame: pd.DataFrame, selectors: list[str], with_peers: bool) -> pd.Series:
    """The means over five folds, or the first fold alone of a table with over 3,000 rows."""
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(frame, frame.y))
    results = []
    for rows, test in folds[: 1 if len(frame) > 3000 else 5]:
        figures = peers(frame, rows, test) if with_peers else {}
        for selector in selectors:
            figures |= ours(frame.iloc[rows], frame.iloc[test], selector)
        results.append(figures)
    return pd.DataFrame(results).mean()


def accuracy(data: Path, suites: list[str], selectors: list[str], with_peers: bool) -> None:
    """For each suite, the figures of its tables and their means."""
    for suite in suites:
        start, results = time.process_time(), {}
        for file in SUITES[suite]:
            name = Path(file).name.split(".")[0]
            results[name] = cross_validated(read(data / file), selectors, with_peers)
            print(name, results[name].round(1).tolist(), file=sys.stderr, flush=True)
        table = pd.DataFrame(results).T
        table.loc["mean"] = table.mean()
        print(f"The {suite} suite, in {time.process_time() - start:.0f} CPU seconds")
        print(table.round(2).to_string(), flush=True)


def adult(data: Path) -> None:
    """On the fifth of the rows that `train` holds out."""
    path, policy = data / "tables/adult.csv.gz", POLICY
    for seed in (1, 2, 3):
        with TemporaryDirectory() as folder:
            run, proofs = Path(folder, "run"), Path(folder, "proofs")
            enforced = train(path, **ADULT, seed=seed, enforce=policy, out=run).held_out
            checked = proofs, run / "rulebook.json", policy
            certified = certify(*checked, strict=True).ok and validate(*checked, strict=True).ok
        free = train(path, **ADULT, seed=seed).held_out
        dear = train(path, **ADULT, seed=seed, cost="<=50K=5").held_out
        (task,) = dear.tasks
        missed = task.positives * (1 - task.recall)
        wrongly = (1 - task.accuracy) * dear.examples - missed
        print(
            f"seed {seed}: enforced {enforced.accuracy:.2%}, certified {certified}; "
            f"free {free.accuracy:.2%}, AUC {free.auc:.3f}; "
            f"cost {(missed + 5 * wrongly) / dear.examples:.3f} a row",
            flush=True,
        )


def ranking(data: Path) -> None:
    """The AUC on a fifth of the rows, beside LightGBM stopped early on a tenth of the rest."""
    for name, (target, positive, ignored) in RANKED.items():
        frame = pd.read_csv(data / f"{name}.csv.gz", na_values=["?", " "]).drop(columns=ignored)
        found = np.mean([ranked(frame, target, positive, seed) for seed in (1, 2, 3)], 0)
        print(f"{name}: trees {found[0]:.4f}, LightGBM {found[1]:.4f}", flush=True)
    target, positive, _ = RANKED["tables/adult"]
    frame = pd.read_csv(data / "tables/adult.csv.gz", na_values="?").drop(columns=ADULT["ignore"])
    found = np.mean([ranked(frame, target, positive, seed, POLICY) for seed in (1, 2, 3)], 0)
    print(f"with adult.prop: trees {found[0]:.4f}, LightGBM {found[1]:.4f}")


def ranked(
    frame: pd.DataFrame, target: str, positive: object, seed: int, policy: Path | None = None
) -> tuple[float, float]:
    """Under the policy, LightGBM gets its monotone constraints, and lacks its hidden columns."""
    import lightgbm

    rows, test = train_test_split(frame, test_size=0.2, stratify=frame[target], random_state=seed)
    options = {"positive": positive, "selector": "trees", "enforce": policy, "seed": seed}
    model = train(rows, target, test_fraction=0, **options)
    own = model.decide(test).filter(like="label_estimate:").iloc[:, 0].fillna(0.5)
    inputs = frame.drop(columns=[target, *(HIDDEN if policy else [])])
    inputs = inputs.astype(dict.fromkeys(inputs.select_dtypes(exclude="number"), "category"))
    labels, signs = frame[target] == positive, [int(bool(policy) and n in RISING) for n in inputs]
    fit, stop = train_test_split(rows.index, test_size=0.1, random_state=seed)
    peer = lightgbm.train(
        {"objective": "binary", "monotone_constraints": signs, "verbose": -1, "num_threads": 1},
        lightgbm.Dataset(inputs.loc[fit], labels[fit]),
        1000,
        [lightgbm.Dataset(inputs.loc[stop], labels[stop])],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )
    theirs = peer.predict(inputs.loc[test.index])
    return roc_auc_score(labels[test.index], own), roc_auc_score(labels[test.index], theirs)


def write_large(path: Path, rows: int) -> None:
    """Twenty numbers and ten categories, of which five decide, as CSV and as Parquet."""
    random = np.random.default_rng(0)
    columns = {f"n{at}": random.normal(50, 15, rows).round(at % 3) for at in range(20)}
    columns |= {f"c{at}": random.choice(list("abcdefgh")[: 3 + at % 6], rows) for at in range(10)}
    frame = pd.DataFrame(columns)
    score = (frame.n0 - frame.n1) / 10 + 2 * (frame.c0 == "a") * (frame.n2 > 55) - (frame.c1 == "b")
    frame["y"] = np.where(score + random.logistic(size=rows) > 0, "yes", "no")
    frame.to_csv(path, index=False)
    frame.to_parquet(path.with_suffix(".parquet"), row_group_size=122_880)  # as DuckDB's are


def timed(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of one Python process."""
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def report(title: str, *arguments: object, runs: int = 1) -> None:
    """Print the median run of a process."""
    seconds, memory = sorted(timed(*arguments) for _ in range(runs))[runs // 2]
    print(f"{title}: {seconds:.2f} s, {memory:,.0f} MB", flush=True)


DUCKDB = """
import duckdb, sys
query, data, output = sys.argv[1:]
duckdb.sql(f"CREATE VIEW given AS FROM '{data}'")
duckdb.sql(open(query).read()).write_csv(output)
"""


def speed(data: Path) -> None:
    """Training, and deciding a million rows beside DuckDB's run of the exported query."""
    with TemporaryDirectory() as folder:
        run, query, output = (Path(folder, name) for name in ("run", "model.sql", "said.csv"))
        sizes = {Path(folder, f"{rows}.csv"): rows for rows in (1_000_000, 3_000_000)}
        # In a process of its own, since a child starts with its parent's peak memory.
        for path, rows in sizes.items():
            code = f"from {__spec__.name} import *; write_large(Path({str(path)!r}), {rows})"
            subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
        million, more = sizes
        for path, *options in (
            (data / "tables/german-credit.csv.gz", "class"),
            (data / "tables/adult.csv.gz", "income", "--ignore", "fnlwgt"),
            (data / "tables/adult.csv.gz", "income", "--ignore", "fnlwgt", "--selector", "trees"),
            (million, "y"),
        ):
            training = "train", path, "--target", *options, "--out", run, "--overwrite"
            report(f"train {path.name}", "-m", "cmr_model", *training)
        exporting = "export", run, "--output", query, "--dialect", "duckdb", "--table", "given"
        timed("-m", "cmr_model", *exporting)
        for suffix in (".csv", ".parquet"):
            for path, runs in ((million.with_suffix(suffix), 5), (more.with_suffix(suffix), 1)):
                predicting = "-m", "cmr_model", "predict", run, path, "--output", output
                report(f"predict {path.name}", *predicting, runs=runs)
            given = query, million.with_suffix(suffix), Path(folder, "queried.csv")
            report(f"DuckDB {given[1].name}", "-c", DUCKDB, *given, runs=5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "adult", "ranking", "speed"])
    parser.add_argument(
        "--data-dir", type=Path, required=True, help="with uci/, tables/, tables-2/"
    )
    parser.add_argument("--selectors", nargs="+", default=["rules", "trees"])
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--no-peers", action="store_true", help="skip the tree and boosting")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.part == "accuracy":
        accuracy(given.data_dir, given.suites, given.selectors, not given.no_peers)
    elif given.part == "adult":
        adult(given.data_dir)
    elif given.part == "ranking":
        ranking(given.data_dir)
    else:
        speed(given.data_dir)
