"""Each customer's later spend, in order of id: python purchase_models.py problem.npz result.npz."""

import sys

import lightgbm
import numpy as np
import pandas as pd
from lifetimes import BetaGeoFitter, GammaGammaFitter
from lifetimes.utils import summary_data_from_transaction_data

DAYS_IN_MONTH = 365.25 / 12
TARGET_MONTHS = (2, 3, 4, 5)
"""LightGBM learns to predict this many last months from those before, and is then scaled up."""


def bg_nbd(log, last_day, horizon):
    """BG/NBD for the number of purchases, times Gamma-Gamma for their size."""
    summary = summary_data_from_transaction_data(
        log, "customer", "date", "dollars", observation_period_end=last_day
    )
    history = summary["frequency"], summary["recency"], summary["T"]
    timing = BetaGeoFitter().fit(*history)
    counts = timing.conditional_expected_number_of_purchases_up_to_time(
        horizon * DAYS_IN_MONTH, *history
    )
    repeating = summary[summary["monetary_value"] > 0]
    spending = GammaGammaFitter().fit(repeating["frequency"], repeating["monetary_value"])
    sizes = spending.conditional_expected_average_profit(
        summary["frequency"], summary["monetary_value"]
    )
    return (counts * sizes).to_numpy()


def history_columns(spend):
    """From each customer's spend by month, as rates, so that they suit a longer history too."""
    bought = spend > 0
    tenure = spend.shape[1] - bought.argmax(axis=1)
    return np.column_stack(
        [
            spend[:, -1],
            spend[:, -3:].mean(axis=1),
            spend.sum(axis=1) / tenure,
            bought.sum(axis=1) / tenure,
            spend.sum(axis=1) / np.maximum(bought.sum(axis=1), 1),
            bought[:, ::-1].argmax(axis=1),
            tenure,
        ]
    )


def boosted(log, horizon, target_months):
    by_month = log.groupby(["customer", log["date"].dt.to_period("M")])["dollars"].sum()
    spend = by_month.unstack(fill_value=0).sort_index(axis=1).to_numpy()
    columns = history_columns(spend[:, :-target_months])
    data = lightgbm.Dataset(columns, spend[:, -target_months:].mean(axis=1))
    parameters = {"num_leaves": 8, "learning_rate": 0.05, "num_threads": 1, "verbose": -1}
    model = lightgbm.train(parameters, data, 150)
    return horizon * model.predict(history_columns(spend), num_threads=1)


if __name__ == "__main__":
    problem = dict(np.load(sys.argv[1]))
    log = pd.DataFrame({name: problem[name] for name in ("customer", "date", "dollars")})
    horizon = int(problem["horizon"])
    np.savez(
        sys.argv[2],
        bg_nbd=bg_nbd(log, str(problem["last_day"]), horizon),
        lightgbm=[boosted(log, horizon, months) for months in TARGET_MONTHS],
    )
