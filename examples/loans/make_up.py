"""Makes up loans.csv, the table of the guide. No row is about a real person.

The past decisions have a flaw: home owners got a loan even after a default.
"""

import csv
import random
from pathlib import Path

draw = random.Random(1)
with Path(__file__).with_name("loans.csv").open("w", newline="") as file:
    table = csv.writer(file, lineterminator="\n")
    table.writerow(["id", "age", "sex", "income", "debt", "owns_home", "defaulted", "approved"])
    for number in range(1, 1001):
        age, sex = draw.randrange(18, 80), draw.choice("fm")
        income = draw.randrange(15, 100) * 1000
        debt = draw.randrange(income // 1600) * 1000
        owns_home = draw.random() < 0.4
        defaulted = draw.random() < (0.05 if owns_home else 0.25)
        approved = debt <= income / 2 and (owns_home or (income >= 40000 and not defaulted))
        if draw.random() < 0.02:  # People are not consistent.
            approved = not approved
        flags = ["yes" if flag else "no" for flag in (owns_home, defaulted, approved)]
        table.writerow([f"A{number}", age, sex, income, debt, *flags])
