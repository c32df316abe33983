"""The default fit does not depend on how a dataset's rows were batched."""

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.selection.lambda_returns import discounted_cumsum
from tests.support import worlds
from tests.support.logs import ward_log
from tests.support.problems import linear_system


def staggered(log):
    """Episodes join over five periods, in no order of their ids."""
    codes = pd.factorize(log.episode)[0]
    return log.assign(time=log.time + np.random.default_rng(0).integers(5, size=len(log))[codes])


LOGS = {
    "labels": lambda: staggered(ward_log(150)),
    "long": lambda: staggered(worlds.recovering(3).log(5000, (1, 12))),
    "three episodes": lambda: staggered(ward_log(lengths=[200, 300, 250])),
    "actions": lambda: staggered(worlds.OFFERS.log(400, (1, 8))),
}


@pytest.mark.parametrize("split", ["time", "episode"])
@pytest.mark.parametrize("name", LOGS)
@pytest.mark.slow
def test_a_log_in_batches_gives_the_model_of_one_upload(client, name, split):
    log = LOGS[name]()
    if split == "time":
        parts = pd.qcut(log.time, 3, labels=False)
    else:
        parts = 2 - pd.factorize(log.episode)[0] % 3
    options = {"gamma": 0.9, "policy": "optimal"} if name == "actions" else {"gamma": 0.9}
    dataset = client.upload(log[parts == 0])
    for part in 1, 2:
        client.fit(dataset, **options)  # It leaves its sums in the cache.
        dataset = client.append(dataset, log[parts == part])
    batched = client.fit(dataset, **options)
    whole = sparsetd.fit(sparsetd.read_table(log), **options)
    assert batched.weights == pytest.approx(whole.weights, rel=1e-6, abs=1e-9)
    assert batched.policy_value.interval == pytest.approx(whole.policy_value.interval)
    assert [x["score"] for x in batched.path] == pytest.approx([x.score for x in whole.path])


def test_arrays_split_within_episodes_give_the_model_of_one_upload(client):
    problem = linear_system(3000, 20)
    dataset = client.upload(problem.arrays(slice(1010)))
    for rows in slice(1010, 1020), slice(1020, None):
        dataset = client.append(dataset, problem.arrays(rows))
    batched = client.fit(dataset, gamma=0.9)
    whole = sparsetd.fit(**problem.arrays(), gamma=0.9)
    assert [x["score"] for x in batched.path] == pytest.approx([x.score for x in whole.path])


def test_discounted_sums_are_those_of_the_recursion():
    terms = np.random.default_rng(0).normal(size=300)
    expected = terms.copy()
    for row in reversed(range(299)):
        expected[row] += 0.99 * expected[row + 1]
    successors = np.minimum(np.arange(1, 301), 299)
    assert discounted_cumsum(terms, successors, np.full(300, 0.99)) == pytest.approx(expected)
