"""A run knows its rows again for the user who has the key, and gives them away to nobody."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from cmr_model import assure, calibrate, load, train
from cmr_model.assurance.calibration import Calibration
from cmr_model.assurance.fingerprints import Seen, digests_of, key_path, unpacked
from cmr_model.core.errors import Note
from cmr_model.learn.neural.examples import Examples

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
RELEASED = Path(__file__).parents[1] / "released_2" / "network"


@pytest.fixture(autouse=True)
def become(tmp_path, monkeypatch):
    """Switches to the state folder of the named user."""

    def become(user):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / user))

    become("owner")
    return become


def rows(start, stop):
    inputs = np.arange(start, stop, dtype=np.float32)[:, None]
    return Examples(inputs, inputs % 2, inputs % 2)


def stored(record):
    return Seen.from_json(json.loads(json.dumps(record.to_json())))


def test_only_the_owner_of_the_key_can_test_a_row(become):
    record, candidates = stored(Seen().adding(rows(0, 50))), digests_of(rows(0, 100))
    assert record.complete and record.matches(candidates).tolist() == [True] * 50 + [False] * 50
    assert not np.isin(candidates, record.digests).any()
    assert os.name == "nt" or key_path().stat().st_mode & 0o777 == 0o600
    become("stranger")
    assert not record.complete and not key_path().exists()
    own = stored(Seen().adding(rows(0, 50)))
    assert not record.complete and not record.matches(candidates).any()
    assert not np.isin(own.digests, record.digests).any()
    extended, passed_on = stored(record.adding(rows(50, 60))), stored(record)
    assert not extended.complete and extended.matches(candidates).sum() == 10
    become("owner")
    assert stored(passed_on.adding(rows(50, 60))).matches(candidates).sum() == 60


def test_two_records_do_not_show_which_rows_they_share():
    first, again, second = (stored(Seen().adding(rows(0, stop))) for stop in (50, 50, 51))
    assert first.to_json() == again.to_json()
    assert not np.isin(first.digests, second.digests).any()


@pytest.mark.parametrize("damaged", [False, True])
def test_with_no_key_to_be_had_no_digest_is_stored(tmp_path, damaged):
    obstacle = key_path() if damaged else tmp_path / "owner"
    obstacle.parent.mkdir(parents=True, exist_ok=True)
    obstacle.write_text("short")
    with pytest.warns(Note, match="XDG_STATE_HOME"):
        record = stored(Seen().adding(rows(0, 50)))
    assert not (len(record.digests) or record.complete) and obstacle.read_text() == "short"


def test_plain_records_of_the_second_release_work_and_are_keyed_on_saving():
    old = json.loads((RELEASED / "calibration.json").read_text())
    calibration = Calibration.from_json(old)
    new = Calibration.from_json(json.loads(calibration.dumps()))
    for name, text in (("seen", old["seen"]["digests"]), ("numbered", old["numbered"])):
        plain, before, after = unpacked(text), getattr(calibration, name), getattr(new, name)
        assert len(plain) and before.matches(plain).all() and after.matches(plain).all()
        assert not np.isin(plain, after.digests).any()


def test_a_shared_run_holds_no_plain_digest_and_says_that_it_cannot_tell(tmp_path, prop, become):
    for seed, name in enumerate(("train", "other")):
        inputs = np.random.default_rng(seed).normal(size=(200, 2))
        names = {"concept_names": ["red", "wet"], "task_names": ["stop"]}
        labels = {"concepts": inputs > 0, "tasks": inputs[:, :1] > 0}
        np.savez(tmp_path / f"{name}.npz", inputs=inputs, **labels, **names)
    data, other, run = (tmp_path / name for name in ("train.npz", "other.npz", "run"))
    train(data, epochs=1, out=run)
    calibrate(run, other, share=0.5)
    plain = np.concatenate([digests_of(load(run).read(each)) for each in (data, other)])
    for file in ("manifest.json", "calibration.json"):
        held = unpacked(json.loads((run / file).read_text())["seen"]["digests"])
        assert len(held) >= 100 and not np.isin(held, plain).any()
    found = assure(run, other, prop("red -> stop"))
    assert len(found.predictions) == 100 and "cannot tell" not in " ".join(found.warnings)
    become("stranger")
    warnings = assure(run, other, prop("red -> stop")).warnings
    assert sum("cannot tell" in warning for warning in warnings) == 2
    train(data, epochs=1, out=tmp_path / "again")
    for file in ("rulebook.json", "model.safetensors"):
        assert (run / file).read_bytes() == (tmp_path / "again" / file).read_bytes()
