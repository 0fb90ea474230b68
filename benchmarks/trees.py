"""The time of a verdict on LightGBM models of Adult: python benchmarks/trees.py [TREES ...].

Each statement of properties/adult.prop is checked by itself, before and after `repair --guards`.
Times are CPU seconds. If dtai-veritas is installed, it is asked too where it can be: it maximises
a score over a box, so it takes the statements about one input, on a model whose categories are
one-hot columns. Both tools get that model in the rows marked "one-hot".
"""

import argparse
import math
from importlib.util import find_spec
from pathlib import Path
from time import process_time

import lightgbm
import pandas as pd

from cmr_verify import NoRepairError, Rulebook, check, import_trees, repair

ROOT = Path(__file__).resolve().parents[1]
TARGET = "income=>50K"
RISING = ("capital_gain", "education_num")
HIDDEN = ("sex", "race", "native_country")

# For Veritas: whether the statement is broken, or the cover met, by approving, and its boxes.
ON, OFF, UP = (1, 2), (0, 1), math.inf
JOBS = ("Federal-gov", "Local-gov", "Private", "Self-emp-inc", "Self-emp-not-inc", "State-gov")
NO_JOB = {f"workclass_{job}": OFF for job in JOBS}
FEDERAL = NO_JOB | {"workclass_Federal-gov": ON}
QUESTIONS = {
    "minors": (True, {"age": (-UP, 18)}),
    "debt_and_no_job": (True, {"capital_loss": (2000, UP), **NO_JOB}),
    "part_time": (True, {"hours_per_week": (-UP, 20), "capital_gain": (-UP, 5000.001)}),
    "young_needs_a_degree": (
        True,
        {"age": (-UP, 21), "education_num": (-UP, 13), "capital_gain": (-UP, 10000)},
    ),
    "wealthy_adults": (
        False,
        {"age": (18, UP), "capital_gain": (10000, UP), "capital_loss": (-UP, 2000)},
    ),
    "federal_staff": (
        False,
        {"education_num": (14, UP), "age": (35, UP), "hours_per_week": (40, UP), **FEDERAL},
    ),
    "wage_earners": (True, {"capital_gain": (-UP, 3000)}),
}


def fitted(table: pd.DataFrame, trees: int, constrained: bool) -> lightgbm.LGBMClassifier:
    rows = table.drop(columns="income")
    signs = [int(constrained and name in RISING) for name in rows]
    model = lightgbm.LGBMClassifier(
        n_estimators=trees, num_leaves=31, monotone_constraints=signs, n_jobs=1, verbose=-1
    )
    return model.fit(rows, table["income"] == ">50K")


def statements() -> dict[str, str]:
    """Each statement by its name, with the definitions that it may use."""
    text = (ROOT / "properties/adult.prop").read_text().replace(":\n    ", ": ")
    lets = [line for line in text.splitlines() if line.startswith("let ")]
    checks = [line for line in text.splitlines() if line.startswith(("property ", "cover "))]
    return {line.split()[1].rstrip(":"): "\n".join([*lets, line]) for line in checks}


def ours(rulebook: Rulebook, text: str, timeout: float) -> str:
    start = process_time()
    (result,) = check(rulebook, text=text, selector="exact", timeout=timeout).results
    return f"{result.verdict:9}{process_time() - start:6.2f} s"


def one_hot_text(name: str) -> str:
    """The box that Veritas gets, as a statement."""
    approving, box = QUESTIONS[name]
    bounds = [f'"{x}" >= {low}' for x, (low, _) in box.items() if low != -UP]
    bounds += [f'"{x}" < {high}' for x, (_, high) in box.items() if high != UP]
    return f'{" & ".join(bounds)} -> {"!" if approving else ""}"{TARGET}"'


def peer(model: lightgbm.LGBMClassifier, name: str, timeout: float) -> str:
    import veritas

    approving, box = QUESTIONS[name]
    start, trees = process_time(), veritas.get_addtree(model.booster_, silent=True)
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.stop_when_optimal, config.ignore_state_when_worse_than = False, 0.0
    config.stop_when_num_solutions_exceeds = 1
    places = {feature: place for place, feature in enumerate(model.feature_name_)}
    region = sorted((places[x], veritas.Interval(*bounds)) for x, bounds in box.items())
    search = config.get_search(trees if approving else trees.negate_leaf_values(), region)
    verdict = "unknown"
    while verdict == "unknown" and process_time() - start < timeout:
        reason = search.step_for(0.05, 100)
        if search.num_solutions():
            verdict = "violated"
        elif reason == veritas.StopReason.NO_MORE_OPEN:
            verdict = "holds"
        elif reason == veritas.StopReason.OUT_OF_MEMORY:
            break
    return f"{verdict:9}{process_time() - start:6.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", nargs="*", type=int, default=[100, 500])
    parser.add_argument("--data", default=ROOT.parent / "shared/data/tables/adult.csv.gz")
    parser.add_argument("--timeout", type=float, default=60)
    options = parser.parse_args()
    table = pd.read_csv(options.data).drop(columns=["fnlwgt", "education"])
    texts = [name for name in table.select_dtypes(exclude="number") if name != "income"]
    table = table.astype(dict.fromkeys(texts, "category"))
    for trees in options.trees:
        for constrained in (False, True):
            print(f"\n{trees} trees, {'with' if constrained else 'without'} monotone constraints")
            rulebook = import_trees(fitted(table, trees, constrained), TARGET)
            one_input = "\n".join(
                text.splitlines()[-1] for text in map(statements().get, QUESTIONS)
            )
            lets = statements()["minors"].splitlines()[:-1]
            start = process_time()
            try:
                text = "\n".join([*lets, one_input])
                guarded = repair(rulebook, text=text, guards=True).rulebook
            except NoRepairError as error:
                raise SystemExit(str(error)) from None
            print(f"  {'':24}{'imported':20}with guards, built in {process_time() - start:.1f} s")
            for name, text in statements().items():
                times = (ours(each, text, options.timeout) for each in (rulebook, guarded))
                print(f"  {name:24}{'   '.join(times)}", flush=True)
            if find_spec("veritas"):
                model = fitted(
                    pd.get_dummies(table, columns=texts, dtype=float), trees, constrained
                )
                rulebook = import_trees(model, TARGET)
                print(f"  {'one-hot':24}{'ours':20}Veritas")
                for name in QUESTIONS:
                    own = ours(rulebook, one_hot_text(name), options.timeout)
                    print(f"  {name:24}{own}   {peer(model, name, options.timeout)}", flush=True)


if __name__ == "__main__":
    main()
