"""A user's own loop, callback and encoder."""

import math
import sys
from dataclasses import replace

import pytest
import torch
from torch.utils.data import DataLoader

from cmr_model import CMR, Reasoner, Settings, load
from cmr_verify import InputError, Theory, entails
from tests.model.test_commands import write_arrays
from tests.model.test_runs import weights
from tests.model.toys import FRUIT, Encoder, fruit, obeys_its_theory, photos, rules_of, seeing


def loop(module, examples, epochs):
    optimiser = torch.optim.AdamW(module.parameters(), lr=0.01)
    for _ in range(epochs):
        for batch in DataLoader(examples, batch_size=50):
            optimiser.zero_grad()
            module.loss(batch).backward()
            optimiser.step()


def is_a_whole_run(model, folder):
    model.save(folder)
    deployed, test = load(folder, Encoder()), photos(seed=1)
    assert deployed.evaluate(test).accuracy > 0.98 and obeys_its_theory(deployed, test)
    return entails(Theory(deployed.rulebook), "banana -> yellow & !round")


def test_a_module_is_seeded_trained_pruned_and_saved(tmp_path):
    module = CMR(FRUIT, Encoder(), Settings(selector="both", width=16))
    model = Reasoner.of(module)
    assert model.seed(photos()) is module
    loop(module, photos(), 8)
    with pytest.raises(InputError, match="prune"):
        model.save(tmp_path)
    assert is_a_whole_run(model.prune(photos(), photos(50, 2)), tmp_path)


def test_pruning_takes_the_spare_rules_of_a_random_start_out():
    torch.manual_seed(0)
    module = CMR(FRUIT, settings=Settings(beta=4, width=16))
    module.open_slots(12)
    loop(module, fruit(), 3)
    before = module.eval()(fruit().inputs).tasks == fruit().tasks
    model = Reasoner.of(module).prune(fruit())
    assert 0 < sum(map(len, rules_of(model).values())) < 24
    assert (model.predict(fruit()).tasks == fruit().tasks.numpy())[before].all()
    assert obeys_its_theory(model, fruit(seed=1))


@pytest.mark.slow
def test_in_lightning(tmp_path, require):
    require("lightning", module=True)
    import lightning

    class Training(lightning.LightningModule):
        def __init__(self, module):
            super().__init__()
            self.module = module

        def training_step(self, batch):
            return self.module.loss(batch)

        def validation_step(self, batch):
            self.log("brier", self.module.validation_loss(batch), batch_size=len(batch.tasks))

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), lr=0.01)

    model, parts = seeing(selector="both"), (photos(), photos(50, 2))
    quiet = {"logger": False, "enable_progress_bar": False, "default_root_dir": tmp_path / "logs"}
    trainer = lightning.Trainer(max_epochs=8, accelerator="cpu", precision="bf16-mixed", **quiet)
    trainer.fit(Training(model.seed(*parts)), *(DataLoader(p, batch_size=50) for p in parts))
    assert trainer.callback_metrics["brier"] < 0.2
    assert is_a_whole_run(model.prune(*parts), tmp_path / "run")


def test_each_epoch_is_reported_and_training_is_the_same():
    settings = {"epochs": 2, "predicted_concepts": True, "restore_best": False}
    model, unwatched = (seeing(Encoder(dropout=0.2), **settings) for _ in range(2))
    module, held_out, reports, losses = model.module, photos(90, 1), [], []
    held_out = replace(held_out, tasks=held_out.tasks.index_fill(0, torch.arange(7), math.nan))

    def on_epoch(report):
        reports.append(report)
        losses.append(module.loss(held_out[:]).item())
        if report.task_loss is not None:  # Now, since pruning may mend decisions.
            right = (module(held_out.inputs).tasks == held_out.tasks).all(1)[7:]
            assert report.accuracy == pytest.approx(right.double().mean().item())

    model.fit(photos(100), held_out, on_epoch=on_epoch)
    assert weights(model) == weights(unwatched.fit(photos(100), held_out))
    stages = [(report.epoch, report.task_loss is None) for report in reports]
    assert stages == [(1, True), (2, True), (1, False), (2, False)]
    last = reports[-1]
    concepts = module.concepts.loss(module.encode(held_out.inputs)[0], held_out.concepts).mean()
    assert last.training_loss == model.history[-1].loss
    assert last.accuracy <= model.evaluate(held_out).accuracy + 1e-9
    assert last.concept_loss == pytest.approx(concepts.item(), rel=1e-4)
    assert last.task_loss == pytest.approx(losses[-1] - concepts.item(), rel=1e-4)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_nets.py").write_text("import torch\ndef build(): return torch.nn.Linear(6, 6)")
    write_arrays(tmp_path / "fruit.npz", 100)
    yield tmp_path
    sys.modules.pop("my_nets", None)


def test_the_commands_take_a_users_encoder_and_no_run_names_it(command, project):
    own = ["--encoder-from", "my_nets:build"]
    for out in ("run", "again"):
        command("train", "fruit.npz", *own, "--epochs", 1, "--out", out)
    model = load("run", torch.nn.Linear(6, 6))
    assert weights(model) == weights(load("again", torch.nn.Linear(6, 6)))
    accuracy = model.evaluate(model.read("fruit.npz")).accuracy
    assert f"{accuracy:.2%}" in command("evaluate", "run", "fruit.npz", *own).out
    assert "row 100:" in command("predict", "run", "fruit.npz", *own).out
    command("edit", "run", "--add", "task_0 <- concept_5", *own, "--out", "edited")
    command("apply", "run", "edited/rulebook.json", *own, "--out", "applied")
    assert not any("my_nets" in path.read_text() for path in project.glob("*/*.json"))
    for name in ("predict", "audit"):
        assert "--encoder-from" in command(name, "run", "fruit.npz", status=2).err


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nowhere:build", "No module named"),
        ("my_nets:other", "has no attribute"),
        ("my_nets", "not callable"),
        ("./my_nets.py:build", "invalid format"),
        ("builtins:dict", "gives a dict"),
    ],
)
def test_what_builds_no_encoder_is_named(command, project, name, message):
    assert message in command("audit", "run", "fruit.npz", "--encoder-from", name, status=2).err


@pytest.mark.parametrize("edit", ["veto", "add_rule"])
def test_an_edit_between_epochs_is_refused_and_not_lost(edit):
    model = Reasoner(FRUIT, epochs=1).fit(fruit())
    with pytest.raises(InputError, match="on_epoch cannot edit"):
        model.fit(fruit(), on_epoch=lambda _: getattr(model, edit)("apple <- soft"))
