"""Generated models and statements, against a direct encoding in z3 that shares no code."""

import operator
import random
from fractions import Fraction

import pytest
import z3

from cmr_verify import ContradictionError, InputError, certify, check, validate
from cmr_verify.language.rules import parse_rulebook

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SIGNS |= {"==": operator.eq, "!=": operator.ne}
CONSTANTS = ["-1", "0", "0", "0.35", "1", "2"]
COLUMNS = ["x", "y", "z"]
# Each expression as it is written, with its numerator and any denominator.
EXPRESSIONS = {
    "x": (lambda x, y, z: x, None),
    "y": (lambda x, y, z: y, None),
    "z": (lambda x, y, z: z, None),
    "x - 2 * y": (lambda x, y, z: x - 2 * y, None),
    "1 - z / 3 - y": (lambda x, y, z: 1 - z / 3 - y, None),
    "3 * x + 1": (lambda x, y, z: 3 * x + 1, None),
    "x / y": (lambda x, y, z: x, lambda x, y, z: y),
    "(x + z) / y": (lambda x, y, z: x + z, lambda x, y, z: y),
    "-z / (x - 1)": (lambda x, y, z: -z, lambda x, y, z: x - 1),
}
LINEAR = [text for text, (_, bottom) in EXPRESSIONS.items() if not bottom]


class Input:
    """Values in z3. Only z can be blank. A ratio that the model computes is never 0 over 0."""

    def __init__(self, computed, shared=None, changing=""):
        self.values = {
            name: shared.values[name] if shared and name != changing else z3.FreshReal()
            for name in COLUMNS
        }
        self.blank = shared.blank if shared and changing != "z" else z3.FreshBool()
        self.undefined = {text: z3.FreshReal() for text in EXPRESSIONS}
        for text in EXPRESSIONS if shared else ():
            if changing not in text:
                self.undefined[text] = shared.undefined[text]
        self.decision, self.valid = z3.FreshBool(), []
        for text in computed:
            top, bottom = self.sides(text)
            if bottom is not None:
                self.valid.append(z3.Or(self.is_blank(text), top != 0, bottom != 0))

    def sides(self, text):
        return [side and side(**self.values) for side in EXPRESSIONS[text]]

    def is_blank(self, text):
        return self.blank if "z" in text else z3.BoolVal(False)

    def true(self, formula):
        kind, *parts = formula
        if kind == "ok":
            return self.decision
        if kind == "missing":
            return self.blank
        if kind == "compare":
            return self.compared(*parts)
        join = {"!": z3.Not, "&": z3.And, "|": z3.Or, "->": z3.Implies}[kind]
        return join(*map(self.true, parts))

    def compared(self, text, sign, other):
        top, bottom = self.sides(text)
        limit = self.sides(other)[0] if other in EXPRESSIONS else z3.RealVal(other)
        test = SIGNS[sign](top, limit)
        if bottom is not None:
            over_zero = z3.If(top > 0, SIGNS[sign](1, 0), SIGNS[sign](-1, 0))
            over_zero = z3.If(top == 0, SIGNS[sign](self.undefined[text], limit), over_zero)
            test = z3.If(bottom == 0, over_zero, SIGNS[sign](top / bottom, limit))
        return z3.If(self.is_blank(text + other), sign == "!=", test)


def written(formula, names=None):
    kind, *parts = formula
    if kind in ("ok", "missing"):
        return "ok" if kind == "ok" else "missing(z)"
    if kind == "compare":
        return " ".join([(names or {}).get(parts[0], parts[0]), *parts[1:]])
    texts = [written(part, names) for part in parts]
    return f"!({texts[0]})" if kind == "!" else f"({f' {kind} '.join(texts)})"


def a_comparison(draw, texts, constants_only=False):
    text, sign = draw.choice(texts), draw.choice([*SIGNS, "<", ">", ">="])
    cancelling = {"x", "x - 2 * y"}  # They are refused.
    others = [each for each in LINEAR if each != text and {each, text} != cancelling]
    if text in LINEAR and not constants_only and draw.random() < 0.25:
        return "compare", text, sign, draw.choice(others)
    return "compare", text, sign, draw.choice(CONSTANTS)


def a_condition(draw, size):
    if size == 1:
        return ("missing",) if draw.random() < 0.08 else a_comparison(draw, list(EXPRESSIONS))
    both = draw.choice("&&&|"), a_condition(draw, 1), a_condition(draw, size - 1)
    return ("!", both) if draw.random() < 0.1 else both


