"""Rules and guards that compare, in `train`, in `edit` and in Python."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from cmr_model import load, train
from cmr_verify import InputError, check

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")

VETO = "loan == yes <- income <= 41.5 & job != study"
MUST = "loan == yes <- 20 <= income < 63.25 & job in [study, none]"


def around(*constants):
    incomes = [constant + step for constant in constants for step in (-1e-6, 0, 1e-6)]
    rows = product(incomes, ["paid", "none", "study"], [False, True], [False], ["f"])
    return pd.DataFrame(rows, columns=["income", "job", "owns", "defaulted", "sex"])


def says_yes(model, rows):
    return model.predict(rows).tasks[:, model.vocabulary.task("loan=yes")]


@pytest.mark.parametrize(
    "options", [{}, {"selector": "trees"}, {"selector": "concepts", "epochs": 1}], ids=str
)
def test_train_cuts_at_the_constants_of_guards(loans, options, tmp_path):
    train(loans, "loan", veto=VETO, must=MUST, out=tmp_path / "run", **options)
    rows = around(20, 41.5, 63.25)
    yes = says_yes(load(tmp_path / "run"), rows)
    vetoed = (rows.income <= 41.5) & (rows.job != "study")
    forced = (rows.income >= 20) & (rows.income < 63.25) & (rows.job != "paid") & ~vetoed
    assert not yes[vetoed].any() and yes[forced].all()


def test_the_cuts_of_rules_stand_beside_those_of_a_specification(loans, spec):
    enforce = spec("income < 17.5 -> !(loan == yes)")
    model = train(loans, "loan", veto=VETO, add='loan == no <- "income>=98.5"', enforce=enforce)
    assert {"income>=17.5", "income>41.5", "income>=98.5"} <= set(model.vocabulary.concepts)


def test_train_cuts_concept_labels_too(loans):
    model = train(loans, "loan", concepts=["income", "job"], veto=VETO, epochs=1)
    assert check(model.rulebook, text="income <= 41.5 & job == paid -> loan != yes").ok


def test_a_table_in_a_file_decides_as_it_reads(command, loans, tmp_path):
    loans.to_csv(table := tmp_path / "loans.csv", index=False)
    (rules := tmp_path / "rules.txt").write_text(
        "loan == no <- missing(income) (priority 30)\n"
        "loan == yes <- job in [study, none] & income != 50 (priority 20)\n"
        "loan == no <- income > 49.5 (priority 10)\n"
        "loan == yes <- income <= 49.5\n"
    )
    command("train", table, "--target", "loan", "--add-from", rules, "--out", tmp_path / "run")
    rows = around(49.5, 50, np.nan)
    free = (rows.job != "paid") & (rows.income != 50) & rows.income.notna()
    assert (says_yes(load(tmp_path / "run"), rows) == (free | (rows.income <= 49.5))).all()


def test_a_blank_passes_a_comparison_but_not_its_negation(loans):
    loans.loc[:9, "income"] = np.nan
    model = train(loans, "loan", must="loan == yes <- true", cut={"income": 30})
    blank = around(np.nan)
    model.veto("loan == yes <- income < 30")
    assert says_yes(model, blank).all()
    model.veto("loan == yes <- !(income >= 30)")
    assert not says_yes(model, blank).any()


@pytest.mark.parametrize("options", [{}, {"selector": "concepts", "epochs": 1}], ids=str)
def test_parts_have_the_ids_from_the_returned_one_on(loans, options):
    model, jobs = train(loans, "loan", **options), [("job=none",), ("job=study",)]
    model.veto("loan == no <- owns")
    for edit, kind in ((model.add_rule, "rules"), (model.must, "rules"), (model.veto, "vetoes")):
        first = edit("loan == no <- job in [none, study]")
        rules = {rule.id: rule for rule in getattr(model.rulebook.task("loan=no"), kind)}
        assert [rules[first].positive, rules[first + 1].positive] == jobs


def test_an_edit_that_is_refused_changes_nothing(command, loans, tmp_path):
    run, out = tmp_path / "run", tmp_path / "new"
    model = train(loans, "loan", cut={"income": [30, 60]}, hide="sex", out=run)
    before = model.rulebook.dumps()
    for edit, text, message in [
        (model.add_rule, "income < 31", "(?s)needs income>=31.*are income>=30, income>=60"),
        (model.veto, "income <= 30", "needs income>30"),
        (model.must, "missing(income)", 'no concept "income=missing"'),
        (model.must, "job in [paid, studi]", 'did you mean "study"'),
        (model.veto, "incom < 30", 'did you mean "income"'),
        (model.veto, "owns == 1", "write owns or !owns"),
        (model.veto, "income * 2 < 60", "no arithmetic"),
        (model.add_rule, "sex in [f, m]", "hidden or forbidden"),
    ]:
        with pytest.raises(InputError, match=message):
            edit(f"loan == yes <- {text}")
    assert model.rulebook.dumps() == before
    refused = command("edit", run, "--veto", "loan == yes <- income < 59", "--out", out, status=2)
    assert "no cut of the model" in refused.err and not (out / "rulebook.json").exists()
    command("edit", run, "--veto", "loan == yes <- income < 60.0", "--out", out)
    assert check(out / "rulebook.json", text="income < 60 -> loan != yes").ok


def test_a_file_with_no_rules_is_refused(loans, tmp_path):
    (rules := tmp_path / "rules.txt").write_text("# nothing yet\n")
    with pytest.raises(InputError, match="has no rules"):
        train(loans, "loan", add_from=rules)
