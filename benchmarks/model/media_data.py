"""Write CEBaB, GTSRB and the blood cells out as a user would keep them.

python benchmarks/model/media_data.py DATA FOLDER, where DATA has cebab/, gtsrb/ and wbcatt/
"""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

ASPECTS = ["food", "service", "ambiance", "noise"]
_OPINIONS = {"Positive": "good", "Negative": "bad", "unknown": "unknown"}
_VERDICTS = {"1": "negative", "2": "negative", "4": "positive", "5": "positive"}


def reviews(shared: Path) -> pd.DataFrame:
    """CEBaB's reviews of one, two, four or five stars, with its own split."""
    rows = []
    for name, split in (("train_exclusive", "train"), ("dev", "validation"), ("test", "test")):
        for record in json.loads((shared / "cebab" / f"{name}.json").read_text("utf-8")):
            if verdict := _VERDICTS.get(record["review_majority"]):
                opinions = {a: _OPINIONS.get(record[f"{a}_aspect_majority"]) for a in ASPECTS}
                text = record["description"]
                rows.append({"review": text, **opinions, "verdict": verdict, "split": split})
    return pd.DataFrame(rows)


def with_few_labels(table: pd.DataFrame, rows: int, seed: int) -> pd.DataFrame:
    """Outside the test rows, only so many training rows keep their concept labels."""
    training = table.index[table["split"] == "train"]
    kept = np.random.default_rng(seed).permutation(training)[:rows]
    table = table.copy()
    table.loc[(table["split"] != "test") & ~table.index.isin(kept), ASPECTS] = None
    return table


def write_signs(shared: Path, folder: Path) -> None:
    """A PNG file for each frame, and `signs.csv`, which lists them."""
    arrays = np.load(shared / "gtsrb" / "gtsrb_subset.npz")
    classes = pd.read_csv(shared / "gtsrb" / "signs.csv", index_col="class")
    parts = []
    for split in ("train", "test"):
        part = classes.loc[arrays[f"y_{split}"]].reset_index(drop=True).assign(split=split)
        part["file"] = [f"{split}/{at}.png" for at in part.index]
        part["track"] = [f"t{n}" for n in arrays["track_train"]] if split == "train" else part.file
        (folder / split).mkdir(parents=True, exist_ok=True)
        for name, pixels in zip(part["file"], arrays[f"x_{split}"], strict=True):
            Image.fromarray(pixels).save(folder / name)
        parts.append(part)
    pd.concat(parts).to_csv(folder / "signs.csv", index=False)


def write_cells(shared: Path, folder: Path) -> None:
    """The photographs, and `cells.csv` among them."""
    with zipfile.ZipFile(shared / "wbcatt" / "images.zip") as archive:
        archive.extractall(folder)
    shutil.copyfile(shared / "wbcatt" / "cells.csv", folder / "cells.csv")


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    write_signs(source, target / "signs")
    write_cells(source, target / "cells")
    reviews(source).to_csv(target / "reviews.csv", index=False)
