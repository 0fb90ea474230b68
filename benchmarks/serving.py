"""A run as it is deployed: its ONNX file on every test row, and the time for one input.

python -m benchmarks.serving RUN DATA [--device cuda] [--python PYTHON]

DATA is the recipe's folder, or the table that RUN was trained on. PYTHON runs the file, and needs
only onnxruntime.
"""

import argparse
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

from cmr_model import export, load
from cmr_model.api.rows import chosen_rows
from cmr_verify import conform
from cmr_verify.traces import write_trace

RUNNER = """
import sys, numpy, onnxruntime
session, feeds = onnxruntime.InferenceSession(sys.argv[1]), dict(numpy.load(sys.argv[2]))
starts = range(0, len(next(iter(feeds.values()))), 500)
parts = [session.run(None, {k: v[at : at + 500] for k, v in feeds.items()}) for at in starts]
numpy.savez(sys.argv[2], *map(numpy.concatenate, zip(*parts)))
"""


def milliseconds(calls: dict[str, Callable[[], object]]) -> None:
    """The medians of 1,000 calls each, taken in turns of 100."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for name in [*calls] * 10:
        for _ in range(100):
            start = time.perf_counter()
            calls[name]()
            seconds[name].append(time.perf_counter() - start)
    for name, times in seconds.items():
        print(f"one input, {name}: {1000 * statistics.median(times):.3f} ms")


def main(run: Path, data: Path, device: str, python: str, scratch: Path) -> None:
    model, file = load(run, device=device), scratch / "model.onnx"
    shipment, rows = export(run, file), chosen_rows(model, data, {}, data.is_file())[0]
    calls: dict[str, Callable[[], object]] = {}
    if data.is_file():
        whole = pd.read_csv(data, keep_default_na=False)
        frame = whole.iloc[np.asarray(rows.rows) - 2]
        kinds = {name: str if "text" in kind else float for name, kind in shipment.inputs.items()}
        feeds = {name: frame[name].to_numpy().astype(kind) for name, kind in kinds.items()}
        one: Any = frame.iloc[:1].to_dict("records")[0]
        start = time.perf_counter()
        load(run).explain(whole.iloc[:10_000])
        print(f"reasons for {min(len(whole), 10_000):,} rows: {time.perf_counter() - start:.1f} s")
    else:
        import torch

        feeds = {"inputs": np.asarray(rows.inputs)}
        one = torch.from_numpy(feeds["inputs"][:1])
        alone = torch.inference_mode()(lambda: model.module.encoder(one.to(device))[0].cpu())
        calls["the encoder alone"] = alone
    start, said = time.perf_counter(), model.predict(rows)
    print(f"{len(said):,} test rows: {time.perf_counter() - start:.2f} s")

    np.savez(arrays := scratch / "arrays.npz", **feeds)
    subprocess.run([python, "-c", RUNNER, file, arrays], check=True)
    concepts, selected, tasks, *_ = np.load(arrays).values()
    read = [name in (model.needs().concepts or [name]) for name in model.vocabulary.concepts]
    theirs = replace(said, concepts=said.concepts.copy(), selected=selected, tasks=tasks)
    theirs.concepts[:, read] = concepts
    differ = theirs.concepts != said.concepts, theirs.selected != said.selected
    different = np.hstack([*differ, theirs.tasks != said.tasks]).any(1).sum()
    write_trace(trace := scratch / "trace.csv", model.rulebook, theirs.decisions())
    print(f"ONNX differs on {different}; conforms: {conform(run / 'rulebook.json', trace).ok}")

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, first = (
        onnxruntime.InferenceSession(file, options),
        {k: v[:1] for k, v in feeds.items()},
    )
    milliseconds(
        calls | {"predict": lambda: model.predict(one), "ONNX": lambda: session.run(None, first)}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--python", default=sys.executable)
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), scratch=Path(folder))
