"""Training and deciding share a process and a disk with others, and leave both as they were."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from cmr_model import Examples, Reasoner, Vocabulary
from cmr_model.model.runs import CHECKPOINT, claimed
from cmr_model.torch_state import strict_float32, to_device
from cmr_verify import InputError
from tests.model.test_runs import stop_after, weights
from tests.model.toys import Encoder, photos, seeing

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
HOLD = """import sys, pathlib
from cmr_model.model.runs import claimed
with claimed(pathlib.Path(sys.argv[1]), False, False):
    print(flush=True)
    input()
"""


def test_a_folder_has_one_writer_and_a_killed_one_leaves_nothing_in_the_way(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    draft, other = tmp_path / ".model.safetensors.77.tmp", tmp_path / ".notes.txt.77.tmp"
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], **pipes) as writer:
        writer.stdout.readline()
        draft.touch(), other.touch()
        with pytest.raises(InputError, match="another command"), claimed(tmp_path, True, True):
            pass
        assert draft.exists()
        writer.kill()
    with claimed(tmp_path, False, False):
        pass
    assert list(tmp_path.iterdir()) == [other]


def test_a_refused_command_leaves_no_folder(tmp_path):
    with pytest.raises(KeyError), claimed(tmp_path / "a" / "b", False, False):
        raise KeyError
    assert not list(tmp_path.iterdir())
    (tmp_path / "a").touch()
    with pytest.raises(InputError, match="cannot write"), claimed(tmp_path / "a/b", False, False):
        pass


def test_python_keeps_out_of_a_held_folder_too(tmp_path):
    model = seeing(epochs=1).fit(photos(64))
    with claimed(tmp_path, False, False), ThreadPoolExecutor(1) as thread:
        saving = thread.submit(model.save, tmp_path, overwrite=True)
        fitting = thread.submit(model.fit, photos(64), checkpoint_dir=tmp_path)
        for call in (saving, fitting):
            with pytest.raises(InputError, match="another command is writing"):
                call.result()
    assert not list(tmp_path.iterdir())


def test_slices_of_one_table_can_be_checkpointed(tmp_path):
    table = torch.cat([photos(64).inputs, photos(64).concepts, photos(64).tasks], 1)
    sliced = Examples(table[:, :6], table[:, 6:7], table[:, 12])
    dense = Examples(*(part.contiguous() for part in sliced[:]))
    for data in (sliced, dense):  # The second finds the checkpoint to be its own.
        model = Reasoner(Vocabulary(["red"], ["apple"]), nn.Linear(6, 1), epochs=1)
        model.fit(data, data.take([0]), checkpoint_dir=tmp_path)
    assert len(model.history) == 1


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of mappings")
def test_a_resumed_checkpoint_is_not_left_mapped(tmp_path):
    def fit(on_step):
        seeing(epochs=2).fit(photos(64), photos(32), checkpoint_dir=tmp_path, on_step=on_step)

    with pytest.raises(KeyboardInterrupt):
        fit(stop_after(1))
    mapped = []
    fit(lambda _: mapped.append(str(tmp_path / CHECKPOINT) in Path("/proc/self/maps").read_text()))
    assert mapped and not any(mapped)


def test_fit_seeds_no_generator_that_it_does_not_restore(monkeypatch):
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: pytest.fail("seeded"))
    data = photos(64)
    lazy = TensorDataset(data.inputs, data.concepts, data.tasks)
    state = torch.get_rng_state()
    seeing(nn.Identity(), epochs=1).fit(lazy, lazy).predict(lazy)
    assert torch.equal(torch.get_rng_state(), state)


def test_inputs_of_any_collated_form_reach_the_device():
    one = torch.ones(1)
    moved = to_device({"ids": [one, (one, "name")], "n": 3}, torch.device("meta"))
    assert moved["ids"][0].is_meta and moved["ids"][1][0].is_meta
    assert moved["ids"][1][1] == "name" and moved["n"] == 3


BACKENDS = torch.backends
SWITCHES = [
    *(BACKENDS.cuda.matmul, BACKENDS.mkldnn.matmul, BACKENDS.mkldnn.conv, BACKENDS.mkldnn.rnn),
    *(BACKENDS.cudnn.conv, BACKENDS.cudnn.rnn),
]


def precisions():
    return [switch.fp32_precision for switch in SWITCHES]


@pytest.fixture(params=["default", "old switches", "new switches", "one new switch"])
def caller(request):
    if request.param == "old switches":
        torch.set_float32_matmul_precision("medium")
    elif request.param == "new switches":
        BACKENDS.fp32_precision = "tf32"
    elif request.param == "one new switch":
        BACKENDS.cudnn.rnn.fp32_precision = "ieee"
    yield
    torch.set_float32_matmul_precision("highest")
    for switch in (BACKENDS, *SWITCHES):
        switch.fp32_precision = "none"
    BACKENDS.cudnn.allow_tf32 = True


def test_deciding_is_in_float32_and_torchs_own_flags_still_work(caller):
    before = precisions()
    with strict_float32(CUDA):
        assert set(precisions()) == {"ieee"}
        assert not BACKENDS.cuda.matmul.allow_tf32 and not BACKENDS.cudnn.allow_tf32
        with BACKENDS.cudnn.flags(enabled=False):
            pass
    assert precisions() == before


def test_one_thread_does_not_end_the_float32_of_another(caller):
    before = precisions()
    mine, theirs = strict_float32(CPU), strict_float32(CUDA)
    with ThreadPoolExecutor(1) as thread:
        with mine:
            thread.submit(theirs.__enter__).result()
        assert set(precisions()) == {"ieee"}
        thread.submit(theirs.__exit__, None, None, None).result()
    assert precisions() == before


class Flagged(Encoder):
    def forward(self, inputs):
        with BACKENDS.cudnn.flags(enabled=False):
            return super().forward(inputs)


def test_an_encoder_may_set_cudnn_flags():
    assert len(seeing(Flagged(), epochs=1).fit(photos(64)).predict(photos(5))) == 5


@pytest.mark.parametrize("kind", [torch.int64, torch.int8, torch.bool, torch.half, torch.double])
def test_whole_or_wider_numbers_are_the_same_inputs(kind):
    data = replace(photos(64), inputs=(photos(64).inputs > 0).float())
    other = TensorDataset(data.inputs.to(kind), data.concepts, data.tasks)
    assert weights(seeing(epochs=1).fit(other)) == weights(seeing(epochs=1).fit(data))


def test_token_ids_stay_whole_and_what_does_not_fit_is_named():
    data = replace(photos(64), inputs=(photos(64).inputs > 0).long())
    tokens = seeing(nn.Sequential(nn.Embedding(2, 1), nn.Flatten()), epochs=1).fit(data)
    with pytest.raises(InputError, match=r"int64 inputs of shape \[6\]: index out of range"):
        tokens.predict(data.inputs + 1)
    model = seeing(epochs=1).fit(photos(64))
    with pytest.raises(InputError, match=r"cannot take float32 inputs of shape \[7\]"):
        model.predict(torch.zeros(2, 7))
    with pytest.raises(InputError, match="cannot take uint8 inputs"):
        model.predict(torch.zeros(2, 6, dtype=torch.uint8))
    with pytest.raises(InputError, match="returns a tuple"):
        seeing(nn.LSTM(6, 6)).fit(photos(64))
