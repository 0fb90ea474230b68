"""One ONNX file: it decides as its model does, and `--check` notices when it does not."""

import json
from dataclasses import replace
from hashlib import sha256

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper
from PIL import Image

from cmr_model import check_export, export, load, train
from cmr_model.exports.checking import session
from cmr_model.exports.graph import Graph, described
from cmr_model.exports.logic import CONCEPTS, LOGITS, SELECTED, TASKS, add_logic
from cmr_model.model.deciding import Decider
from cmr_verify import InputError, Rulebook
from cmr_verify.logic.selecting import choose
from tests.model.encoders.miniatures import cache, tiny_bert, tiny_timm
from tests.model.shipping.conftest import applicants
from tests.model.toys import Encoder, fruit, photos, seeing, trained
from tests.verify.strategies import guarded_rulebooks

__all__ = ["cache", "tiny_bert", "tiny_timm"]
pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
ONE = {"age": 30.0, "income": 50.0, "job": "paid", "owns": "0"}


def decided(path, **feeds):
    arrays = {
        name: np.array(v, ndmin=1) if not hasattr(v, "shape") else v for name, v in feeds.items()
    }
    return onnxruntime.InferenceSession(path).run(["concepts", "selected", "tasks"], arrays)


@pytest.fixture(scope="module")
def shipped(lender, tmp_path_factory):
    path = tmp_path_factory.mktemp("shipped") / "model.onnx"
    assert export(lender / "run", path, require=lender / "policy.prop")
    return path


@settings(max_examples=60)
@given(book=guarded_rulebooks(), seed=st.integers(0, 999), has_logits=st.booleans())
def test_matrices_and_graph_choose_as_the_verifier_does(book, seed, has_logits):
    random, size = np.random.default_rng(seed), len(book.concepts)
    ids = np.array([rule.id for task in book.tasks for rule in task.rules])
    feeds = {CONCEPTS: random.random((64, size)) < 0.5}
    if has_logits:
        feeds[LOGITS] = random.choice(np.float32([np.nan, -np.inf, np.inf, 0, 1]), (64, len(ids)))
    expected, graph = choose(book, *feeds.values(), *[None] * (not has_logits)), Graph()
    for name, array in feeds.items():
        graph.input(name, array.dtype, array.shape[1])
    add_logic(graph, Decider(book), has_logits)
    ends = [described(*end, len(book.tasks)) for end in ((SELECTED, np.int64), (TASKS, bool))]
    for selected, tasks, *_ in (
        Decider(book)(*feeds.values()),
        session(graph.model(ends)).run(None, feeds),
    ):
        assert np.array_equal(selected, ids[expected.selected])
        assert np.array_equal(tasks, expected.tasks)


def test_a_table_is_read_by_its_columns_and_in_float64(lender, shipped):
    frame, model = applicants(seed=1), load(lender / "run")
    columns = {"age": float, "income": float, "job": object, "owns": str}
    feeds = {name: frame[name].to_numpy().astype(kind) for name, kind in columns.items()}
    _, selected, tasks = decided(shipped, **feeds)
    said = model.predict(frame)
    assert np.array_equal(selected, said.selected) and np.array_equal(tasks, said.tasks)
    ages = [decided(shipped, **ONE | {"age": age})[2].item() for age in (17.9999999, 18.0)]
    assert ages == [False, True]
    assert not decided(shipped, **ONE | {"income": np.nan})[2].item()


@pytest.mark.parametrize(
    "change", [{"age": np.nan}, {"age": np.inf}, {"job": "No ne"}, {"job": ""}, {"owns": "2"}]
)
def test_a_value_that_no_proof_covers_stops_the_runtime(shipped, change):
    with pytest.raises(Exception, match=f"the column {next(iter(change))} has a value"):
        decided(shipped, **ONE | change)


