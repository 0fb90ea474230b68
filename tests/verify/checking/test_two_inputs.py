import json
from dataclasses import replace
from itertools import product

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cmr_verify import ContradictionError, PropertyError, Selector, Theory, check, entails
from cmr_verify.checking.runner import Options, run_check
from cmr_verify.language.properties import parse_properties
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.formula import literal
from tests.verify.helpers import ENGINES, decisions, result
from tests.verify.selector.networks import selectors
from tests.verify.strategies import rulebooks

LOAN = parse_rulebook("""
    concepts: [job, savings, r_a, r_b, r_c, "age>=25", "age>=45", given]
    group race: exactly_one [r_a, r_b, r_c]
    group age: ordered ["age>=25", "age>=45"]
    loan <- job & "age>=25"
    loan <- savings
    vip <- r_a & !"age>=45"
""")
BLIND = replace(LOAN, selector=Selector(["job", "savings"]))
THREE = replace(parse_rulebook("y <- a\ny <- b\ny <- !b\nz <- c"), selector=Selector(["a"]))
PRIMED = parse_rulebook("""y <- "a'" & !"a''"\nz <- a""")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("text", "book", "verdict"),
    [
        ("independent(loan, group(race))", LOAN, "violated"),
        (
            "independent(loan, group(race))",
            replace(LOAN, selector=Selector("embedding")),
            "violated",
        ),
        ("independent(loan, group(race))", BLIND, "holds"),
        ("rules_ignore(loan, group(race))", LOAN, "holds"),
        ("rules_ignore(loan, savings)", LOAN, "violated"),
        ("independent(y, c)", THREE, "holds"),
        ("independent(y, a)", PRIMED, "holds"),
        ("""independent(y, "a'")""", PRIMED, "violated"),
        (
            "assume savings\nindependent(loan, savings, given)",
            replace(LOAN, selector=Selector(["savings", "given"])),
            "violated",
        ),
        ('forall y in tasks: (Independent(y, "r_*"))', BLIND, "violated"),
        ("independent(vip, r_b, r_c)", LOAN, "holds"),
        ('property given "age>=45": independent(vip, group(race))', LOAN, "holds"),
        ("assume !fires(vip, 1)\nindependent(vip, group(race))", LOAN, "holds"),
        ("increasing(loan, group(age))", BLIND, "holds"),
        ("increasing(loan, group(age))", LOAN, "violated"),
        ("increasing(loan, job)", BLIND, "violated"),
        ('decreasing(vip, "age>=45")', LOAN, "holds"),
        ("increasing(vip, group(age))", LOAN, "violated"),
    ],
)
def test_verdicts(engine, text, book, verdict):
    assert result(text, book, engine=engine).verdict == verdict


