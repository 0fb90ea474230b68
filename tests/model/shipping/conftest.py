import numpy as np
import pandas as pd
import pytest

from cmr_model import train

POLICY = """
property minors: age < 18 -> !"loan=yes"
property unpaid: job == none & !owns -> !"loan=yes"
property blind: independent("loan=yes", group(sex))
"""


def applicants(size=500, seed=0):
    draw = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": draw.integers(14, 70, size),
            "income": np.where(draw.random(size) < 0.1, np.nan, draw.integers(15, 100, size)),
            "job": draw.choice(["paid", "none", "study"], size),
            "owns": draw.random(size) < 0.3,
            "sex": draw.choice(["f", "m"], size),
        }
    )
    approved = (frame.owns | (frame.job == "paid") & (frame.income >= 40)) & (frame.age >= 18)
    return frame.assign(loan=np.where(approved, "yes", "no"))


@pytest.fixture(scope="session")
def lender(tmp_path_factory):
    """A folder with `loans.csv`, `policy.prop` and a `run` that meets it. Do not write to it."""
    folder = tmp_path_factory.mktemp("lender")
    applicants().to_csv(folder / "loans.csv", index=False)
    (folder / "policy.prop").write_text(POLICY)
    options = {"positive": "yes", "cut": {"income": [40]}, "enforce": folder / "policy.prop"}
    train(folder / "loans.csv", "loan", **options, out=folder / "run")
    return folder
