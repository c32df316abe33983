"""A daily feed through HTTP."""

import numpy as np
import pandas as pd
import pytest

from tests.support.logs import encoded, upload_table
from tests.support.server import detail, expect

COMPARED = "rows", "n_transitions", "n_episodes", "n_terminated", "n_filled_periods", "diagnostics"
READING = {"period": "week", "until": "end", "summed": "units"}


def purchases(n_customers=30, n_days=40):
    rng = np.random.default_rng(0)
    leaves_on = rng.integers(5, 2 * n_days, n_customers)
    buys = rng.random((n_days, n_customers)) < 0.3
    buys[:2] = True
    day, customer = np.nonzero(buys & (np.arange(n_days)[:, None] <= leaves_on))
    log = pd.DataFrame({"episode": customer, "time": pd.to_datetime(day + 19723, unit="D")})
    log["units"] = rng.integers(1, 5, len(log))
    log["mood"] = np.where(rng.random(len(log)) < 0.3, np.nan, rng.normal(size=len(log)).round(2))
    log["reward"] = log.units * rng.integers(1, 9, len(log))
    log["terminated"] = ~log.duplicated("episode", keep="last") & (leaves_on[customer] < n_days)
    return log


@pytest.mark.slow
def test_forty_daily_batches_are_one_upload(server):
    log = purchases()
    first, *later = (rows for _, rows in log.groupby("time"))
    fed = upload_table(server, first, **READING)
    assert "no transition yet" in detail(422, server.ask_fit(fed, gamma=0.8))
    for day, rows in enumerate(later, 1):
        fed = upload_table(server, rows, to=fed)
        if day == 24:  # It leaves statistics in the cache that later rows make obsolete.
            early = server.fit(fed, gamma=0.8)
    whole = upload_table(server, log, **READING)
    assert fed["n_batches"] == 40
    assert {name: fed[name] for name in COMPARED} == {name: whole[name] for name in COMPARED}
    models = [server.fit(dataset, gamma=0.8, lambda_=0.5) for dataset in (fed, whole)]
    assert server.weights(models[0]) == pytest.approx(server.weights(models[1]))
    as_it_was = server.fit(fed, gamma=0.8, n_batches=25)
    assert server.weights(as_it_was) == pytest.approx(server.weights(early))

    headers = {"Content-Type": "application/vnd.apache.parquet", "Idempotency-Key": "export-40"}
    path = f"/datasets/{fed['id']}/batches"
    body = encoded(log.sample(frac=1, random_state=0), "parquet")
    again = expect(201, server.post(path, content=body, headers=headers))
    assert again == fed | {"rows": fed["rows"] | {"repeated": len(log)}}
    assert expect(201, server.post(path, content=body, headers=headers)) == fed
