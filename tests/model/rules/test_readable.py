"""What a reader is told of a rule list: its printed lines, their figures, and its reasons."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from cmr_model import load, train
from cmr_verify.reports.listing_text import listing_text
from cmr_verify.toolkit import listings

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
POLICY = """
## Often late
property late: at_least(2, a >= 2, b >= 2, c >= 2) -> "bad=yes"
property worst: a >= 3 -> "bad=yes"
## A balance far over the limit: decline.
property over: balance / limit > 1.2 -> "bad=yes"
property rich: pay >= 90 & a < 2 & b < 2 & balance / limit <= 1.2 -> !"bad=yes"
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    draw, folder = np.random.default_rng(1), tmp_path_factory.mktemp("readable")
    table = pd.DataFrame(
        draw.integers(0, 4, (400, 3)) * (draw.random((400, 3)) < 0.4), None, [*"abc"]
    )
    table = table.assign(balance=draw.integers(0, 140, 400), limit=draw.integers(90, 110, 400))
    table["pay"] = np.where(draw.random(400) < 0.1, np.nan, draw.integers(10, 100, 400))
    table["bad"] = np.where(~(table.pay >= 30) | (draw.random(400) < 0.1), "yes", "no")
    (folder / "policy.prop").write_text(POLICY)
    policy = {"enforce": folder / "policy.prop", "test_fraction": 0}
    train(table, target="bad", positive="yes", out=folder / "run", **policy)
    return table, folder / "run"


def test_a_count_is_one_line_and_the_figures_are_those_of_the_rows(trained):
    table, run = trained
    (listing,) = listings(load(run).rulebook)
    lines = {line.requirement: line for line in listing.lines}
    assert listing.measured_on == "400 training rows" and listing.is_list
    assert lines["late"].condition == "at least 2 of (a >= 2, b >= 2, c >= 2)"
    assert sum(line.tally.rows for line in listing.lines) == 400
    rich = table.query("pay >= 90 & a < 2 & b < 2 & 5 * balance <= 6 * limit")
    assert lines["rich"].tally == (len(rich), len(rich), (rich.bad == "no").sum())
    right = (load(run).predict(table).tasks[:, 0] == (table.bad == "yes")).sum()
    assert sum(line.tally.right for line in listing.lines) == right


def test_an_edit_takes_the_figures_away(trained):
    model = load(trained[1])
    model.add_rule("bad == yes <- c >= 2")
    assert listings(model.rulebook)[0].measured_on is None


def test_every_route_gives_the_same_reason_with_the_values_of_the_row(trained, command, tmp_path):
    rows = pd.DataFrame({"a": 0, "b": 0, "c": 0, "balance": [131, 140], "limit": 100, "pay": 50})
    rows.to_csv(path := tmp_path / "new.csv", index=False)
    model = load(trained[1])
    (first,), (second,) = model.explain(rows)
    text = first.to_json()["principal"][0]["text"]
    assert text.startswith(
        'A balance far over the limit: decline. Here "balance / limit" > 1.2 '
        "(it is 1.31, from balance = 131 and limit = 100) [rule "
    )
    assert "(it is 1.4, " in str(second) and "missing" not in str(first)
    assert str(model.explain(model.predict(rows).take([1]))[0][0]) == str(second)

    def printed(*options):
        return command("predict", trained[1], path, "--reasons", *options).out

    assert f"    1) {text}\n" in printed()
    assert json.loads(printed("--format=json"))["decisions"][0]["reasons"] == [first.to_json()]
    cell = next(csv.DictReader(io.StringIO(printed("--format=csv"))))["reason"]
    assert cell.startswith(f"bad == yes because 1) {text}; ")


def test_a_list_says_what_a_blank_flag_does_and_blames_no_requirement_for_a_last_resort(prop):
    table = pd.DataFrame({"late": ["yes", "no", None] * 20, "y": list("abc") * 20})
    policy = prop("property firm: !late -> y != b\nlate -> y != a")
    shown = listing_text(train(table, "y", enforce=policy, test_fraction=0).rulebook)
    assert '"not late" is true of it' in shown and "# for firm" in shown
    resorts = [line for line in shown.splitlines() if "otherwise y ==" in line]
    assert resorts[1:] and not any("# for" in line for line in resorts)
