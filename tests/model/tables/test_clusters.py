from itertools import product

import numpy as np
import pandas as pd
import pytest

from cmr_model.core.samples import Samples
from cmr_model.core.splits import held_out, split
from cmr_model.data import features, files
from cmr_model.data.choices import Choices
from cmr_model.data.clusters import copies, joined, sources
from cmr_model.data.schema import Schema
from cmr_verify import InputError


def read(frame, schema=None, **choices):
    frame = pd.DataFrame(frame).rename(columns=str)
    frame = frame.assign(y=np.arange(len(frame)) % 2)
    return files.read_training(frame, Choices(targets=("y",), **choices), schema=schema)


def same(codes, expected):
    return pd.factorize(codes)[0].tolist() == pd.factorize(np.asarray(expected))[0].tolist()


def coinciding(random):
    """Independent rows, many of them equal."""
    kinds = random.integers(0, 4, (600, 4))
    hidden = random.random((500, 1)) < 0.5
    sparse = random.random((400, 3)).round(4) * (random.random((400, 1)) < 0.6)
    towns = random.integers(0, 60, 900)
    return {
        "three yes/no": random.random((300, 3)) < 0.5,
        "ten yes/no": random.random((300, 10)) < 0.5,
        "like MONK": random.integers(0, [3, 3, 2, 3, 4, 2], (556, 6)),
        "every case once": list(product(range(4), repeat=4)),
        "one-hot": np.eye(4)[kinds].reshape(600, -1),
        "columns twice": np.hstack([kinds, 2 * kinds]),
        "votes by party": hidden ^ (random.random((500, 16)) < 0.1),
        "rare flags": random.random((2000, 30)) < 0.03,
        "often all zero": sparse,
        "one number": random.integers(18, 90, (500, 1)),
        "two numbers": random.integers(18, 90, (500, 2)),
        "town and region": np.column_stack([towns, towns // 6]),
    }


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_coincide_are_no_copies(seed):
    for name, rows in coinciding(np.random.default_rng(seed)).items():
        assert copies(rows) is None, name
        assert read(rows).clusters() is None, name


@pytest.mark.parametrize("times", [2, 8])
@pytest.mark.parametrize("kind", ["numbers", "one number", "flags", "pixels"])
def test_copies_are_found(kind, times):
    random = np.random.default_rng(0)
    rows = {
        "numbers": random.random((100, 6)).round(3),
        "one number": random.random((100, 1)),
        "flags": random.random((100, 24)) < 0.5,
        "pixels": random.integers(0, 256, (100, 4, 5), np.uint8),
    }[kind]
    origin = random.permutation(np.arange(100).repeat(times))
    assert same(copies(rows[origin]), origin)
    assert same(read(rows[origin].reshape(len(origin), -1)).clusters(), origin)


def test_coincidences_do_not_hide_copies_of_unusual_rows():
    random = np.random.default_rng(0)
    usual, unusual = random.integers(0, 2, (2000, 8)), random.integers(2, 50, (400, 8))
    codes = copies(np.vstack([usual, unusual, unusual]))
    joined_rows = codes[2000:2400] == codes[2400:]
    assert joined_rows.mean() > 0.75 and len(set(codes[:2000])) == 2000


def test_a_copy_may_be_spelt_otherwise_and_have_another_id():
    frame = pd.DataFrame(np.random.default_rng(0).random((60, 3))).assign(job=["paid", "none"] * 30)
    frame = pd.concat([frame, frame[:1].assign(job="Paid ")]).assign(id=range(61))
    assert same(read(frame).clusters(), [*range(60), 0])


def test_codes_are_joined_through_each_other():
    assert same(joined(np.array([0, 0, 1, 1, 2]), np.array([0, 1, 1, 2, 3])), [0, 0, 0, 0, 1])
    assert same(sources(["a", None, "a", None]), [0, 1, 0, 2])
    assert sources(["a", None, None]) is joined(None, None) is None


@pytest.fixture
def visits():
    random = np.random.default_rng(0)
    patients = random.permutation(np.arange(40).repeat(5))
    return pd.DataFrame({"x": random.random(200), "patient_id": [f"P{n}" for n in patients]})


@pytest.mark.parametrize(
    "name, spelling",
    [("patient_id", "P{}"), ("PatientID", "{}"), ("customer", "{}"), ("who", "p{}@example.org")],
)
def test_an_id_that_repeats_is_the_cluster(visits, name, spelling):
    ids = [spelling.format(text[1:]) for text in visits.pop("patient_id")]
    for options in ({}, {"ignore": (name,)}):
        data = read(visits.assign(**{name: ids}), **options)
        assert data.schema.cluster == name and same(data.clusters(), ids)
        assert [column.name for column in data.schema.having("concept")] == ["x"]
        assert "--cluster none" in data.notes[-1] and "example.org" not in data.schema.dumps()


@pytest.mark.parametrize("name", ["body_mass_index", "diagnosis", "humid"])
def test_other_columns_that_repeat_are_learned_from(visits, name):
    data = read(visits.rename(columns={"patient_id": name}))
    assert len(data.schema.having("concept")) == 2 and data.clusters() is None


def test_the_user_overrides_the_cluster(visits):
    assert read(visits, cluster="none").clusters() is None
    for options in ({"_keep_ids": True}, {"categorical": ("patient_id",)}):
        data = read(visits, **options)
        assert "patient_id=P3" in data.schema.vocabulary().concepts and data.clusters() is None
    assert read({"user_id": range(50)}, _keep_ids=True).schema.having("concept")
    site = np.arange(200) % 4
    assert same(read(visits.assign(site=site), cluster="Site").clusters(), site)
    with pytest.raises(InputError, match="both --cluster and --target"):
        read(visits, cluster="y")


def test_the_schema_keeps_the_cluster(visits, write):
    schema = read(visits).schema
    path = write(schema.dumps(), "schema.json")
    assert Schema.load(path) == schema and schema.to_json()["version"] == 3
    assert same(read(visits, path).clusters(), visits.patient_id)
    assert read(visits[["x"]], path, cluster="none").clusters() is None
    assert read(visits.assign(site=1), path, cluster="site").schema.cluster == "site"
    with pytest.raises(InputError, match="--cluster none"):
        read(visits[["x"]], path)
    with pytest.raises(InputError, match='need "version": 3'):
        Schema.from_json(schema.to_json() | {"version": 2})


@pytest.mark.parametrize("load", [files.load_problem, features.load_problem])
def test_an_array_names_the_clusters(tmp_path, load):
    inputs, path = np.random.default_rng(0).random((40, 5)), tmp_path / "data.npz"
    inputs[2] = inputs[0]
    labels, drive = np.arange(40)[:, None] % 2, np.arange(40) // 2
    np.savez(path, inputs=inputs, concepts=labels, tasks=labels, drive=drive)
    assert same(load(path).clusters, [0, 1, 0, *range(3, 40)])
    assert same(load(path, Choices(cluster="drive")).clusters, np.maximum(drive, 1))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("mixed", [False, True])
def test_clusters_stay_whole_and_classes_keep_their_shares(seed, mixed):
    random = np.random.default_rng(seed)
    clusters = random.integers(0, 300, 2000)
    rare = random.random(2000) < 0.1 if mixed else clusters < 30
    rows = Samples(clusters[:, None], np.empty((2000, 0)), rare)
    rest, test = split(rows, 0.2, seed, clusters)
    assert not set(rest.inputs.flat) & set(test.inputs.flat) and len(rest) + len(test) == 2000
    assert abs(len(test) - 400) < 20 and abs(test.tasks.mean() - rare.mean()) < 0.015
    assert (held_out(rows.tasks, 0.2, seed + 1, clusters) != np.isin(rows.rows, test.rows)).any()


def test_few_clusters_or_many_classes():
    tasks = np.arange(100)[:, None] % 2
    assert held_out(tasks, 0.1, 0, np.arange(100) < 45).sum() == 45
    assert held_out(np.eye(100), 0.2, 0, np.arange(100) // 2).sum() == 20
    with pytest.raises(InputError, match="one cluster"):
        held_out(tasks, 0.2, 0, np.zeros(100, int))