def test_the_label_holds_the_rulebook_and_no_path_of_the_machine(lender, shipped):
    label = onnxruntime.InferenceSession(shipped).get_modelmeta().custom_metadata_map
    written = (lender / "run/rulebook.json").read_bytes()
    assert label["run_rulebook_sha256"] == sha256(written).hexdigest()
    assert label["rulebook_sha256"] == sha256(label["rulebook"].encode()).hexdigest()
    assert Rulebook.loads(label["rulebook"]).tasks == Rulebook.loads(written.decode()).tasks
    assert "minors" in json.loads(label["proof"])["holds"]
    assert b"sex=" in written and b"sex=" not in shipped.read_bytes()
    assert str(lender).encode() not in shipped.read_bytes()


@pytest.mark.slow
def test_any_constant_that_is_changed_fails_the_check(lender, shipped, tmp_path):
    model, path = load(lender / "run"), tmp_path / "changed.onnx"
    assert check_export(model, shipped)
    for at in range(len(onnx.load(shipped).graph.initializer)):
        graph = onnx.load(shipped)
        constant = graph.graph.initializer[at]
        values = numpy_helper.to_array(constant).copy()
        values.flat[-1] = 0 if values.flat[-1] else 1
        constant.CopyFrom(numpy_helper.from_array(values, constant.name))
        onnx.save(graph, path)
        assert not check_export(model, path), constant.name


def test_the_check_reads_the_graph_and_not_its_label(command, lender, shipped, tmp_path):
    model, path = load(lender / "run"), tmp_path / "other.onnx"
    book = model.rulebook
    (task,) = book.tasks
    rule = next(rule for rule in task.rules if "job=paid" in rule.positive)
    wrong = replace(rule, positive=[n.replace("paid", "study") for n in rule.positive])
    rules = [wrong if each is rule else each for each in task.rules]
    model.drop_specification()
    model.apply(replace(book, tasks=[replace(task, rules=rules)]))
    export(model, path)
    forged = onnx.load(path)
    onnx.helper.set_model_props(forged, {p.key: p.value for p in onnx.load(shipped).metadata_props})
    onnx.save(forged, path)
    out = command("export", "--check", path, lender / "run", status=1).out
    assert "its logic is not the run's" in out and "the rulebook selects rule" in out
    data = ["--data", lender / "loans.csv"]
    assert "on 500 rows" in command("export", "--check", shipped, lender / "run", *data).out


def test_nothing_is_written_without_its_proof_or_over_another_file(command, lender, prop, tmp_path):
    run, path = lender / "run", tmp_path / "model.onnx"
    command("export", run, "--output", path, "--require", prop('owns -> "loan=yes"'), status=1)
    assert not path.exists()
    for _ in range(2):
        assert "3 statements" in command("export", run, "--output", path).out
    notes = prop("x", "notes")
    assert "would overwrite" in command("export", run, "--output", notes, status=2).err
    assert "name it a.onnx" in command("export", run, "--output", tmp_path / "a.PMML", status=2).err
    assert "not a valid ONNX" in command("export", run, "--check", prop("xyz"), status=2).err


@pytest.mark.parametrize("selector", ["concepts", "both"])
def test_a_network_goes_with_its_rules_and_stops_on_nan(tmp_path, selector):
    model, path = seeing(selector=selector, epochs=2), tmp_path / "model.onnx"
    model.veto("apple <- shiny & soft")
    model.fit(photos()).set_threshold("soft", 0.2)
    rows = photos(100, seed=1)
    assert export(model, path, data=rows).rows == 100
    assert check_export(model, path)
    said = model.predict(rows)
    for found, own in zip(
        decided(path, inputs=rows.inputs.numpy()), ("concepts", "selected", "tasks"), strict=True
    ):
        assert np.array_equal(found, getattr(said, own))
    for odd in (np.nan, np.inf):
        with pytest.raises(Exception, match="NaN or infinite"):
            decided(path, inputs=np.float32([[1, 0, 0, 0, 0, odd]]))
    graph = onnx.load(path)
    (bias,) = (each for each in graph.graph.initializer if each.name.endswith("head.bias"))
    bias.CopyFrom(numpy_helper.from_array(np.full(6, 50, np.float32), bias.name))
    onnx.save(graph, path)
    assert "differs from the model" in check_export(model, path, data=rows).faults[0]


