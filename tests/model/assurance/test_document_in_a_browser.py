"""The model document as an assessor sees it: on a phone, on a desk, and on paper."""

import re

import pytest

from cmr_model import assure, calibrate, train
from cmr_model.assurance.words import ceiling
from tests.browser import DESK, PHONE, chromium, fits, in_view, printed, visit  # noqa: F401
from tests.model.assurance.documents import POLICY, loans, photos, signs_model

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")]


@pytest.fixture
def show(visit, tmp_path):  # noqa: F811
    def show(found, viewport=DESK):
        (tmp_path / "page.html").write_text(found.to_html())
        page = visit(tmp_path / "page.html", viewport=viewport)
        targets = page.locator("a").evaluate_all("links => links.map(link => link.hash)")
        assert [each for each in set(targets) if page.locator(each).count() != 1] == []
        return page

    return show


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("signs")


@pytest.fixture(scope="module")
def signs(folder):
    return signs_model(folder)


@pytest.fixture(scope="module")
def attacked(signs, folder):
    return assure(signs, photos(folder / "test.npz", 200, 1, unlabelled=12), epsilon=0.05)


def headline(page):
    return page.locator(".headline").inner_text()


def row(page, name):
    found = page.locator(".summary tbody tr", has=page.get_by_role("link", name=name, exact=True))
    return " ".join(found.inner_text().split())


def test_the_first_screen_has_every_finding_and_the_worst_on_top(show, attacked):
    page = show(attacked)
    assert headline(page) == "FAILS ON SOME ROWS, BROKEN UNDER ATTACK"
    assert all(in_view(cell) for cell in page.locator(".summary td").all())
    for rate, attacks in zip(attacked.results, attacked.robustness.requirements, strict=True):
        said = row(page, rate.name)
        assert f"{rate.failures} of {rate.rows} rows" in said and ceiling(rate.upper_bound) in said
        assert "Proved if the concepts are seen rightly" in said
        assert (f"Broken on {attacks.broken} of {attacks.rows}" in said) == bool(attacks.broken)
    weakest = max(attacked.results, key=lambda rate: rate.upper_bound)
    title = page.locator("h1").inner_text()
    assert f"up to {ceiling(weakest.upper_bound)} for “{weakest.name}”" in title
    assert f"rests on {weakest.rows} rows" in title and "An attack breaks" in title


def test_rows_that_cannot_be_judged_stand_beside_no_rate(show, attacked):
    page, stops = show(attacked), attacked.results[0]
    said = row(page, "stops")
    assert stops.open and f"{stops.open} rows cannot be judged" in said
    assert f"with those {stops.open} as failures" in said and f"{stops.rate:.2%}" not in said
    key = page.locator(".key").inner_text()
    assert all(word in key for word in ("Cannot be judged", "Upper bound", "Unknown:"))


def test_a_phone_has_nothing_off_its_screen_and_attacks_are_labelled(show, attacked):
    page = show(attacked, PHONE)
    assert fits(page) and in_view(page.locator(".summary td").first)
    cases = page.locator("#attacks .case:visible")
    before = cases.count()
    page.locator("#attacks").get_by_text(re.compile(r"\d+ more of the broken rows")).first.click()
    assert cases.count() > before
    one, other = (picture.bounding_box() for picture in cases.first.locator("img").all())
    assert one["y"] == other["y"] and one["x"] + one["width"] <= other["x"]
    captions = cases.first.locator("figcaption").all_inner_texts()
    assert captions == ["Before the attack", "After the attack"]
    facts = " ".join(cases.first.locator(".facts").inner_text().split())
    assert facts.startswith("True, by the label Model, before Model, after pedestrian yes yes no")
    page.locator("details").evaluate_all("all => all.forEach(each => { each.open = true; })")
    assert fits(page)
    for each in page.get_by_text(re.compile(r"and \d+ more")).all():
        assert each.evaluate("node => node.tagName") == "SUMMARY"


def test_a_passed_gate_is_green_only_without_reservations(show, signs, folder, attacked):
    clean = photos(folder / "clean.npz", 1000, 3)
    page = show(assure(signs, clean, max_failure_rate=0.5))
    assert headline(page) == "GATE PASSED" and page.locator("header.passed").count() == 1
    assert "No attack was tried" in page.locator("h1").inner_text()
    assert "within the gate" in row(page, "stops")
    page = show(assure(signs, folder / "test.npz", max_failure_rate=0.99, epsilon=0.05))
    assert headline(page) == "GATE PASSED, BUT BROKEN UNDER ATTACK"
    page = show(assure(signs, clean, max_failure_rate=0.001))
    assert headline(page) == "GATE FAILED" and "above the gate of 0.1%" in row(page, "goes")


def test_a_calibration_is_shown_while_it_is_current(show, signs, folder):
    data = photos(folder / "flagged.npz", 300, 4)
    assert (
        "no current calibration" in show(assure(signs, data)).locator("#calibration").inner_text()
    )
    calibrate(signs, photos(folder / "calibration.npz", 400, 2), level=0.05)
    found, signs.calibration = assure(signs, data), None
    said = show(found).locator("#calibration").inner_text()
    assert f"{found.flags.flagged} of 300 rows are flagged" in said and "at most 10%" in said


def test_a_table_with_assumptions_and_an_unproved_requirement(show, prop):
    table, name = loans(600), "<img src=x> " + "long_" * 20
    model = train(
        table, "ok", positive="yes", enforce=prop(POLICY), selector="trees", baseline=True
    )
    assumed = prop('assume grown: age >= 17\nproperty young: age < 18 -> !"ok=yes"', "assumed.prop")
    page = show(assure(model, table, assumed))
    assert headline(page) == "PROVED, WITH RESERVATIONS"
    assert "every input that meets the assumptions" in page.locator("h1").inner_text()
    assert "under 1 assumption" in row(page, "young") and "not covered" in row(page, "young")
    assert "assumption" not in row(page, "minors")
    assert "grown: age >= 17" in page.locator("#assumptions").inner_text()

    found = assure(model, table, prop(f'property "{name}": age >= 60 -> !"ok=yes"', "old.prop"))
    page = show(found, PHONE)
    assert headline(page) == "NOT PROVED, FAILS ON SOME ROWS" and fits(page)
    assert page.locator(".summary tbody th").first.inner_text() == name
    assert page.locator("img").count() == 0
    paper = printed(page)
    for text in (
        "An input that breaks it",
        "In the row",
        "Plain classifier",
        "By sex",
        "Signature",
    ):
        assert text.replace(" ", "") in paper
    assert all(each in paper for each in found.hashes.values())
