import numpy as np
import onnxruntime
import pytest

from cmr_model import export

YES = '"ok=yes"'
KNOCK_OUTS = f"""
property minors: age < 18 -> !{YES}
property rich: age >= 18 & pay >= 70 & job != none -> {YES}
"""


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def by_policy(table, said):
    """What the knock-outs make of a classifier's decisions."""
    rich = (table.age >= 18) & (table.pay >= 70) & (table.job != "none")
    return np.where(table.age < 18, "no", np.where(rich, "yes", said))


def require_the_same_graph(model, table, folder):
    shipment = export(model, folder / "model.onnx", data=table)
    assert shipment.ok and shipment.rows == len(table)
    feeds = {
        name: table[name].astype(str if kind.startswith("text") else float).to_numpy()
        for name, kind in shipment.inputs.items()
    }
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    tasks, probabilities = session.run(["tasks", "probabilities"], feeds)
    said = model.predict(table)
    assert np.array_equal(tasks, said.tasks)
    assert np.allclose(probabilities, said.probabilities, atol=1e-5)
