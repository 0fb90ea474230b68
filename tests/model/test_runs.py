"""The loop and the files it leaves: the same seed gives the same model, and nothing is lost."""

import json
import math
from dataclasses import replace

import pytest
import torch

from cmr_model import load
from cmr_model.core.problem import EncoderSpec
from cmr_verify import InputError, Rulebook
from cmr_verify.files import sha256
from tests.model.toys import Encoder, fruit, obeys_its_theory, photos, seeing, trained


def weights(model):
    return model.rulebook.metadata["weights_sha256"]


def test_the_seed_alone_decides_the_weights():
    torch.manual_seed(7)
    state = torch.get_rng_state()
    assert weights(trained(seed=1)) == weights(trained(seed=1)) != weights(trained(seed=2))
    assert torch.equal(torch.get_rng_state(), state)


def stop_after(epochs):
    def on_step(step):
        nonlocal epochs
        epochs -= step.finished is not None
        if not epochs:
            raise KeyboardInterrupt

    return on_step


@pytest.mark.parametrize("stop", [2, 7, 10])  # in the encoder's own stage, the main one, at the end
def test_an_interrupted_fit_resumes_to_the_same_bits(tmp_path, stop):
    def fit(**options):
        settings = {"epochs": 5, "predicted_concepts": True, "reset_every": 2, "selector": "both"}
        return seeing(Encoder(dropout=0.2), **settings).fit(photos(), photos(60, 1), **options)

    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint_dir=tmp_path, on_step=stop_after(stop))
    steps = []
    resumed = fit(checkpoint_dir=tmp_path, on_step=steps.append)
    assert sum(step.finished is not None for step in steps) == 10 - stop
    assert weights(resumed) == weights(fit())


def test_a_convolutional_encoder_resumes_too(tmp_path):
    images = torch.randint(256, (40, 1, 3, 28, 28), dtype=torch.uint8)
    data, spec = (
        replace(fruit(40), inputs=images),
        EncoderSpec("digits", {"channels": 3, "concepts": 6}),
    )
    with pytest.raises(KeyboardInterrupt):
        seeing(spec, epochs=2).fit(data, checkpoint_dir=tmp_path, on_step=stop_after(1))
    resumed = seeing(spec, epochs=2).fit(data, checkpoint_dir=tmp_path)
    assert weights(resumed) == weights(seeing(spec, epochs=2).fit(data))
    with pytest.raises(InputError, match="from 0 to 255"):
        resumed.predict(images / 255)


def test_an_interrupted_call_can_be_repeated_on_the_same_model(tmp_path):
    encoder = Encoder()
    model = seeing(encoder, epochs=3, selector="both")
    with pytest.raises(KeyboardInterrupt):
        model.fit(photos(), checkpoint_dir=tmp_path, on_step=stop_after(1))
    model.fit(photos(), checkpoint_dir=tmp_path)
    assert model.module.encoder is encoder
    assert weights(model) == weights(seeing(epochs=3, selector="both").fit(photos()))


def test_a_checkpoint_serves_only_its_own_run(tmp_path):
    seeing(epochs=1).fit(photos(), checkpoint_dir=tmp_path)
    for model, data in [(seeing(epochs=2), photos()), (seeing(epochs=1), photos(seed=1))]:
        with pytest.raises(InputError, match="other data or settings"):
            model.fit(data, checkpoint_dir=tmp_path)
    (tmp_path / "checkpoint.safetensors").write_bytes(b"half a file")
    with pytest.raises(InputError, match="cannot resume"):
        seeing(epochs=1).fit(photos(), checkpoint_dir=tmp_path)


@pytest.mark.parametrize("restore", [True, False])
def test_the_best_validation_epoch_is_restored(restore):
    unlabelled = torch.full((64, 2), math.nan)
    misleading = replace(photos(64, seed=1), inputs=photos(64, seed=2).inputs, tasks=unlabelled)
    model = seeing(restore_best=restore, epochs=5).fit(photos(), misleading)
    losses = [epoch.validation_loss for epoch in model.history]
    final = model.module.validation_loss(next(misleading.batches([torch.arange(64)])))
    assert min(losses) < 0.95 * losses[-1]
    assert final.item() == pytest.approx(min(losses) if restore else losses[-1])


def test_mixed_precision_serves_the_encoder_in_training_only():
    encoder, seen = Encoder(), set()
    encoder.head.register_forward_hook(lambda m, _, out: seen.add((m.training, out.dtype)))
    model = seeing(encoder, mixed_precision="bf16", selector="both").fit(photos())
    assert model.evaluate(photos(seed=1)).accuracy == 1 and obeys_its_theory(model, photos(seed=1))
    assert seen == {(True, torch.bfloat16), (False, torch.float32)}


def test_a_nan_loss_stops_training_and_spoils_nothing():
    data, model = photos(), seeing(epochs=1).fit(photos())
    before = weights(model)
    data.inputs[123, 0] = math.nan
    with pytest.raises(InputError, match="stopped in epoch 1: the loss is nan"):
        seeing().fit(data)
    with pytest.raises(InputError, match="the loss is"):
        model.fit(photos(), learning_rate=1e30)
    assert weights(model) == before


def test_a_users_encoder_is_passed_to_load(tmp_path):
    model, test = seeing(selector="both").fit(photos()), photos(seed=1)
    model.save(tmp_path)
    assert (load(tmp_path, Encoder()).predict(test).scores == model.predict(test).scores).all()
    with pytest.raises(InputError, match="pass a new instance"):
        load(tmp_path)
    with pytest.raises(InputError, match="do not fit together"):
        load(tmp_path, Encoder(5))


@pytest.fixture
def run(tmp_path):
    trained(epochs=1).save(tmp_path)
    return tmp_path


def test_the_rulebook_names_the_weights(run):
    written = Rulebook.load(run / "rulebook.json")
    assert written.metadata["weights_sha256"] == sha256((run / "model.safetensors").read_bytes())
    assert load(run).rulebook == written and load(run).evaluate(fruit()).accuracy == 1


def test_a_run_is_overwritten_only_when_asked(run):
    before, other = weights(load(run)), trained(epochs=2)
    with pytest.raises(InputError, match="already holds a run"):
        other.save(run)
    assert weights(load(run)) == before
    other.save(run, overwrite=True)
    assert weights(load(run)) == weights(other) != before


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("manifest.json", lambda m: m.update(version=99), "upgrade cmr-verify"),
        ("manifest.json", lambda m: m.update(format="other"), "not a cmr-run file"),
        ("manifest.json", lambda m: m.update(model="other"), 'kind "other"'),
        ("manifest.json", lambda m: m.update(weights_sha256="0"), "it has changed"),
        ("manifest.json", lambda m: m.pop("vocabulary"), "do not fit together"),
        ("manifest.json", lambda m: m.update(encoder={"name": "os"}), "not among the built-in"),
        ("manifest.json", lambda m: m["vocabulary"].update(groups=[]), "no longer reads inputs"),
        ("rulebook.json", lambda r: r["tasks"][0]["rules"].pop(), "not what the weights"),
        ("rulebook.json", lambda r: r["tasks"][1]["rules"][0].pop("negative"), "not what the"),
        ("rulebook.json", lambda r: r["selector"]["inputs"].pop(), "not what the weights"),
        ("rulebook.json", lambda r: r.update(metadata={}), "from other weights"),
    ],
)
def test_a_run_whose_files_disagree_does_not_load(run, name, change, message):
    content = json.loads((run / name).read_text())
    change(content)
    (run / name).write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        load(run)
