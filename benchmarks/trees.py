"""The time of a verdict on LightGBM models of Adult: python benchmarks/trees.py [TREES ...].

Each statement of properties/adult.prop is checked by itself, before and after `repair --guards`.
Most are violated, so three narrower ones follow, which are true or nearly so and need the solver.
Times are CPU seconds from a model that has been read, and the timeout is on the clock.

If dtai-veritas is installed, it is asked too where it can be: it maximises a score over a box, so
it takes the statements about one input, on a model whose categories are one-hot columns. Both tools
get that model and the same boxes in the rows under "one-hot". Veritas stops at its first solution,
and gets a focal_eps of 0.01, with which it finds one far sooner than with its default.
"""

import argparse
import math
from importlib.util import find_spec
from pathlib import Path
from time import monotonic, process_time

import lightgbm
import pandas as pd
from ortools.sat.python import cp_model  # noqa: F401 (loaded here, so that it is not timed)

from cmr_verify import Rulebook, check, import_trees, repair

ROOT = Path(__file__).resolve().parents[1]
TARGET = "income=>50K"
RISING = ("capital_gain", "education_num")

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
YOUNG = {"age": (-UP, 18), "education_num": (-UP, 10), "hours_per_week": (-UP, 21)}
GRADUATE = {"age": (30, 61), "education_num": (13, UP), "capital_gain": (10000, 30001)}
NARROW = {
    "pupils": (True, YOUNG | {"capital_gain": (-UP, 1), "capital_loss": (-UP, 1)}),
    "graduates_with_gains": (False, GRADUATE | {"capital_loss": (-UP, 1)}),
}
BOXES = QUESTIONS | NARROW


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


def premise(name: str) -> str:
    """A box in the property language."""
    box = BOXES[name][1]
    bounds = [f'"{x}" >= {low}' for x, (low, _) in box.items() if low != -UP]
    bounds += [f'"{x}" < {high}' for x, (_, high) in box.items() if high != UP]
    return " & ".join(bounds)


def claim(name: str) -> str:
    """What Veritas is asked, as a statement."""
    return f'{premise(name)} -> {"!" if BOXES[name][0] else ""}"{TARGET}"'


def peer(model: lightgbm.LGBMClassifier, trees: object, name: str, timeout: float) -> str:
    import veritas

    approving, box = BOXES[name]
    start, end = process_time(), monotonic() + timeout
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.stop_when_optimal, config.ignore_state_when_worse_than = False, 0.0
    config.stop_when_num_solutions_exceeds, config.focal_eps = 1, 0.01
    places = {feature: place for place, feature in enumerate(model.feature_name_)}
    region = sorted((places[x], veritas.Interval(*bounds)) for x, bounds in box.items())
    search = config.get_search(trees if approving else trees.negate_leaf_values(), region)
    verdict = "unknown"
    while verdict == "unknown" and monotonic() < end:
        reason = search.step_for(0.05, 100)
        if search.num_solutions():
            verdict = "violated"
        elif reason == veritas.StopReason.NO_MORE_OPEN:
            verdict = "holds"
        elif reason == veritas.StopReason.OUT_OF_MEMORY:
            break
    return f"{verdict:9}{process_time() - start:6.2f} s"


def time_statements(rulebook: Rulebook, timeout: float) -> None:
    policy = statements()
    lets = policy["minors"].splitlines()[:-1]
    one_input = [policy[name].splitlines()[-1] for name in QUESTIONS]
    start = process_time()
    guarded = repair(rulebook, text="\n".join(lets + one_input), guards=True).rulebook
    print(f"  {'':24}{'imported':20}with guards, built in {process_time() - start:.1f} s")
    for name, text in policy.items():
        times = (ours(each, text, timeout) for each in (rulebook, guarded))
        print(f"  {name:24}{'   '.join(times)}", flush=True)
    blind = f'property given {premise("pupils")}: independent("{TARGET}", group(sex))'
    for name, text in (
        {name: claim(name) for name in NARROW} | {"blind_to_pupils_sex": blind}
    ).items():
        print(f"  {name:24}{ours(rulebook, text, timeout)}", flush=True)


def time_beside_veritas(model: lightgbm.LGBMClassifier, timeout: float) -> None:
    import veritas

    rulebook, trees = import_trees(model, TARGET), veritas.get_addtree(model.booster_, silent=True)
    print(f"  {'one-hot':24}{'ours':20}Veritas")
    for name in BOXES:
        own = ours(rulebook, claim(name), timeout)
        print(f"  {name:24}{own}   {peer(model, trees, name, timeout)}", flush=True)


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
            time_statements(rulebook, options.timeout)
            if find_spec("veritas"):
                one_hot = pd.get_dummies(table, columns=texts, dtype=float)
                time_beside_veritas(fitted(one_hot, trees, constrained), options.timeout)


if __name__ == "__main__":
    main()
