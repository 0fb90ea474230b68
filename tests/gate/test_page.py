"""The HTML report in a browser."""

import os
import random

import pytest

from cmr_verify import Rule, Rulebook, Task
from tests.gate.helpers import NAMES, RICH
from tests.verify.helpers import ROOT

pytestmark = pytest.mark.slow

QUIET = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
MNIST = [ROOT / "examples/mnist_add/rulebook.json", ROOT / "properties/mnist_add.prop"]


@pytest.fixture
def browse(cli, project, require):
    """Opens the report of a check, and fails on any script error, dialog or request."""
    from playwright.sync_api import sync_playwright

    program, trouble = os.fspath(require("chromium")), []
    address = (project / "report.html").as_uri()

    def browse(*arguments, **options):
        cli("check", *arguments, "--report", "html=report.html")
        page = browser.new_page(offline=True, **options)
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda event: trouble.append(event))
        page.on("request", lambda request: request.url == address or trouble.append(request))
        page.goto(address)
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browse
    assert trouble == []


def rules(page):
    return page.locator("tbody th").all_inner_texts()


def search(page, text):
    page.get_by_label("Search the rules").fill(text)
    return rules(page)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_counterexample_stands_beside_its_rule_and_leads_to_it_by_keyboard(browse):
    page = browse("fruit.json", "good.prop", "-e", "bruised -> !for_sale", forced_colors="active")
    assert page.locator(".badge").all_inner_texts() == ["VIOLATED", "holds", "holds"]
    facts, card = (page.locator(name).first for name in (".example dl", ".card"))
    assert "yellow, bruised, !round" in facts.inner_text()
    assert "for_sale <- yellow & !round" in card.inner_text()
    assert "It has no literal on bruised." in card.inner_text()
    assert card.bounding_box()["x"] > facts.bounding_box()["x"] + facts.bounding_box()["width"]
    for _ in range(6):
        page.keyboard.press("Tab")
    assert page.locator(":focus").inner_text() == "rule 2 of for_sale"
    page.keyboard.press("Enter")
    assert page.locator(":focus").inner_text() == "for_sale [2]"
    assert page.locator("th.role").all_inner_texts() == ["yellow", "round", "bruised"]
    assert page.locator(".target .role").all_inner_texts() == ["+", "−", ""]


def test_searching_and_ordering_the_rules(browse):
    page, rulebook = browse(*MNIST), Rulebook.load(MNIST[0])
    assert search(page, "SUM_1") == ["sum_1 [1]", "sum_1 [2]"]
    assert [name.split()[0] for name in search(page, "+d0_3 d1_4")] == ["sum_7"]
    assert search(page, "sum_18 !d0_9") == []
    assert len(search(page, "sum_17 !d0_9")) == 1
    search(page, "")
    page.get_by_label("Order").select_option(label="least used first")
    uses = sorted(rule.metadata["uses"] for task in rulebook.tasks for rule in task.rules)
    assert page.locator("td.uses").all_inner_texts() == list(map(str, uses[:40]))


def test_names_stay_text(browse):
    page = browse("hostile.json", "hostile.prop")
    assert page.locator(".result summary b").all_inner_texts() == NAMES
    assert page.locator("th.role").all_inner_texts() == NAMES
    assert search(page, "</script>") == ["</script>? [1]"]
    assert page.locator("img").count() == 0


def test_a_phone_without_scripts_still_has_every_verdict_and_rule(browse):
    phone = {"width": 360, "height": 700}
    page = browse("fruit.json", *RICH, java_script_enabled=False, viewport=phone)
    assert page.locator(".badge:visible").count() == 8
    assert "[2] for_sale <- yellow & !round" in page.locator("noscript pre").inner_text()
    assert fits(browse("fruit.json", *RICH, viewport=phone))


def test_200_tasks_by_312_concepts(browse, write):
    draw, concepts = random.Random(0), [f"has_attribute_{i}" for i in range(312)]

    def rule(number):
        used = draw.sample(concepts, 150)
        return Rule(number, used[:20], used[20:])

    tasks = [Task(f"bird_{i}", [rule(1), rule(2), rule(3)]) for i in range(200)]
    Rulebook(concepts, tasks).save("birds.json")
    page = browse("birds.json", write("birds.prop", "\n".join(f"!{t.name}" for t in tasks)))
    assert fits(page) and page.locator("th.role").count() == 312
    assert page.locator(".result:visible").count() == 25
    page.get_by_role("button", name="Show more").press("Enter")
    assert page.locator(".result:visible").count() == 100
    assert "bird_25" in page.locator(":focus").inner_text()
    page.get_by_label("Search the verdicts").fill("bird_199")
    assert page.locator(".result:visible").count() == 1
    page.locator("[name=next]").press("Enter")
    assert page.locator(".pager output").inner_text() == "41–80 of 600"
    assert rules(page)[0] == "bird_13 [2]"
    wanted = [f"{t.name} [{r.id}]" for t in tasks for r in t.rules if concepts[311] in r.positive]
    assert search(page, "+has_attribute_311") == wanted[:40]
    assert page.locator("th.role").first.inner_text() == "has_attribute_311"
