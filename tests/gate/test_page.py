"""The HTML report in a browser."""

import random
import re

import pytest

from cmr_verify import Rule, Rulebook, Task
from cmr_verify.language.rules import parse_rulebook
from tests.browser import PHONE, chromium, fits, in_view, printed, visit  # noqa: F401
from tests.gate.helpers import NAMES, RICH
from tests.verify.helpers import CASES, ROOT

pytestmark = pytest.mark.slow

MNIST = [ROOT / "examples/mnist_add/rulebook.json", ROOT / "properties/mnist_add.prop"]


@pytest.fixture
def browse(cli, project, visit):  # noqa: F811
    """Opens the report of a check."""

    def browse(*arguments, **options):
        cli("check", *arguments, "--report", "html=report.html")
        return visit(project / "report.html", **options)

    return browse


def rules(page):
    return page.locator("tbody th").all_inner_texts()


def search(page, text):
    page.get_by_label("Search the rules").fill(text)
    return rules(page)


def test_a_counterexample_stands_beside_its_rule_and_leads_to_it_by_keyboard(browse):
    page = browse("fruit.json", "good.prop", "-e", "bruised -> !for_sale", forced_colors="active")
    assert page.locator(".badge").all_inner_texts() == ["VIOLATED", "holds", "holds"]
    facts, card = (page.locator(name).first for name in (".example dl", ".card"))
    assert "yellow, bruised, not round" in facts.inner_text()
    assert "for_sale when yellow and not round" in " ".join(card.inner_text().split())
    assert "It has no condition on bruised." in card.inner_text()
    assert card.bounding_box()["x"] > facts.bounding_box()["x"] + facts.bounding_box()["width"]
    for _ in range(7):
        page.keyboard.press("Tab")
    assert page.locator(":focus").inner_text() == "rule 2 of for_sale"
    page.keyboard.press("Enter")
    assert page.locator(":focus").inner_text() == "for_sale [2]"
    assert page.locator("th.role").all_inner_texts() == ["bruised", "yellow", "round"]
    assert page.locator(".target .role").all_inner_texts() == ["", "+", "−"]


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


def test_a_name_is_found_as_it_is_typed_or_pasted(browse):
    parse_rulebook(r"""
        group job: exactly_one ["job=self employed", "job=paid"]
        "144.Black_Tern" <- "job=self employed" & !"job=paid"
        "Black Tern chick" <- "job=paid" & !"job=self employed" & "a \"b\" \*"
        Crow <- "wing::black" & "wing_pattern::solid" & "+1"
        crow <- !"+1"
    """).save("names.json")
    page = browse("names.json", "-e", '!"144.Black_Tern"', "-e", "!Crow")
    tern, chick, crow, small = rules(page)
    for typed, wanted in {
        '"144.Black_Tern"': [tern],
        '"Black Tern chick" [1]': [chick],
        '"Black Te': [tern, chick],
        "Black Tern": [tern, chick],
        "black  tern chick": [chick],
        "tern +job=paid": [chick],
        "+job=self employed": [tern],
        '+"job=self employed"': [tern],
        "!job=self employed": [chick],
        r'"a \"b\" \*"': [chick],
        'a "b" *': [chick],
        '[1] Crow <- "wing::black" & "+1"': [crow],
        "crow": [small],
        "CROW": [crow, small],
        "+1": [crow, small],
        "!+1": [small],
        "atter": [crow],
        "Crow [2]": [],
        "raven": [],
    }.items():
        assert search(page, typed) == wanted, typed


@pytest.mark.parametrize("scripts", [True, False])
def test_paper_has_every_verdict_unfolded_and_every_rule(browse, write, scripts):
    concepts = [f"has_attribute_{i}" for i in range(60)]
    bodies = [concepts[i % 40 : i % 40 + 20] for i in range(50)]
    tasks = [Task(f"bird_{i}", [Rule(1, b), Rule(2, [], b)]) for i, b in enumerate(bodies)]
    Rulebook(concepts, tasks).save("birds.json")
    write("birds.prop", "".join(f"property p{i}: !bird_{i} | false\n" for i in range(30)))
    page = browse("birds.json", "birds.prop", java_script_enabled=scripts)
    if scripts:
        search(page, "bird_7")
        page.get_by_label("Search the verdicts").fill("p7")
    text = printed(page)
    assert text.count("Counterexample") == text.count("noothercon") == 30
    assert [i for i in range(30) if f"!bird_{i}|false" not in text] == []
    for i, body in enumerate(bodies):
        assert f"[1]bird_{i}<-{'&'.join(body)}" in text
        assert f"[2]bird_{i}<-!{'&!'.join(body)}" in text
    assert page.locator(".result[open]").count() == 5


def test_guards_are_listed_found_linked_and_printed(browse):
    page = browse(CASES / "loans/rulebook.json", "-e", "rich & age >= 30 -> gold")
    vetoes = ["loan veto [1]", "loan veto [2]", "gold veto [1]"]
    assert search(page, "veto") == vetoes
    assert search(page, "priority") == ["loan [1] priority 1", "plain [1] always fires priority -1"]
    assert search(page, "[1] loan <- rich (priority 1)") == ["loan [1] priority 1"]
    assert len(search(page, "[1] plain <- true (priority -1)")) == 1
    assert search(page, "veto [1] gold <- !loan") == vetoes[2:]
    assert page.locator("th.role").all_inner_texts() == ["loan (task)"]
    page.get_by_role("link", name="veto 1 of loan").click()
    assert page.locator(":focus").inner_text() == vetoes[0]
    text = printed(page)
    for part in ('veto[2]loan<-!"age>=18"', "[1]plain<-true(priority-1)", "cardgold,plain"):
        assert part in text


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


