"""Propensities reach the stored batches by every way of uploading."""

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd_storage.files.arrays import open_batch
from tests.support.server import detail, expect

CHANCES = [0.8, None, 0.2]
ARRAYS = {
    "observations": [[0.0], [1.0], [2.0]],
    "next_observations": [[1.0], [2.0], [3.0]],
    "rewards": [1.0, 2.0, 3.0],
    "actions": ["a", "b", "b"],
}
LABELLED = {"observations": [["u"], ["v"], ["u"]], "next_observations": [["v"], ["u"], ["v"]]}


def stored(server, dataset):
    """The propensities of each batch, read as its metadata is, with None for a blank."""
    paths = (server.data_dir / "arrays" / dataset["id"]).glob("*.batch")
    batches = [open_batch(path, path.name, "", with_states=False) for path in paths]
    return sorted(
        [None if np.isnan(chance) else chance for chance in batch.decisions.propensities]
        for batch in batches
    )


@pytest.mark.parametrize("states", [{}, LABELLED], ids=["npz", "json"])
@pytest.mark.parametrize("chances", [CHANCES, pd.Series(CHANCES, dtype="Float64")])
def test_the_client_sends_arrays_with_blanks(server, client, states, chances):
    dataset = client.upload(ARRAYS | states | {"propensities": chances})
    assert stored(server, dataset) == [CHANCES]


def test_bad_arrays_are_refused_by_row(server, client):
    body = ARRAYS | {"propensities": [0.5, 0.5, 80]}
    assert "propensities row 2 is 80" in detail(422, server.post("/datasets", json=body))
    with pytest.raises(sparsetd.InputError, match="propensities row 2 is 80"):
        client.upload(body)


def test_a_stored_open_step_keeps_its_propensity_for_the_next_batch(server):
    def post(path, rows, **params):
        content = "episode,time,x,action,p,reward\n" + rows
        headers = {"Content-Type": "text/csv"}
        return expect(201, server.post(path, params=params, content=content, headers=headers))

    dataset = post(
        "/datasets", "1,0,.5,a,10%,1\n1,1,.7,b,25%,1\n", propensity="p", ending="truncated"
    )
    assert (dataset["roles"]["p"], dataset["feature_names"]) == ("propensity", ["x"])
    post(f"/datasets/{dataset['id']}/batches", "1,2,.1,a,0.5,1\n1,3,.2,a,1,1\n")
    assert stored(server, dataset) == [[0.1], [0.25, 0.5]]
