import numpy as np
import pandas as pd
import pytest

from cmr_model.learn.search import search


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(search, "_WORK", (1e8, 1e8))


@pytest.fixture
def loans():
    """Home owners get a loan, and so do the employed from an income of 37 on."""
    draw = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": draw.integers(15, 100, 600),
            "job": draw.choice(["paid", "none", "study"], 600),
            "owns": draw.random(600) < 0.3,
            "defaulted": draw.random(600) < 0.1,
            "sex": draw.choice(["f", "m"], 600),
        }
    )
    approved = frame.owns | (frame.job == "paid") & (frame.income >= 37)
    return frame.assign(loan=np.where(approved, "yes", "no"))


@pytest.fixture
def spec(tmp_path):
    def write(text):
        (tmp_path / "spec.prop").write_text(text, "utf-8")
        return tmp_path / "spec.prop"

    return write
