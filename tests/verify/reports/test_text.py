import json
from dataclasses import replace

import pytest

from cmr_verify import check
from cmr_verify.files import Origin
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.reports.text import text_report
from cmr_verify.reports.words import facts_text
from tests.verify.helpers import FRUIT, LOANS, MNIST


def report(text, rulebook=FRUIT, **options):
    return text_report(check(rulebook, text=text, **options))


def test_a_counterexample_has_all_that_is_needed_to_act():
    text = (
        "## Never sell it.\nproperty p:\n  forall v in [bruised]:  # the worst\n    v -> !for_sale"
    )
    assert report(text).split("\n\n")[0].splitlines() == [
        "VIOLATED  p  <text>:2",
        "    about     Never sell it.",
        "    property  forall v in [bruised]: v -> !for_sale",
        "    fails for v = bruised: bruised -> !for_sale",
        "    input     yellow, bruised, not round  (no other concept matters)",
        "    selected  [2] for_sale when yellow and not round",
        "                  fires, so for_sale is true",
        "    because   bruised holds, yet for_sale is true",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "red & round -> apple",
            "Only the choice of rule: the model may pick a rule that does not fire",
        ),
        ("red & round -> apple", "(green is false), so apple is false; rule 1 would have fired"),
        ("yellow -> apple", "none of its rules fires"),
        ("at_most(1, tasks)", "2 of the 2 counted are true: apple, for_sale"),
        ("apple -> round & !green", "apple holds, yet green is true"),
        ("red -> (red <-> green)", "red is true and green is false"),
        ("apple <-> !apple", "such as   "),
        ("red ^ red", "^ is false for that many"),
        ("cover apple", "the rules allow it"),
        ("cover apple & yellow", "no input and no choice of rules"),
        ("red & green -> apple", "1 vacuous, which fails without strict=False"),
        ("assume fresh: !bruised\n!bruised", "Assuming fresh (<text>:1)"),
    ],
)
def test_wording(text, words):
    assert words in report(text)


def test_unknown_is_never_shown_as_a_pass():
    shown = report("true", timeout=0)
    assert shown.startswith("UNKNOWN") and "UNDECIDED: 0 hold, 1 unknown" in shown


def test_many_tasks_are_cut_short():
    assert "and 13 more tasks" in report("any(tasks)", MNIST)


def test_without_groups_no_negation_is_left_out():
    assert "apple when not red and green and not yellow and round" in report(
        "apple -> red", groups=False
    )


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"age>=25": True, "age>=45": False}, "25 <= age < 45"),
        ({"age>=25": True, "age>=45": True, "job=none": False}, "age >= 45, job != none"),
        ({"age>=45": False, "age>=65": False}, "age < 45"),
    ],
)
def test_thresholds_read_as_ranges(values, words):
    assert facts_text(values, LOANS) == words


def test_below_every_threshold_may_mean_missing():
    book = parse_rulebook('group t: ordered ["t>=-1.5"]\ny <- "t=missing"')
    assert facts_text({"t>=-1.5": False}, book) == "t < -1.5 or missing"


@pytest.mark.parametrize(
    ("cuts", "values", "words"),
    [
        (["t>1", "t>2"], [True, False], "1 < t <= 2"),
        (["t>=1", "t>1"], [True, True], "t > 1"),
        (["t>=2", "t>=1"], [True, False], '"t>=2", not "t>=1"'),
    ],
)
def test_strict_cuts_and_cuts_that_do_not_rise(cuts, values, words):
    book = parse_rulebook(f"group t: ordered {json.dumps(cuts)}\ny <- true")
    assert facts_text(dict(zip(cuts, values, strict=True)), book) == words


def test_each_of_two_inputs_has_its_whole_range():
    book = parse_rulebook(
        'group age: ordered ["age>=25", "age>=45", "age>=65"]\nloan <- "age>=45" & !"age>=65"'
    )
    shown = report("increasing(loan, group(age))", book)
    assert "first     45 <= age < 65\n" in shown and "second    age >= 65\n" in shown


def test_an_exact_cover_is_worded_as_what_the_network_does():
    shown = text_report(replace(check(FRUIT, text="cover apple"), network=Origin("w", "ab" * 32)))
    assert "the model does it" in shown and "does it on some concept values" in shown
    assert "allow" not in shown


def test_vacuous_is_not_shown_as_a_pass_when_strict():
    assert report("red & green -> apple", strict=True).startswith("VACUOUS ")
    assert "PASSED: 1 holds (1 vacuous)" in report("red & green -> apple", strict=False)


def test_a_counterexample_is_in_the_words_of_show():
    book = parse_rulebook(
        """
        group age: ordered ["age>=28"]
        classes income: ["income=<=50K", "income=a*"]
        "income=<=50K" <- !"age>=28" (priority 2)
        "income=<=50K" <- false
        "income=a*" <- true (priority 1)
        "income=a*" <- false
    """.replace("        ", "")
    )
    shown = report('"income=a\\*" | !"income=<=50K"', book).split("\n\n")[0].split("\n", 2)[2]
    assert '[1] income == "<=50K" when age < 28' in shown and 'income != "a*"' in shown
    shown = report('"income=<=50K"', book)
    assert 'decided   income != "<=50K": none of its rules fires' in shown
    assert "<-" not in shown and "(priority" not in shown
