"""The exported selector is the one that decides, and what is hidden from it stays hidden."""

import json
import shutil
from dataclasses import replace
from itertools import product

import pytest
import safetensors.numpy
import torch

from cmr_model import CMR, Reasoner, Settings, Vocabulary, load
from cmr_model.learn.neural.compiling import decode, decode_selector
from cmr_verify import InputError, Rulebook, check
from cmr_verify.files import sha256
from cmr_verify.selector.network import HASH_KEY, SELECTOR_FILE, Network, selector_bytes
from tests.model.toys import FRUIT, Encoder, photos, seeing, trained

NAMES = Vocabulary([f"c{i}" for i in range(9)], ["y", "z"])
EVERY_INPUT = torch.tensor(list(product([0.0, 1.0], repeat=9)))


def random_model(seed, spread, scale=1.0, hide=()):
    """Its rules' logits differ by about `spread` of their size: near 1e-7, rounding decides."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(seed)
        model = CMR(NAMES, settings=Settings(width=33, hide=hide)).eval()
        model.open_slots(5)
        model.slots.active[0, 1] = False
        for weights in (model.selector.output, model.selector.shortcut, model.selector.bias):
            common = torch.randn_like(weights[:, :1])
            weights.copy_(scale * (common + spread * torch.randn_like(weights)))
    return model


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e12])
@pytest.mark.parametrize("spread", [1.0, 1e-4, 1e-7, 0.0])
def test_torch_selects_a_rule_that_the_verifier_allows_for(spread, scale):
    model = random_model(seed=round(scale) % 7, spread=spread, scale=scale, hide="c4")
    decoded = decode(model).rulebook
    data = decode_selector(model, decoded).file()
    network = Network(data, replace(decoded, metadata={HASH_KEY: sha256(data)}))
    ids = model(EVERY_INPUT).slots + 1
    single = 0
    for row, selected in zip(EVERY_INPUT[:, model.selector.columns], ids.tolist(), strict=True):
        for task, rule_id in zip(NAMES.tasks, selected, strict=True):
            choices = network.choices(task, row.bool().tolist())
            assert rule_id in choices
            single += len(choices) == 1
    if spread == 1:  # allowing for every rule would pass too
        assert single > 0.99 * ids.numel()


def test_a_near_tie_is_broken_alike_in_every_batch():
    model = random_model(seed=1, spread=1e-7)
    inputs = EVERY_INPUT[::8]
    together = model(inputs).slots
    assert len(together.unique()) > 1
    for size in (1, 7):
        assert torch.equal(torch.cat([model(part).slots for part in inputs.split(size)]), together)


def test_a_saved_run_is_proved_with_its_own_selector(fruit_run):
    rulebook, text = fruit_run / "rulebook.json", "red & round -> apple"
    assert not check(rulebook, text=text).ok
    assert check(rulebook, text=text, selector="exact").ok


def test_a_selector_on_an_embedding_leaves_no_file_of_an_earlier_run(fruit_run, tmp_path):
    shutil.copytree(fruit_run, tmp_path, dirs_exist_ok=True)
    seeing(selector="both", epochs=1).fit(photos(64)).save(tmp_path, overwrite=True)
    assert not (tmp_path / SELECTOR_FILE).exists()
    assert HASH_KEY not in load(tmp_path, Encoder()).rulebook.metadata


def rewrite_selector(run, change):
    """Change the file, and make the rulebook name it: the verifier would accept the pair."""
    rulebook = Rulebook.load(run / "rulebook.json")
    rules = [(task.name, rule.id) for task in rulebook.tasks for rule in task.rules]
    tensors = safetensors.numpy.load((run / SELECTOR_FILE).read_bytes())
    change(rules, tensors)
    data = selector_bytes(rulebook.selector.inputs, rules, tensors)
    (run / SELECTOR_FILE).write_bytes(data)
    content = json.loads((run / "rulebook.json").read_text())
    content["metadata"][HASH_KEY] = sha256(data)
    (run / "rulebook.json").write_text(json.dumps(content))
    Network.load(Rulebook.load(run / "rulebook.json"))


@pytest.mark.parametrize(
    "change",
    [
        lambda rules, tensors: rules.reverse(),
        lambda rules, tensors: tensors.update({"hidden.bias": tensors["hidden.bias"] + 1e-6}),
        lambda rules, tensors: tensors.update({"output.bias": -tensors["output.bias"]}),
    ],
)
def test_a_selector_that_is_not_the_models_does_not_load(fruit_run, tmp_path, change):
    shutil.copytree(fruit_run, tmp_path, dirs_exist_ok=True)
    rewrite_selector(tmp_path, lambda rules, tensors: None)
    load(tmp_path)
    rewrite_selector(tmp_path, change)
    with pytest.raises(InputError, match="not the selector that the weights hold"):
        load(tmp_path)
    (tmp_path / SELECTOR_FILE).write_bytes((fruit_run / SELECTOR_FILE).read_bytes())
    with pytest.raises(InputError, match="does not belong"):
        load(tmp_path)
    (tmp_path / SELECTOR_FILE).unlink()
    with pytest.raises(InputError, match="cannot read"):
        load(tmp_path)


@pytest.mark.parametrize("start", ["cover", "random"])
def test_a_group_is_hidden_behind_an_encoder_too(start):
    model, test = seeing(hide="colour", start=start, epochs=3).fit(photos()), photos(100, seed=1)
    red, *others = (model.predict(test, {name: True}) for name in ("red", "green", "yellow"))
    assert red.tasks.any()
    for other in others:
        assert (other.concepts != red.concepts).any(1).all()
        assert (other.selected == red.selected).all() and (other.tasks == red.tasks).all()
    assert check(model.rulebook, text="forall y in tasks: independent(y, group(colour))").ok
    with pytest.raises(InputError, match='"red" may not be positive'):
        model.add_rule("apple <- red")


def test_part_of_a_group_cannot_be_hidden():
    with pytest.raises(InputError, match="the rest would give it away"):
        Reasoner(FRUIT, hide="red")
    whole = trained(hide=["red", "green", "yellow"], epochs=1)
    assert whole.rulebook.selector.inputs == ("round", "soft", "shiny")
