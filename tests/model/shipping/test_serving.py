"""A loaded model in a server: the quick paths against their plain twins, threads and pickle."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cmr_model import load
from cmr_verify import InputError
from tests.model.shipping.conftest import applicants
from tests.model.toys import photos, seeing

pytestmark = pytest.mark.filterwarnings("ignore::cmr_model.core.errors.Note")
SERVICE = Path(__file__).resolve().parents[3] / "examples/service/serve.py"
NUMBERS = st.sampled_from(
    [17, 18, 17.9999999, 18.0, 39.99, 40, "40", "4,0", None, np.nan, np.inf, True]
)


def same(first, second):
    return all(
        np.array_equal(getattr(first, name), getattr(second, name))
        for name in ("concepts", "selected", "tasks", "rules_only", "proved")
    ) and np.allclose(first.scores, second.scores, atol=1e-5)


@pytest.fixture(scope="module")
def model(lender):
    return load(lender / "run", require=lender / "policy.prop")


@pytest.fixture(scope="module", params=["concepts", "both"])
def network(request):
    model = seeing(selector=request.param, epochs=2)
    model.veto("apple <- shiny & soft")
    return model.fit(photos())


@settings(max_examples=150)
@given(
    st.fixed_dictionaries(
        {
            "age": NUMBERS,
            "income": NUMBERS,
            "job": st.sampled_from(["paid", "none", "Paid", "study", "other", "?", None]),
            "owns": st.sampled_from([True, False, 0, 1.0, "yes", "maybe"]),
        },
        optional={"sex": st.sampled_from(["f", "x", None]), "Age": NUMBERS},
    )
)
def test_one_record_is_read_as_a_table_is(model, record):
    def said(rows):
        try:
            return model.predict(rows)
        except InputError as error:
            return str(error)

    quick, plain = said(record), said(iter([record]))
    assert quick == plain if isinstance(plain, str) else same(quick, plain)


def test_a_few_inputs_are_decided_as_a_batch_is(network):
    inputs = photos(40, seed=1).inputs * torch.rand(40, 6, generator=torch.Generator())
    for row in inputs.split(1):
        repeated = network.predict(row.repeat(8, 1))
        first = {
            name: array[:1] for name, array in vars(repeated).items() if hasattr(array, "shape")
        }
        assert same(network.predict(row), type(repeated)(**vars(repeated) | first))


def test_a_change_of_the_weights_is_not_hidden_by_what_was_decoded(network):
    model, row = pickle.loads(pickle.dumps(network)), photos(1).inputs
    model.predict(row)
    model.module.selector.bias.data[:] = torch.nan
    with pytest.raises(InputError, match="NaN"):
        model.predict(row)


def test_threads_and_pickles_decide_alike(model, network):
    records = applicants(60, seed=2).to_dict("records")
    for own, rows in ((model, records), (network, photos(60, seed=2).inputs.split(1))):
        expected = [(own.predict(row), own.explain(row)) for row in rows]
        copy = pickle.loads(pickle.dumps(own))
        with ThreadPoolExecutor(8) as pool:
            found = pool.map(lambda row, copy=copy: (copy.predict(row), copy.explain(row)), rows)
        for (said, reasons), (again, repeated) in zip(expected, found, strict=True):
            assert same(said, again) and reasons == repeated


def test_the_service_decides_and_refuses_to_start_without_its_proof(lender, prop):
    start = [sys.executable, SERVICE, lender / "run"]
    refused = subprocess.run([*start, prop('owns -> "loan=yes"')], capture_output=True, text=True)
    assert refused.returncode == 1 and "not proved" in refused.stderr
    words = [*start, lender / "policy.prop", "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stdout.readline().rpartition(":")[2])

            def ask(body):
                connection = HTTPConnection("127.0.0.1", port, timeout=30)
                connection.request("POST", "/", json.dumps(body))
                response = connection.getresponse()
                return response.status, json.load(response)

            minor = {"age": 17, "income": 90, "job": "paid", "owns": True}
            status, answer = ask(minor)
            assert (status, answer["tasks"], answer["proved"]) == (200, {"loan=yes": False}, True)
            assert answer["reasons"][0]["changes"]["text"] == "age >= 18"
            assert ask(minor | {"job": "other"})[0] == 400
            assert ask({"age": 30})[0] == ask(str(lender / "loans.csv"))[0] == 400
        finally:
            server.terminate()
