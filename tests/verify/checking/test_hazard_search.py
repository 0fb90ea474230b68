"""The search for hazards on cases made by hand, and its replay of what it finds."""

import pytest

from cmr_verify import InternalError, UnknownError, hazards
from cmr_verify.checking.runner import Options
from cmr_verify.language.properties import parse_properties
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.formula import TRUE
from cmr_verify.logic.tables import Inputs
from cmr_verify.perception import runner, search

TWO_OF_THREE = parse_rulebook("go <- a & b\ngo <- a & c\ngo <- b & c")
BOTH = parse_rulebook("go <- a & b")


def misread(book, text, **options):
    (result,) = hazards(book, text=text, **options).results
    return sorted("".join(error.name for error in each.errors) for each in result.hazards)


def test_hazards_that_share_an_error_are_all_found_and_none_is_too_large():
    assert misread(TWO_OF_THREE, "go -> a | b | c", errors=2) == ["ab", "ac", "bc"]
    assert misread(TWO_OF_THREE, "go -> a | b | c", errors=1) == []


def test_a_hazard_that_two_decisions_have_is_listed_once():
    books = [
        parse_rulebook(f"concepts: [{c}]\ngo <- a & b\ngo <- a & c") for c in ("a, b, c", "c, b, a")
    ]
    for book in books:
        assert misread(book, "go -> a & (b | c)") == ["a", "b", "c"]


def test_hazards_under_an_assumption():
    assert misread(parse_rulebook("go <- !a & c"), "assume c\n!(go & a)") == ["a"]


def test_a_file_of_covers_alone_is_passed_over_and_progress_is_reported():
    files = [parse_properties(text, BOTH) for text in ("cover c: go", "property p: go -> a")]
    seen = []
    report = runner.find_hazards(BOTH, files, 1, Options(progress=seen.append))
    assert report.left_out == ("c",) and seen == ["p", "p"]


def test_the_time_may_run_out_between_two_hazards_of_one_decision(monkeypatch):
    around = search.HazardSearch._around

    def out_of_time():
        raise UnknownError("out of time")

    class Clock(runner.Deadline):
        def __init__(self, seconds):
            super().__init__(seconds)
            clocks.append(self)

    def slowly(*arguments):
        for hazard in around(*arguments):
            yield hazard
            clocks[0].check = out_of_time

    clocks = []
    monkeypatch.setattr(runner, "Deadline", Clock)
    monkeypatch.setattr(search.HazardSearch, "_around", slowly)
    assert len(misread(BOTH, "go -> a & b")) == 1


class Unassuming(Inputs):
    """Takes the first formula that it is asked about, which is the assumptions, to be true."""

    asked = False

    def evaluate(self, formula, chosen):
        formula, self.asked = formula if self.asked else TRUE, True
        return super().evaluate(formula, chosen)


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (search, "conforms", lambda *_: False),
        (search, "Inputs", Unassuming),
        (search.HazardSearch, "_around", lambda *_: []),
    ],
)
def test_a_hazard_that_does_not_replay_is_never_shown(monkeypatch, owner, name, fault):
    text = "assume b\ngo -> a & b"
    assert misread(BOTH, text) == ["a"]
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(InternalError, match="does not replay"):
        misread(BOTH, text)


def test_a_classifier_s_hazards_are_about_the_cuts_that_something_names():
    book = parse_rulebook("""
        concepts: ["n>=1", "n>=2", "n>=3", "n>=4", "m>=1", "m>=2", red, green]
        group n: ordered ["n>=1", "n>=2", "n>=3", "n>=4"]
        group m: ordered ["m>=1", "m>=2"]
        group colour: exactly_one [red, green]
        selector: ["n>=1", "m>=2"]
        go <- true
        go <- false
        veto go <- "n>=2"
    """)
    report = hazards(book, text="n >= 3 -> !go")
    assert report.rulebook.concepts == ("n>=2", "n>=3", "m>=1", "red", "green")
    assert report.rulebook.origin == book.origin
    (hazard,) = report.results[0].hazards
    assert [error[2:] for error in hazard.errors] == [(("n>=2", "n>=3"), ())]
