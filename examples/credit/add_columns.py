"""Add the made-up columns that policy.prop needs: python add_columns.py TAIWAN.csv OUT.csv

The table is UCI's "Default of Credit Card Clients", with its column names in lower case. An income
is sometimes blank, and no region is on the sanctions list.
"""

import sys

import numpy as np
import pandas as pd


def with_columns(table: pd.DataFrame, seed: int = 1) -> pd.DataFrame:
    """The table with an income, a region, two dates and a grade from A to E."""
    random, size = np.random.default_rng(seed), len(table)
    income = (table["limit_bal"] * random.lognormal(-0.7, 0.45, size)).round(-2)
    applied = pd.Timestamp("2022-01-08") + pd.to_timedelta(random.integers(0, 365, size), "D")
    risk = table["pay_0"].clip(0, 4) + 0.8 * table["bill_amt1"] / table["limit_bal"]
    risk += random.normal(0, 0.2, size)
    return table.assign(
        income=income.mask(random.random(size) < 0.02),
        region=random.choice(["TW", "HK", "JP", "SG"], size, p=[0.85, 0.05, 0.05, 0.05]),
        applied=applied,
        opened=applied - pd.to_timedelta(random.integers(90, 4_000, size), "D"),
        grade=pd.cut(risk, [-np.inf, 0.3, 0.9, 1.8, 2.8, np.inf], labels=list("ABCDE")),
    )


if __name__ == "__main__":
    with_columns(pd.read_csv(sys.argv[1])).to_csv(sys.argv[2], index=False)