def test_links_lead_to_the_blamed_concept_and_back(browse, write):
    concepts = [f"has_attribute_{i}" for i in range(312)]
    names = [f"{i}.A_bird_with_a_very_long_name_{'that_goes_on_' * 4}" for i in range(20)]
    Rulebook(concepts, [Task(name, [Rule(1, concepts), Rule(2, concepts)]) for name in names]).save(
        "b.json"
    )
    page = browse(
        "b.json", write("b.prop", "\n".join(f'has_attribute_300 -> !"{n}"' for n in names))
    )
    links = [page.locator("[data-columns]").nth(i) for i in (1, 4)]
    for link in links:
        link.click()
        blamed = page.locator("th.role").first
        assert blamed.inner_text() == "has_attribute_300" and in_view(blamed)
        (marked,) = page.locator("[aria-current] th div").all()
        assert in_view(marked)
        assert "▶" in marked.evaluate("node => getComputedStyle(node, '::before').content")
    for link in reversed(links):
        page.go_back()
        page.wait_for_timeout(200)
        assert link.evaluate("node => node === document.activeElement") and in_view(link)
    page.go_forward()
    page.go_forward()
    assert page.locator(".target th").inner_text().startswith(names[4])
    page.get_by_label("As text").check()
    name = page.locator("tbody th span").first
    assert in_view(name)
    page.locator(".grid").evaluate("node => node.scrollTop = 400")
    assert in_view(name)
    page.get_by_label("Search the verdicts").fill("19.a bird")
    assert page.locator(".result:visible").count() == 1


@pytest.fixture
def policy(cli, write):
    """A rulebook with the guards of a policy, and that policy."""
    parse_rulebook("""
        group age: ordered ["age>=18", "age>=30"]
        loan <- rich & !owes
        loan <- "age>=30" & !male
    """).save("plain.json")
    text = (
        "let minor = age < 18\nlet barred = minor | owes\n"
        'property P3: barred -> !loan\nproperty "P30 rich": rich & !barred -> loan\n'
    )
    cli("repair", "plain.json", write("policy.prop", text), "--guards", "--output", "guarded.json")
    return "guarded.json", "policy.prop"


def test_a_requirement_finds_its_guards_and_they_lead_back(browse, policy):
    page = browse(*policy, viewport=PHONE)
    vetoes = [row for row in rules(page) if row.endswith("for P3")]
    (must,) = [row for row in rules(page) if row.endswith("for P30 rich")]
    assert len(vetoes) == 2 and fits(page)
    for typed in ("P3", "p3", "for P3", "# for P3", "veto P3"):
        assert search(page, typed) == vetoes, typed
    assert search(page, "P30 rich") == search(page, "P30") == [must]
    assert len(search(page, "P3 +owes")) == 1 and search(page, "P4") == []
    links = page.locator("#verdict-1-1 .guards a")
    assert links.all_inner_texts() == ["veto 1 of loan", "veto 2 of loan"]
    links.last.click()
    assert page.locator(":focus").inner_text() == vetoes[1]
    assert "never loan when age < 18 or owes" in page.locator(".listing").inner_text()
    page.locator("#verdict-1-2 > summary").click()
    page.locator(".listing").get_by_role("link", name="P30 rich").click()
    assert in_view(page.locator("#verdict-1-2 .formula"))


def test_a_link_to_a_rule_survives_a_reload_and_can_be_sent_on(browse, visit, project):  # noqa: F811
    page = browse(MNIST[0], "-e", "d0_9 -> !sum_18")
    page.locator(".card a").click()
    wanted, first = page.locator(".target th").inner_text(), page.locator("th.role").first
    blamed = first.inner_text()
    page.reload()
    for each in (page, visit(project / "report.html", "#" + page.url.partition("#")[2])):
        each.locator(".target th:focus").wait_for()
        assert each.locator(".target th").inner_text() == wanted and wanted.startswith("sum_18")
        assert in_view(each.locator(".target th div"))
        assert each.locator("th.role").first.inner_text() == blamed
    assert visit(project / "report.html", "#rule-1-99999").locator(".target").count() == 0


def test_names_statements_and_symbols_are_explained(browse, policy):
    trend, blind = "increasing(loan, group(age))", "independent(loan, male)"
    page = browse(*policy, "-e", trend, "-e", blind)
    titles = page.locator(".result > summary b").all_inner_texts()
    assert sorted(titles) == sorted(["P3", "P30 rich", trend, blind])
    assert "line 1" not in page.locator(".verdicts").inner_text()

    def verdict(title):
        return page.locator(".result", has=page.get_by_text(title, exact=True)).inner_text()

    assert re.search(
        r"minor\s+stands for age < 18\s+barred\s+stands for minor . owes", verdict("P3")
    )
    rise = "Raising age, with all else the same, must never turn loan from true to false."
    assert rise in verdict(trend) and "stands for" not in verdict(trend)
    assert "differ only in male must get the same answer for loan" in verdict(blind)
    key = page.locator(".key").inner_text()
    assert "If A, then B" in key and "A or B, or both" in key and "forall" not in key


def test_the_cards_of_a_pair_and_its_witness_name_the_same_rules(browse, policy):
    page = browse(policy[0], "-e", "increasing(loan, owes)")
    page.get_by_text("The whole witness").click()
    cards = [text.removesuffix(" of loan") for text in page.locator(".card a").all_inner_texts()]
    told = page.locator("dd.tasks").all_inner_texts()
    assert [re.search(r"(rule|veto) \d+", each)[0] for each in told] == cards
    assert len(cards) == 2 and cards[1].startswith("veto")
