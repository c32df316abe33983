"""A model's policy is measured on steps that it has not seen, though its rows were withdrawn."""

import numpy as np
import pandas as pd
import pytest

from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation.held_out import unseen_rows
from sparsetd_service.jobs.tasks import prepare_problem, run_fit
from sparsetd_storage.files.arrays import ArrayStore
from tests.support.feeds import SETTINGS, stored

N_CUSTOMERS = 30


def daily_uploads(n_days):
    """A step is three days. Every customer has a row on its first, and half on each other day."""
    rng = np.random.default_rng(0)
    for day in range(n_days):
        rows = pd.DataFrame({"episode": np.arange(N_CUSTOMERS), "time": day})
        rows["x"] = rng.normal(size=N_CUSTOMERS)
        rows["action"] = rng.choice(["wait", "call"][: day + 1], N_CUSTOMERS)
        rows["reward"] = rng.normal(size=N_CUSTOMERS)
        if day % 3:
            rows = rows[rng.random(N_CUSTOMERS) < 0.5]
        yield rows.to_dict("list"), {"period": "3", "ending": "truncated"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return stored(ArrayStore(tmp_path_factory.mktemp("feed")), daily_uploads(21))


def rows_left(dataset, n_fitted, n_measured):
    """The stored steps of a model, and the data and rows on which its policy is measured."""
    options = {"gamma": 0.5, "method": "fitted_q", "basis": {"kind": "linear"}}
    model = run_fit(dataset, options | {"n_batches": n_fitted}, {}, SETTINGS, lambda _: None)
    provenance = model.function.actions.provenance
    then, now = (
        DecisionData.of(prepare_problem(dataset, options | {"n_batches": n}, lambda _: None))
        for n in (n_fitted, n_measured)
    )
    return then.steps[: then.n_stored_rows], now, unseen_rows(now, provenance)


@pytest.mark.parametrize("n_fitted", [10, 11, 12])
def test_only_later_steps_are_measured(dataset, n_fitted):
    seen_steps, data, rows = rows_left(dataset, n_fitted, 21)
    assert rows.tolist() == np.flatnonzero(data.steps > seen_steps.max()).tolist()


def test_steps_that_were_only_stored_anew_are_not_measured(dataset):
    _, _, answer = rows_left(dataset, 10, 11)
    assert not isinstance(answer, np.ndarray)
