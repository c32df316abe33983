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
LAST_DAY = "1997-09-30"
HORIZON = 9
READING = {
    "episode": "customer_id",
    "time": "date",
    "reward": "dollar_value",
    "period": "month",
    "until": LAST_DAY,
    "ending": "truncated",
}


@functools.cache
def purchases():
    """The purchases up to the last day, and what each customer spent after it."""
    log = pd.read_csv(FILE, sep=r"\s+", usecols=["customer_id", "date", "dollar_value"])
    log["date"] = pd.to_datetime(log["date"], format="%Y%m%d")
    is_later = log["date"] > LAST_DAY
    later = (log["dollar_value"] * is_later).groupby(log["customer_id"]).sum()
    return log[~is_later].reset_index(drop=True), later


def score_values(values):
    later = purchases()[1].to_numpy()
    return rmse(values, later) / later.std(), values.sum() / later.sum()


def score_predictions(predictions):
    values = predictions.astype({"episode": str}).set_index("episode")["value"]
    return score_values(values.loc[purchases()[1].index.astype(str)].to_numpy())


def fit(**options):
    return sparsetd.fit(sparsetd.read_table(purchases()[0], **READING), horizon=HORIZON, **options)


def score(**options):
    return score_predictions(fit(**options).predict().to_pandas())


def peer_scores():
    """Those of BG/NBD with Gamma-Gamma, and of LightGBM with its best split in hindsight."""
    log, _ = purchases()
    result = run_peer(
        "purchase_models",
        customer=log["customer_id"].to_numpy(),
        date=log["date"].to_numpy("datetime64[D]"),
        dollars=log["dollar_value"].to_numpy(),
        last_day=np.datetime64(LAST_DAY),
        horizon=HORIZON,
    )
    return score_values(result["bg_nbd"]), min(map(score_values, result["lightgbm"]))
