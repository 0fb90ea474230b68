"""Generated specifications, against an enumeration of every input and every decision."""

import random
from dataclasses import replace
from itertools import combinations, compress, product
from operator import eq, ge, gt, le, lt, ne

import pytest
from hypothesis import assume, event, given, settings
from hypothesis import strategies as st

from cmr_verify import Group, Rule, Rulebook, Task, UnmeetableError, atom, repair
from cmr_verify.guarding import synthesis
from cmr_verify.guarding.results import Guards
from cmr_verify.guarding.synthesis import build_guards
from cmr_verify.language.properties import parse_properties
from cmr_verify.logic.evaluate import evaluate
from cmr_verify.logic.formula import TRUE, conjunction, disjunction, literal, node, parts
from cmr_verify.rulebook.model import Decision
from tests.verify.helpers import decisions, inputs, options
from tests.verify.strategies import formulas, guarded_rulebooks, rulebooks, rules


@st.composite
def statements(draw, book):
    def literals(names, most):
        chosen = draw(
            st.lists(st.sampled_from(list(names)), min_size=1, max_size=most, unique=True)
        )
        return [literal(name, draw(st.booleans())) for name in chosen]

    kind = draw(st.sampled_from(["implication"] * 4 + ["one", "any"]))
    if kind == "one" and len(book.tasks) > 1:
        chosen = draw(st.lists(st.sampled_from(book.tasks), min_size=2, unique=True))
        return node("exactly", tuple(atom(task.name) for task in chosen), 1)
    if kind == "any":
        formula = draw(formulas(book, 2))
        if not any(part.op in ("selected", "fires") for part in parts([formula])):
            return formula | literals(book.task_by_name, 1)[0]
    supposed = conjunction(literals(book.position, 2))
    return supposed.implies(disjunction(literals(book.task_by_name, 2)))


class Case:
    def __init__(self, data):
        self.book = book = data.draw(rulebooks(most_concepts=4) | guarded_rulebooks())
        listed = data.draw(st.lists(statements(book), min_size=1, max_size=4))
        self.claims = {f"p{i}": formula for i, formula in enumerate(listed)}
        names = data.draw(st.lists(st.sampled_from(book.concepts), max_size=2, unique=True))
        self.assumed = disjunction(literal(n, data.draw(st.booleans())) for n in names)
        self.assumed = self.assumed if names else TRUE
        assume(any(self.admitted(true) for true in inputs(book)))
        lines = [f"property {name}: {formula}" for name, formula in self.claims.items()]
        self.text = "\n".join([f"assume {self.assumed}"] * bool(names) + lines)

    def admitted(self, true):
        return evaluate(self.assumed, self.book, Decision(true, {}, {}))

    def broken(self, true, outputs, assuming=True):
        """The statements that are false, and the vetoes and class sets that are disobeyed."""
        book, decision = self.book, Decision(true, {}, outputs)
        false = {name for name, f in self.claims.items() if not evaluate(f, book, decision)}
        return (false if self.admitted(true) or not assuming else set()).union(
            (f"the class set {c.name}" for c in book.classes if sum(map(outputs.get, c.tasks)) > 1),
            (
                f"veto {veto.id} of {task.name}"
                for task in book.tasks
                for veto in task.vetoes
                if outputs[task.name] and veto.fires(decision.true)
            ),
        )

    def faults(self, true, assuming=True):
        """What each conceivable decision breaks."""
        names = self.book.task_by_name
        outputs = product([False, True], repeat=len(names))
        return [self.broken(true, dict(zip(names, o, strict=True)), assuming) for o in outputs]

    def confirm_refusal(self, error):
        true, named = frozenset(error.concepts), set(error.statements)
        faults = self.faults(true)
        assert self.book.admits(true) and all(named & fault for fault in faults)
        for fewer in combinations(set().union(*faults), len(named) - 1):
            assert any(fault.isdisjoint(fewer) for fault in faults)

    def confirm_guards(self, old, new, warnings):
        assert not any(self.broken(each.concepts, each.tasks) for each in decisions(new))
        # Also where an assumption is false, unless no decision at all is right there.
        for each in decisions(new):
            if self.broken(each.concepts, each.tasks, assuming=False):
                event("a statement gave way")
                assert all(self.faults(each.concepts, assuming=False))
        # The classes of a new class set compete, with or without the guards.
        old = Guards(classes=new.classes).added_to(old)
        if any("last resort cannot name" in warning for warning in warnings):
            event("a last resort was widened")
            return
        chance = random.Random(0)
        for true, _ in product(inputs(old), range(6)):
            logits = {(t.name, r.id): chance.random() for t in new.tasks for r in t.rules}
            before = decide(old, true, logits)
            made = new.classes[len(self.book.classes) :]
            is_right = not self.broken(true, before, assuming=False)
            if is_right and all(any(map(before.get, c.tasks)) for c in made):
                assert decide(new, true, logits) == before


