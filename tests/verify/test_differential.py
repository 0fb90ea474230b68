"""Every engine, and every shortcut, against brute force on generated input."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_verify import ContradictionError, Theory, check, entails
from cmr_verify.engines import batching, cores, naive, nearby, sat, smt
from cmr_verify.engines.base import Unsat
from cmr_verify.engines.lookahead import look_ahead
from cmr_verify.language.rules import parse_rulebook
from cmr_verify.logic import examples
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.formula import ATOMS, atom, conjunction, disjunction, literal, parts
from tests.verify.helpers import ENGINES, decisions
from tests.verify.strategies import formulas, guarded_rulebooks, odd_names, rulebooks


@pytest.fixture(params=["as shipped", "cramped"], scope="module")
def sizes(request):
    """Cramped, small problems take the paths of large ones: blocks, batches, fresh solvers."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "cramped":
            patch.setattr(naive, "_BLOCK_BITS", 1)
            patch.setattr(nearby, "MOST_NEARBY", 1)
            patch.setattr(examples, "FEW_TASKS", 0)
            patch.setattr(naive, "_KEPT_WORLDS", 2)
            patch.setattr(naive, "_KEPT_SCOPES", 2)
            patch.setattr(batching, "LARGEST_BATCH", 2)
            patch.setattr(sat, "look_ahead", lambda *_: None)
            patch.setattr(sat, "_SMALL", 1)
            patch.setattr(sat, "_ROOM_FOR_QUESTIONS", 0)
            patch.setattr(sat, "_MOST_CLAUSES", 50)
            patch.setattr(smt, "_SLACK", 0)
            patch.setattr(cores, "_FEW", 0)
        yield


def premises(formula):
    while formula.op == "implies":
        yield formula.args[0]
        formula = formula.args[1]


def assert_right(result, instances, rulebook, models):
    """Compare a result with what going through all the models says."""

    def true(formula, model):
        return evaluate(formula, rulebook, model)

    test = any if result.kind == "cover" else all
    failing = [i for i, (_, f) in enumerate(instances) if not test(true(f, m) for m in models)]
    assert result.instances == len(instances)
    assert result.verdict == ("violated" if failing else "holds")
    assert result.bindings == (instances[failing[0]][0] if failing else {})
    vacuous = result.kind == "property" and all(
        f.op == "implies" and not any(all(true(p, m) for p in premises(f)) for m in models)
        for _, f in instances
    )
    constant = not any(part.op in ATOMS for part in parts(f for _, f in instances))
    assert result.vacuous == (vacuous or (constant and result.kind == "property" and not failing))
    assert (result.witness is not None) == (bool(failing) == (result.kind == "property"))
    if (witness := result.witness) is None:
        return
    instance = instances[failing[0] if failing else 0][1]
    alike = [m for m in models if witness.selected.items() <= m.selected.items()]
    shown = [m for m in alike if m.concepts == set(witness.concepts)]
    assert any(witness.tasks.items() <= m.tasks.items() for m in shown)
    assert all(true(instance, m) == (result.kind == "cover") for m in shown)
    if result.kind == "cover":
        return

    def forces(part):
        agreeing = (m for m in alike if all((c in m.concepts) == v for c, v in part.items()))
        return not any(true(instance, m) for m in agreeing)

    essential = witness.essential
    assert all((c in witness.concepts) == value for c, value in essential.items())
    assert forces(essential)
    if rulebook.guarded.intersection(witness.tasks):
        return  # It also keeps the selection allowed: test_guards.py asks for the least that does.
    assert not any(
        forces({c: v for c, v in essential.items() if c != spare}) for spare in essential
    )


