"""Make a table to train on from ProPublica's compas-scores-two-years.csv.

    python examples/compas/prepare.py compas-scores-two-years.csv compas.csv

The data are by Julia Angwin, Jeff Larson, Surya Mattu and Lauren Kirchner (2016). The target is
whether the COMPAS tool rated a person above low risk, not what that person went on to do.
"""

import argparse

import pandas as pd

INPUTS = ["sex", "age", "race", "priors_count", "c_charge_degree"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source")
parser.add_argument("output")
arguments = parser.parse_args()

people = pd.read_csv(arguments.source)
# ProPublica's filter: a screening far from the arrest may be about another offence.
people = people[people["days_b_screening_arrest"].between(-30, 30)]
table = people[INPUTS].assign(high_risk=people["score_text"].isin(["Medium", "High"]).astype(int))
table.to_csv(arguments.output, index=False)
