"""The manual's table of trusted files has every file whose code runs on the way to a pass."""

import sys
from pathlib import Path

import pytest

from cmr_verify import certify, check, import_trees, validate
from tests.verify.helpers import CASES, ROOT
from tests.verify.trees.models import classifier, table
from tests.verify.trusted import PACKAGE, trusted_files

# These hand arguments on, read bytes, keep time or word a message.
PLUMBING = ("api/", "files.py", "deadline.py", "errors.py", "logic/printing.py")
ALWAYS = ("Every verdict", "Any witness")
LOANS = CASES / "loans/rulebook.json"
ONE = "assume !rich\nforall t in [1, 2]: age < 10 + t -> !loan\ncover gold ^ plain"
TWO = "property given !employed: decreasing(loan, defaulted)"


def unlisted(run, *rows):
    assert run()  # Once before, so that importing is over.
    seen = set()
    sys.setprofile(lambda frame, *_: seen.add(frame.f_code.co_filename))
    try:
        assert run()
    finally:
        sys.setprofile(None)
    ours = [Path(f).relative_to(PACKAGE).as_posix() for f in seen if PACKAGE in Path(f).parents]
    assert ours
    return {f for f in ours if not f.startswith(PLUMBING)} - set(trusted_files(*ALWAYS, *rows))


@pytest.mark.parametrize("engine", ["sat", "smt", "naive"])
def test_check(engine):
    rows = ("`holds`", f"… `{engine}`")
    # It is asked whether there is a network, and there is none.
    none = {"selector/__init__.py"}
    assert unlisted(lambda: check(LOANS, text=ONE, engine=engine), *rows) <= none
    assert unlisted(lambda: check(LOANS, text=TWO, engine=engine), *rows, "Two inputs") <= none


def test_the_exact_selector():
    book, text = ROOT / "examples/mnist_add/rulebook.json", "d0_3 & d1_4 -> sum_7"
    rows = ("`holds`", "… `sat`", "… `naive`", "The exact selector")
    assert not unlisted(lambda: check(book, text=text, selector="exact"), *rows)


def test_trees(tmp_path):
    pytest.importorskip("ortools")
    frame, labels = table(3, "lightgbm")
    model = classifier("lightgbm", monotone_constraints=[1, 0, 0]).fit(frame, labels)
    text = (
        "increasing(y, group(a))\ncover y & a < 5\nproperty given b > 0: independent(y, group(job))"
    )
    rows = ("`holds`", "… `sat`", "… `naive`", "Two inputs", "The exact selector", "Trees")

    def run():
        import_trees(model, "y").save(tmp_path / "r.json")
        return check(tmp_path / "r.json", text=text, selector="exact").results[0].verdict == "holds"

    # What the search finds is replayed, and a witness's row is for show.
    assert unlisted(run, *rows) <= {"trees/search.py", "checking/examples.py"}


def test_a_certificate(tmp_path, write):
    file = write("p.prop", ONE)
    certify(tmp_path / "c", LOANS, file)
    assert not unlisted(lambda: validate(tmp_path / "c", LOANS, file), "A certificate")