@pytest.mark.parametrize("books", [rulebooks(), guarded_rulebooks()], ids=["free", "guarded"])
@settings(max_examples=120)
@given(st.data())
def test_engines_agree_with_plain_evaluation(sizes, books, data):
    rulebook = data.draw(books)
    groups = data.draw(st.sampled_from([True, True, False]))
    assumed = data.draw(st.lists(formulas(rulebook, 2), max_size=2))
    claims = data.draw(st.lists(formulas(rulebook), min_size=1, max_size=3))
    lines = [f"{kind} {claim}" for claim in claims for kind in ("property", "cover")]
    text = "\n".join(lines + [f"assume {formula}" for formula in assumed])
    models = list(decisions(rulebook if groups else rulebook.without_groups(), assumed))
    for engine in ENGINES:
        if not models:
            with pytest.raises(ContradictionError):
                check(rulebook, text=text, engine=engine, groups=groups)
            continue
        results = check(rulebook, text=text, engine=engine, groups=groups).results
        assert len(results) == len(lines)
        for i, result in enumerate(results):
            assert_right(result, [({}, claims[i // 2])], rulebook, models)


bodies = st.recursive(
    st.sampled_from(["$0", "$1", "$2", "$0", "$1", "$2", "c0", "y0"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from([
            "!{}", "({} & {})", "({} | {})", "({} -> {})", "({} -> {} -> {})", "({} | {} | !{})",
            "({} ^ {})", "({} <-> {})", "at_most(1, {}, {}, {})",
        ]),
        inner, inner, inner,
    ),
    max_leaves=9,
)  # fmt: skip


@settings(max_examples=150)
@given(st.data())
def test_quantified_statements_equal_their_instances_written_out(sizes, data):
    rulebook = data.draw(rulebooks(most_concepts=4, most_tasks=2))
    names = st.lists(st.sampled_from(list(rulebook.position)), min_size=1, max_size=4)
    sets, body = [data.draw(names) for _ in "uvw"], data.draw(bodies)

    def filled(values):
        return body.replace("$0", values[0]).replace("$1", values[1]).replace("$2", values[2])

    theory = Theory(rulebook)
    instances = [
        (dict(zip("uvw", row, strict=True)), theory.formula(filled(row))) for row in product(*sets)
    ]
    head = ", ".join(f"{v} in [{', '.join(s)}]" for v, s in zip("uvw", sets, strict=True))
    text = "\n".join(f"{kind} forall {head}: {filled('uvw')}" for kind in ("property", "cover"))
    models = list(decisions(rulebook))
    for result in check(rulebook, text=text).results:
        assert_right(result, instances, rulebook, models)
    whole = theory.formula(f"forall {head}: {filled('uvw')}")
    assert whole.args == tuple(formula for _, formula in instances)


@settings(max_examples=25)
@given(st.data())
def test_earlier_questions_do_not_change_later_answers(sizes, data):
    rulebook = data.draw(rulebooks() | guarded_rulebooks())
    theory, models = Theory(rulebook), list(decisions(rulebook))
    for formula in data.draw(st.lists(formulas(rulebook, 2), min_size=8, max_size=8)):
        expected = all(evaluate(formula, rulebook, model) for model in models)
        assert entails(theory, formula, engine="all") is expected


@settings(max_examples=200)
@given(st.data())
def test_printing_then_parsing_returns_the_formula(data):
    # Beside a concept called false, the language refuses the constant as ambiguous.
    rulebook = data.draw(rulebooks(odd_names.filter(lambda name: name not in ("true", "false"))))
    formula = data.draw(formulas(rulebook, 4))
    assert Theory(rulebook).formula(str(formula)) is formula


def test_a_look_at_the_rules_confirms_every_clause():
    book = parse_rulebook("concepts: [a, b, c]\ny <- c")
    assert check(book, text="cover y & (!a | !b) & (a | !c) & (b | !c) & (c | a)").exit_status == 1


@settings(max_examples=300)
@given(st.data())
def test_what_a_look_at_the_rules_settles_is_right(data):
    rulebook = data.draw(rulebooks(most_concepts=4, most_tasks=2))
    literals = st.builds(literal, st.sampled_from(list(rulebook.position)), st.booleans())
    clauses = st.lists(literals, min_size=1, max_size=3)
    parts = literals | clauses.map(disjunction) | clauses.map(lambda c: ~conjunction(c))
    goals = [atom("y0"), *data.draw(st.lists(parts, max_size=3))]
    assumed = data.draw(st.lists(parts, max_size=1))
    answer = look_ahead(sat.SatEngine(rulebook, assumed), goals)
    models = list(decisions(rulebook, goals + assumed))
    if isinstance(answer, Unsat):
        assert not models
    elif answer is not None:
        assert any(
            m.concepts == answer.concepts and answer.selected.items() <= m.selected.items()
            for m in models
        )