def test_the_report_shows_the_pair(cli, write):
    path = write("loan.json", LOAN.dumps())
    ran = cli("check", path, "-e", "increasing(vip, group(age))", "--format=json")
    witness = json.loads(ran.out)["results"][0]["witness"]
    assert (witness["tasks"], witness["other"]["tasks"]) == ({"vip": True}, {"vip": False})
    assert "age>=45" in set(witness["other"]["concepts"]) - set(witness["concepts"])
    assert "second    age >= 45\n" in cli("check", path, "-e", "increasing(vip, group(age))").out
    assert (
        "no rule tells these inputs apart"
        in cli("check", path, "-e", "independent(loan, given)").out
    )
    assert "about the rules alone" in cli("check", path, "-e", "rules_ignore(loan, given)").out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("independent(loan, r_a)", r"write group\(race\)"),
        ("independent(loan, job, r_a)", r"write group\(race\)"),
        ("increasing(loan, r_a)", "no two valid inputs"),
        ("assume job\nrules_ignore(loan, job)", "no two valid inputs"),
        ("assume job <-> savings\nindependent(loan, job)", "tie them to others"),
        ("assume vip\nindependent(loan, job)", "about tasks or selectors"),
        ("property given selected(loan, 1): independent(loan, job)", "about tasks or selectors"),
        ("job -> independent(loan, savings)", "whole body"),
        ("exists y in tasks: independent(y, job)", "whole body"),
        ("(forall y in tasks: independent(y, job))", "whole body"),
        ("cover independent(loan, job)", "whole body"),
        ("assume independent(loan, job)\njob", "whole body"),
        ("let p = independent(loan, job)\np", "whole body"),
        ("independent(job, savings)", "not about tasks alone"),
        ("independent(loan, vip)", "not a concept"),
        ("independent(loan, !job)", "not a concept"),
        ("independent(loan, [])", "no concept"),
        ("increasing(loan, group(race))", "no order"),
        ("increasing(loan, job, savings)", "no order"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(PropertyError, match=message):
        check(LOAN, text=text)


def test_entails_takes_no_pairs():
    with pytest.raises(PropertyError, match="whole body"):
        entails(Theory(LOAN), "independent(loan, job)")


def test_an_item_that_cannot_differ_is_pointed_out():
    found = result("assume r_a\nindependent(vip, job, group(race))", LOAN)
    assert found.vacuous and "no two inputs differ in group(race)" in found.warnings[0]
    table = parse_rulebook("group race: at_most_one [a, b]\ny <- a")
    assert not check(table, text="independent(y, b)", strict=True)
    assert "write group(race)" in result("independent(y, b)", table).warnings[0]
    assert not result("independent(vip, job)", LOAN).vacuous
    assert result("independent(vip, job)", LOAN, timeout=0).verdict == "unknown"


def test_given_restricts_one_statement():
    text = (
        "property p given !savings: loan -> job\nloan -> job\ncover c GIVEN !job & !savings: loan"
    )
    assert [r.verdict for r in check(LOAN, text=text).results] == ["holds", "violated", "violated"]
    assert (
        result("property p given forall v in [job]: v: job", LOAN).text
        == "given forall v in [job]: v: job"
    )
    assert "assumed, not proved" in result("property given vip: r_a", LOAN).warnings[0]
    with pytest.raises(ContradictionError, match="the given of p"):
        check(LOAN, text="assume job\nproperty p given !job: loan")


@pytest.mark.parametrize(
    "text",
    ["property given", "property given: job", "property given -> job", "property not given",
     "property !given", "property (given)", "property given given: job",
     "property p given given: job", "property forall given in [job]: given"],
)  # fmt: skip
def test_given_is_still_a_name(text):
    assert result(text, LOAN).verdict == "violated"


@pytest.mark.parametrize("selector", ["free", "exact"])
@settings(max_examples=100)
@given(st.data())
def test_verdicts_agree_with_brute_force(selector, data):
    book = data.draw(rulebooks(most_concepts=4, most_tasks=1))
    concept, network, selects = st.sampled_from(book.concepts), None, bool
    if selector == "exact":
        book, network, selects = data.draw(selectors(book))
    elif data.draw(st.booleans()):
        book = replace(book, selector=Selector(data.draw(st.lists(concept, unique=True))))
    op = data.draw(st.sampled_from(["independent", "rules_ignore", "increasing", "decreasing"]))
    if op.endswith("creasing"):
        ordered = [group.concepts for group in book.groups if group.kind == "ordered"]
        items = set(data.draw(st.sampled_from(ordered + [[c] for c in book.concepts])))
    else:
        items = data.draw(st.sets(concept, min_size=1))
    literals = st.builds(literal, concept, st.booleans())
    restriction = data.draw(literals) | data.draw(literals)
    models = [m for m in decisions(book) if selects(m) and evaluate(restriction, book, m)]
    assume(models)
    read = set(book.selector.inputs) if book.selector else None
    pairs = [
        (one, other)
        for one, other in product(models, repeat=2)
        if set() < one.concepts ^ other.concepts <= items
        and (one.concepts < other.concepts or not op.endswith("creasing"))
        and (
            read is None or read & (one.concepts ^ other.concepts) or one.selected == other.selected
        )
    ]
    rules = book.tasks[0].rules
    fails = {
        "independent": lambda x, y: x.tasks != y.tasks,
        "rules_ignore": lambda x, y: any(r.fires(x.concepts) != r.fires(y.concepts) for r in rules),
        "increasing": lambda x, y: x.tasks["y0"] > y.tasks["y0"],
        "decreasing": lambda x, y: x.tasks["y0"] < y.tasks["y0"],
    }[op]
    text = f"property p given {restriction}: {op}(y0, {', '.join(sorted(items))})"
    files, options = [parse_properties(text, book)], Options(engine="all", network=network)
    lonely = any(g.kind == "exactly_one" and len(items & set(g.concepts)) == 1 for g in book.groups)
    if not pairs or lonely:
        with pytest.raises(PropertyError, match="no two valid inputs"):
            run_check(book, files, options)
        return
    (found,) = run_check(book, files, options).results
    failing = [pair for pair in pairs if fails(*pair)]
    assert found.verdict == ("violated" if failing else "holds")
    assert not failing or (found.witness.decision, found.witness.other.decision) in failing


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("rules", ["y <- b & !a", "y <- b\nveto y <- a & b"])
def test_the_selector_is_blamed_only_if_the_rules_tell_no_violating_pair_apart(engine, rules):
    book = parse_rulebook(f"y <- c\n{rules}\nz <- d")
    assert result("independent(y, a)", book, engine=engine).cause == "rules"
    assert result("independent(y, d)", book, engine=engine).cause == "selector"