class Model:
    """Yes wherever one of its rules fires, and otherwise no."""

    def __init__(self, draw):
        self.computed = draw.sample(list(EXPRESSIONS)[3:], draw.randrange(3))
        self.names = {text: f"n{at}" for at, text in enumerate(self.computed)}
        texts = COLUMNS + self.computed * 2
        self.rules = [
            [a_comparison(draw, texts, True) for _ in range(draw.randint(1, 2))] for _ in range(3)
        ]
        lines = [f'group {name}: ordered ["{name}>=0"]' for name in COLUMNS]
        lines[-1] += ' missing "z=missing"'
        lines += [f"number {name} = {text}" for text, name in self.names.items()]
        for rule in self.rules:
            lines.append(f"ok <- {' & '.join(written(c, self.names) for c in rule)} (priority 1)")
        self.rulebook = parse_rulebook("\n".join(lines))

    def decides(self, one):
        fires = z3.Or([z3.And([one.true(each) for each in rule]) for rule in self.rules])
        return [*one.valid, one.decision == fires]


def a_model(draw):
    while True:
        try:
            return Model(draw)
        except InputError as error:
            assert "true of no input" in error.message


def possible(*formulas):
    solver = z3.Solver()
    solver.add(*formulas)
    status = solver.check()
    assert status != z3.unknown
    return status == z3.sat


def fixed_at(one, values):
    """The values of a witness, as facts about an input."""
    facts = [one.values[n] == z3.RealVal(str(v)) for n, v in values.items() if v is not None]
    assert all(isinstance(value, Fraction | None) for value in values.values())
    return facts + ([one.blank == (values["z"] is None)] if "z" in values else [])


SEEDS = [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 8))]


@pytest.mark.parametrize("seed", SEEDS)
def test_verdicts_on_one_input_agree_and_are_certified(seed, tmp_path):
    draw, verdicts = random.Random(seed), []
    for _ in range(25):
        model, assumed = a_model(draw), a_condition(draw, draw.randint(1, 2))
        premise = a_condition(draw, draw.randint(2, 4))
        outcome = draw.choice([("ok",), ("!", ("ok",)), a_condition(draw, 1)])
        text = f"assume {written(assumed)}\n{written(('->', premise, outcome))}"
        one = Input(model.computed)
        setting = [*model.decides(one), one.true(assumed)]
        if not possible(*setting):
            with pytest.raises(ContradictionError):
                check(model.rulebook, text=text)
            continue
        breaking = [*setting, one.true(premise), z3.Not(one.true(outcome))]
        engine = draw.choice(["sat", "sat", "smt", "all"])
        (result,) = check(model.rulebook, text=text, engine=engine, explain=True).results
        assert result.verdict == ("violated" if possible(*breaking) else "holds"), text
        verdicts.append(result.verdict)
        if result.witness:
            assert possible(*breaking, *fixed_at(one, result.witness.values)), text
        else:
            assert result.vacuous != possible(*setting, one.true(premise)), text
            certify(tmp_path, model.rulebook, text=text, strict=False)
            assert validate(tmp_path, model.rulebook, text=text, strict=False).ok, text
    assert min(map(verdicts.count, ("holds", "violated"))) >= 3


@pytest.mark.parametrize("seed", SEEDS)
def test_verdicts_on_two_inputs_agree_and_are_certified(seed, tmp_path):
    draw, verdicts = random.Random(seed), []
    for _ in range(25):
        model, column = a_model(draw), draw.choice(COLUMNS)
        kind = draw.choice(["increasing", "decreasing", "independent"])
        assumed = draw.choice([("compare", "y", ">", "0"), a_condition(draw, 1)])
        text = f"assume {written(assumed)}\n{kind}(ok, group({column}))"
        one = Input(model.computed)
        other = Input(model.computed, one, column)
        breaking = [*model.decides(one), *model.decides(other), one.true(assumed)]
        breaking += [other.true(assumed), one.decision != other.decision]
        if kind != "independent":
            breaking += [one.values[column] < other.values[column]]
            breaking += [z3.Not(each.is_blank(column)) for each in (one, other)]
            breaking += [one.decision == (kind == "increasing")]
        try:
            (result,) = check(model.rulebook, text=text).results
        except InputError:  # The assumption leaves nothing to compare.
            assert not possible(*breaking), text
            continue
        assert result.verdict == ("violated" if possible(*breaking) else "holds"), text
        verdicts.append(result.verdict)
        if witness := result.witness:
            facts = fixed_at(one, witness.values) + fixed_at(other, witness.other.values)
            assert possible(*breaking, *facts), text
        elif not result.vacuous:
            certify(tmp_path, model.rulebook, text=text)
            assert validate(tmp_path, model.rulebook, text=text).ok, text
    assert min(map(verdicts.count, ("holds", "violated"))) >= 3
