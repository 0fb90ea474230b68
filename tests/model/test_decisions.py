"""Whatever the weights, a decision is one that the exported theory covers."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_model import CMR, Reasoner, RuleListModel, Settings, Vocabulary, load
from cmr_model.learn.neural.compiling import compile_state, decode
from cmr_model.learn.neural.concepts import ConceptDecoder
from cmr_model.model.perceivers import PredictedConcepts
from cmr_verify import Group, InputError, Selector, Theory, entails
from cmr_verify.logic.evaluate import conforms
from cmr_verify.rulebook.model import Decision
from tests.model.toys import FRUIT, Encoder, fruit, obeys_its_theory, photos, seeing, trained

KINDS = ["exactly_one", "at_most_one", "ordered"]


def vocabulary(kind):
    return Vocabulary(list("abcd"), ["y", "z"], [Group("g", kind, ("c", "a", "b"))])


class Logits(PredictedConcepts):
    """The inputs are the logits."""

    _as_labelled = None

    def encode(self, inputs):
        return inputs, None


def names(values):
    return frozenset(name for name, value in zip("abcd", values, strict=True) if value)


@given(
    st.sampled_from(KINDS),
    st.lists(st.integers(-4, 4), min_size=4, max_size=4),
    st.lists(st.sampled_from([0, 1, math.nan]), min_size=4, max_size=4),
)
def test_concepts_are_the_likeliest_that_keep_the_group_and_what_is_known(kind, logits, known):
    decoder, (group,) = ConceptDecoder(vocabulary(kind)), vocabulary(kind).groups
    logits, known = torch.tensor([logits]).float(), torch.tensor([known]).float()
    worlds = torch.tensor([v for v in product([0.0, 1.0], repeat=4) if group.admits(names(v))])
    agreeing = worlds[((worlds == known) | known.isnan()).all(1)]
    perceiver = Logits(vocabulary(kind))
    if not len(agreeing):
        with pytest.raises(InputError, match=f'break the {kind} group "g"'):
            perceiver.perceive(logits.numpy(), known)
        return
    decoded, scores = decoder(logits, known), agreeing @ logits[0]
    seen = perceiver.perceive(logits.numpy(), known)
    assert seen.concepts.tolist() == decoded.bool().tolist()
    assert np.allclose(seen.probabilities, decoder.probabilities(logits, known), atol=1e-6)
    assert decoded[0].tolist() in agreeing.tolist()
    assert decoded[0] @ logits[0] == scores.max()
    torch.testing.assert_close(
        decoder.probabilities(logits, known)[0], scores.softmax(0) @ agreeing
    )
    summed_out = (worlds @ logits[0]).logsumexp(0) - scores.logsumexp(0)
    torch.testing.assert_close(decoder.loss(logits, known)[0], summed_out)


@settings(max_examples=40)
@given(
    st.sampled_from(KINDS), st.sampled_from(["concepts", "embedding", "both"]), st.integers(0, 999)
)
def test_random_models_obey_their_theory(kind, selector, seed):
    torch.manual_seed(seed)
    model = CMR(vocabulary(kind), Encoder(4), Settings(selector=selector, width=8)).eval()
    model.open_slots(4)
    compile_state(model, decode(model).free_to_say_no())
    model.memory.prior.normal_()[..., 2] += 1
    model.slots.active[:, 1:4] = torch.rand(2, 3) < 0.6
    out, rulebook = model(10 * torch.randn(50, 6)), decode(model).rulebook
    for concepts, slots, tasks in zip(out.concepts, out.slots, out.tasks, strict=True):
        selected = {name: int(model.slots.ids[i, slots[i]]) for i, name in enumerate("yz")}
        outputs = dict(zip("yz", tasks.tolist(), strict=True))
        assert conforms(rulebook, Decision(names(concepts), selected, outputs))


def test_the_lowest_active_id_wins_a_tie():
    model = CMR(FRUIT).eval()
    model.open_slots(3)
    model.selector.output.data.zero_()
    model.slots.active[1, 0] = False
    assert model(fruit(5).inputs).slots.tolist() == [[0, 1]] * 5


@pytest.fixture(scope="module")
def sighted():
    return seeing(selector="both").fit(photos())


def test_the_callers_autocast_does_not_reach_a_decision(sighted):
    inputs = 0.01 * photos(200, seed=5).inputs
    plain = sighted.module(inputs)
    with torch.autocast("cpu", torch.bfloat16):
        assert all(map(torch.equal, plain, sighted.module(inputs)))


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_nothing_is_decided_on_an_input_that_is_not_a_number(sighted, value):
    with pytest.raises(InputError, match="nothing is decided"):
        sighted.predict(torch.full((1, 6), value))


def test_the_rulebook_claims_no_less_than_the_selector_reads(sighted):
    assert sighted.rulebook.selector is None
    embedding = seeing(selector="embedding", epochs=1).fit(photos())
    assert embedding.rulebook.selector == Selector("embedding")
    assert trained().rulebook.selector == Selector(tuple(FRUIT.concepts))


def test_a_hidden_concept_reaches_neither_rules_nor_selector():
    model, inputs = trained(hide="soft"), fruit().inputs
    flipped = inputs.clone()
    flipped[:, 4] = 1 - flipped[:, 4]
    assert torch.equal(model.module(inputs).logits, model.module(flipped).logits)
    assert "soft" not in model.rulebook.selector.inputs
    assert all("soft" not in task.concepts for task in model.rulebook.tasks)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0, 0, 0, 1, 0, 0], 'row 1 break the exactly_one group "colour"'),
        ([1, 0, 0, 0.5, 0, 0], '"round" is 0.5'),
        ([1, 0, 0, math.nan, 0, 0], '"round" is nan'),
        ([1, 0, 0], "must be the 6 concepts"),
    ],
)
def test_given_concepts_that_the_theory_excludes_are_refused(row, message):
    with pytest.raises(InputError, match=message):
        trained(epochs=1).predict([row])


def test_with_no_class_or_several_none_is_picked():
    classes = Vocabulary(FRUIT.concepts, FRUIT.tasks, FRUIT.groups, exclusive=True)
    model = Reasoner(classes, epochs=1).fit(fruit())
    model.add_rule("banana <- shiny")
    inputs = [[1, 0, 0, 1, 0, 0], [1, 0, 0, 0, 0, 0], [1, 0, 0, 1, 0, 1]]
    assert model.predict(inputs).classes() == ["apple", None, None]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("precision", ["no", "fp16"])
def test_a_model_trained_on_cuda_decides_the_same_on_the_cpu(tmp_path, precision):
    model = seeing(device="cuda", selector="both", mixed_precision=precision).fit(photos())
    assert model.module.device.type == "cuda"
    model.save(tmp_path)
    on_cpu, test = load(tmp_path, Encoder()), photos(seed=1)
    assert list(model.predict(test).decisions()) == list(on_cpu.predict(test).decisions())
    assert obeys_its_theory(model, test) and model.evaluate(test).accuracy > 0.99
    assert entails(Theory(on_cpu.rulebook), "apple -> round & !yellow")


@pytest.mark.parametrize("size", [3, 1500])
def test_given_concepts_that_break_a_group_are_refused_among_few_rows_or_many(size):
    model, inputs = RuleListModel(FRUIT).fit(fruit()), fruit(size).inputs
    assert len(model.predict(inputs)) == size
    for colours in (0, 1):
        inputs[-1, :3] = colours
        with pytest.raises(InputError, match=f"row {size} break the exactly_one group"):
            model.predict(inputs)
