"""CDNOW: each customer's spend in the nine months after September 1997.

A score is the RMSE over that of the best constant, and the predicted total over the true one.
"""

import functools

import numpy as np
import pandas as pd

import sparsetd
from benchmarks.peers.outside import run_peer
from benchmarks.values.scoring import rmse
from tests.support.icu import DATA

FILE = DATA / "CDNOW_master.txt"
_LAST_DAY = "1997-09-30"
_HORIZON = 9


@functools.cache
def _purchases():
    """The purchases up to the last day, and what each customer spent after it."""
    log = pd.read_csv(FILE, sep=r"\s+", usecols=["customer_id", "date", "dollar_value"])
    log["date"] = pd.to_datetime(log["date"], format="%Y%m%d")
    is_later = log["date"] > _LAST_DAY
    later = (log["dollar_value"] * is_later).groupby(log["customer_id"]).sum()
    return log[~is_later].reset_index(drop=True), later


def _score(values):
    later = _purchases()[1].to_numpy()
    return rmse(values, later) / later.std(), values.sum() / later.sum()


def fit(**options):
    data = sparsetd.read_table(
        _purchases()[0],
        episode="customer_id",
        time="date",
        reward="dollar_value",
        period="month",
        until=_LAST_DAY,
        ending="truncated",
    )
    return sparsetd.fit(data, horizon=_HORIZON, **options)


def score(**options):
    values = (
        fit(**options).predict().to_pandas().astype({"episode": str}).set_index("episode")["value"]
    )
    return _score(values.loc[_purchases()[1].index.astype(str)].to_numpy())


def peer_scores():
    """Those of BG/NBD with Gamma-Gamma, and of LightGBM with its best split in hindsight."""
    log, _ = _purchases()
    result = run_peer(
        "purchase_models",
        customer=log["customer_id"].to_numpy(),
        date=log["date"].to_numpy("datetime64[D]"),
        dollars=log["dollar_value"].to_numpy(),
        last_day=np.datetime64(_LAST_DAY),
        horizon=_HORIZON,
    )
    return _score(result["bg_nbd"]), min(map(_score, result["lightgbm"]))
