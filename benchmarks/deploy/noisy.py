"""The mushroom table with wrong training labels."""

from pathlib import Path

import pandas as pd


def write_noisy_mushrooms(source: Path, noisy: Path, clean: Path, seed: int) -> None:
    """80% of the rows with 5% of their labels flipped, and the other 20% as they are."""
    table = pd.read_csv(source, dtype=str, keep_default_na=False)
    test = table.sample(frac=0.2, random_state=seed)
    train = table.drop(test.index)
    flipped = train.sample(frac=0.05, random_state=seed).index
    train.loc[flipped, "class"] = train.loc[flipped, "class"].map({"e": "p", "p": "e"})
    train.to_csv(noisy, index=False)
    test.to_csv(clean, index=False)
