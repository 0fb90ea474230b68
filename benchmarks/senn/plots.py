"""Draw docs/images/senn-*.png from the results of figures.py, and print their tables."""

import json
from pathlib import Path

import numpy as np
import torch
from matplotlib.patches import Patch

from cmr_model.research.audit.pictures import bars, drawing

RESULTS = Path(__file__).with_name("results")
IMAGES = Path(__file__).resolve().parents[2] / "docs" / "images"
METHODS = {
    "relevances": ("SENN, relevances", "#0072b2"),
    "contributions": ("SENN, contributions", "#56b4e9"),
    "lime": ("LIME", "#e69f00"),
    "shap": ("SHAP", "#009e73"),
}

Rows = dict[str, list[dict]]


def mnist(rows: Rows) -> None:
    penalties = sorted(rows, key=float)
    panels = {
        "accuracy": "test accuracy, %",
        "relevances continuous": "Lipschitz estimate: θ against h",
        "contributions continuous": "Lipschitz estimate: θ·h against x",
    }
    with drawing(IMAGES / "senn-mnist.png", 10, 3) as figure:
        for axes, (key, title) in zip(figure.subplots(1, 3), panels.items(), strict=True):
            values = np.array([[run[key] for run in rows[penalty]] for penalty in penalties])
            axes.plot(penalties, np.median(values, 1), color="#0072b2")
            axes.plot(penalties, values, "o", color="#0072b2", markersize=4)
            axes.set(title=title, xlabel="λ")
            if key == "relevances continuous":
                axes.set_yscale("symlog", linthresh=0.01)
                axes.yaxis.set_major_formatter("{x:g}")
            if key != "accuracy":
                axes.set_ylim(0, (3 if "relevances" in key else 1.1) * values.max())


def compas(rows: Rows) -> None:
    with drawing(IMAGES / "senn-compas.png", 10, 3.6) as figure:
        panels = figure.subplots(1, 3, sharex=True, sharey=True)
        for axes, penalty in zip(panels, ("0", "0.01", "0.1"), strict=True):
            run = rows[f"compas {penalty}"][0]
            sides = ("African_American = 0", "African_American = 1")
            bars(axes, torch.tensor(run["worst pair"]), run["names"], sides)
            axes.set(title=f"λ = {penalty}", xlabel="relevance")


def uci(rows: Rows) -> None:
    with drawing(IMAGES / "senn-uci.png", 10, 3.6) as figure:
        axes = figure.subplots()
        for offset, (method, (_, colour)) in enumerate(METHODS.items()):
            axes.boxplot(
                [np.concatenate([run["ratios"][method] for run in runs]) for runs in rows.values()],
                positions=np.arange(len(rows)) + 0.2 * offset - 0.3,
                widths=0.16,
                patch_artist=True,
                boxprops={"facecolor": colour},
                medianprops={"color": "black"},
            )
        axes.set(yscale="log", ylabel="Lipschitz estimate (lower is steadier)")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_xticks(range(len(rows)), list(rows))
        keys = [Patch(color=colour, label=label) for label, colour in METHODS.values()]
        figure.legend(handles=keys, loc="outside upper center", ncols=4)


def main() -> None:
    for path in sorted(RESULTS.glob("*.json")):
        rows: Rows = {}
        for key, run in json.loads(path.read_text()).items():
            rows.setdefault(key.rpartition("/")[0], []).append(run)
        for row, runs in rows.items():
            for name in (name for name, value in runs[0].items() if isinstance(value, float)):
                values = [run[name] for run in runs if name in run]
                listed = ", ".join(f"{value:.4g}" for value in values)
                print(f"{path.stem:8}{row:24}{name:28}mean {np.mean(values):<10.4g}{listed}")
        if plot := {"mnist": mnist, "compas": compas, "uci": uci}.get(path.stem):
            plot(rows)


if __name__ == "__main__":
    main()