def decide(book, true, logits):
    """What a model decides: of the allowed choices, the one with the highest logit."""
    outputs = {}
    for unit in book.units:
        names, so_far = [task.name for task in unit], Decision(true, {}, dict(outputs))
        best = max(options(book, names, so_far), key=lambda picks: [logits[p] for p in picks])
        outputs |= dict.fromkeys(names, False)
        outputs |= {y: book.task(y).rule_by_id[i].fires(so_far.true) for y, i in best}
    return outputs


@pytest.mark.parametrize("large_part", [0, synthesis.LARGE_PART])
@pytest.mark.parametrize("trained", [True, False])
@settings(max_examples=40)
@given(st.data())
def test_guards_meet_what_can_be_met_and_change_only_wrong_decisions(trained, large_part, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synthesis, "LARGE_PART", large_part)
        confirm(trained, data)


def confirm(trained, data):
    case = Case(data)
    book = case.book
    try:
        if trained:
            found = repair(book, text=case.text, guards=True)
        else:
            guards = build_guards(book, [parse_properties(case.text, book)])
    except UnmeetableError as error:
        event("refused")
        case.confirm_refusal(error)
        return
    if trained:
        case.confirm_guards(book, found.rulebook, found.warnings)
        assert all(guard.metadata["property"] in case.claims for guard in found.guards)
        return

    def retrained(task):
        kept = [rule for rule in task.rules if rule.priority]
        learned = data.draw(rules(book.concepts, 11))
        return replace(task, rules=[*kept, learned, Rule(12, never=True)])

    learned = replace(book, tasks=list(map(retrained, book.tasks)))
    case.confirm_guards(learned, guards.added_to(learned), guards.warnings)
    assert all(guard.metadata["property"] in case.claims for guard in guards.all)


@st.composite
def comparisons(draw):
    number, sign = draw(st.sampled_from("xz")), draw(st.sampled_from(list(SIGNS)))
    return number, sign, draw(st.integers(0, 6))


SIGNS = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}
NUMBERS = Rulebook(
    ["x>=2", "x>4", "x=missing", "z>=3"],
    [Task("y", [Rule(1), Rule(2, never=True)])],
    [Group("x", "ordered", ["x>=2", "x>4"], "x=missing"), Group("z", "ordered", ["z>=3"])],
)


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.lists(comparisons(), min_size=1, max_size=3), st.sampled_from("&|^"), st.booleans()
        ),
        min_size=1,
        max_size=2,
    )
)
def test_between_cuts_a_guard_acts_just_where_some_number_needs_it(claims):
    text = "\n".join(
        f"{f' {op} '.join(' '.join(map(str, each)) for each in terms)} -> {'' if wanted else '!'}y"
        for terms, op, wanted in claims
    )
    right, halves = {}, [step / 2 for step in range(-1, 14)]
    for x, z in product([None, *halves], halves):
        cuts = [x is not None and x >= 2, x is not None and x > 4, x is None, z >= 3]
        outputs = right.setdefault(frozenset(compress(NUMBERS.concepts, cuts)), {False, True})
        for terms, op, wanted in claims:
            pairs = [({"x": x, "z": z}[number], sign, constant) for number, sign, constant in terms]
            values = [s == "!=" if v is None else SIGNS[s](v, c) for v, s, c in pairs]
            if {"&": all(values), "|": any(values), "^": sum(values) % 2}[op]:
                outputs &= {wanted}
    try:
        guarded = repair(NUMBERS, text=text, guards=True).rulebook
    except UnmeetableError as error:
        assert not right[frozenset(error.concepts)]
        return
    possible = {(each.concepts, each.tasks["y"]) for each in decisions(guarded)}
    assert possible == {(true, output) for true in right for output in right[true]}