def test_given_concepts_must_meet_their_groups(tmp_path):
    path = tmp_path / "model.onnx"
    assert export(trained(), path, data=fruit(50))
    for row in ([1, 1, 0, 0, 0, 0], [1, 0, 0, 0.5, 0, 0]):
        with pytest.raises(Exception, match="not concepts of 0 and 1"):
            decided(path, inputs=np.float32([row]))


def test_an_encoder_that_cannot_be_exported_is_refused_with_the_reason(tmp_path):
    class Branching(Encoder):
        def forward(self, inputs):
            return super().forward(inputs if inputs.sum() > 0 else inputs * 1.0)

    model = seeing(Branching(), epochs=1).fit(photos(64))
    with pytest.raises(InputError, match="pass some as --data"):
        export(model, tmp_path / "model.onnx")
    with pytest.raises(InputError, match="cannot export the encoder"):
        export(model, tmp_path / "model.onnx", data=photos(4))
    assert not list(tmp_path.iterdir())


def test_the_module_passes_torch_export():
    model, rows = seeing(selector="both", epochs=1), photos(64)
    model.must("apple <- red & shiny")
    module = model.fit(rows).module.eval()
    free = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(module, (rows.inputs[:3],), dynamic_shapes=free)
    assert torch.equal(program.module()(rows.inputs).tasks, module(rows.inputs).tasks)


@pytest.mark.slow
@pytest.mark.parametrize("medium", ["text", "image", "numbers"])
def test_a_tables_encoders_are_included(tmp_path, tiny_bert, tiny_timm, medium):
    good = np.arange(60) % 2
    files = [f"{row}.png" for row in range(60)]
    cells = {"text": np.where(good, "good food", "bad"), "image": files}
    for row, file in enumerate(files):
        Image.new("RGB", (40, 40), (255 * (row % 2), 4 * row, 90)).save(tmp_path / file)
    frame = applicants(60).assign(x=cells.get(medium, good), good=good, loan=good)
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    encoder = {"text": tiny_bert(), "image": tiny_timm}.get(medium)
    embedded = {medium: "x", "encoder": encoder} if encoder else {}
    model = train(path, "loan", concepts="good", epochs=2, **embedded)
    shipment = export(model, tmp_path / "model.onnx", data=path)
    assert shipment.ok and shipment.rows == 60 and len(shipment.outside) == bool(encoder)
    assert shipment.inputs["age"] == "float64 [batch]"


def test_spellings_that_the_model_joins_are_joined_or_named(lender, shipped):
    frame = applicants(seed=1)
    assert check_export(lender / "run", shipped, data=frame.assign(job=frame.job.str.upper()))
    found = check_export(lender / "run", shipped, data=frame.replace("paid", "PAid"))
    assert found.ok and found.rows == (frame.job != "paid").sum() == 500 - len(found.unknown)
    assert 'it does not know "PAid" in job' in "".join(found.lines())


def test_a_label_and_an_inner_shape_are_not_taken_on_trust(lender, shipped, tmp_path):
    run, policy, file = lender / "run", lender / "policy.prop", onnx.load(shipped)
    assert not check_export(run, shipped, require=policy).unconfirmed
    (label,) = (each for each in file.metadata_props if each.key == "proof")
    label.value = label.value.replace("minors", "everything")
    onnx.save(file, path := tmp_path / "changed.onnx")
    assert "does NOT confirm" in "".join(check_export(run, path, require=policy).lines())
    file.graph.value_info.append(described(file.graph.node[0].output[0], np.float64, 1))
    onnx.save(file, path)
    assert not check_export(run, path)
