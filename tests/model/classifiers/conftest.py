import numpy as np
import pandas as pd
import pytest


def applicants(size, seed):
    """Risk rises with arrears on the whole, but dips at three. Some pay is blank."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.integers(15, 80, size),
            "pay": random.normal(50, 15, size).round(1),
            "arrears": random.integers(0, 6, size),
            "job": pd.Categorical(random.choice(["cook", "clerk", "none"], size)),
            "male": random.random(size) < 0.5,
        }
    )
    risk = table.arrears.map([-2, -1, 1.5, -1, 2, 3].__getitem__) - (table.pay - 50) / 10
    risk += (table.job == "none") + table.male + random.logistic(size=size) / 2
    table["pay"] = table.pay.where(random.random(size) > 0.05)
    grades = pd.cut(risk, [-99, 0, 2, 99], labels=["low", "mid", "high"]).astype(str)
    return table, pd.Series(np.where(risk > 1, "no", "yes"), name="ok"), grades.rename("risk")


@pytest.fixture(scope="session")
def past():
    return applicants(500, 0)


@pytest.fixture(scope="session")
def new():
    return applicants(300, 1)[0]
