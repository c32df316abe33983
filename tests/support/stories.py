"""Small logs of the kinds that a model's page must put into words, each with its options."""

import numpy as np
import pandas as pd


def offers(effect, n_users=400, seed=0):
    """An offer adds `effect` to the spending of new users, and takes as much from the others'."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(n_users), 3)
    is_new = user % 2 == 0
    offered = rng.random(len(user)) < 0.5
    log = {
        "user_id": user,
        "week": np.tile(range(3), n_users),
        "kind": np.where(is_new, "new", "loyal"),
        "offer": np.where(offered, "coupon", "nothing"),
        "spend": 10 + effect * offered * np.where(is_new, 1, -1) + rng.normal(size=len(user)),
    }
    roles = {"episode": "user_id", "time": "week", "reward": "spend", "action": "offer"}
    return pd.DataFrame(log), roles | {"ending": "terminated"}


def cohorts(n_accounts=200, seed=0):
    """Each month an account pays about a million for each year by which it joined after 2015."""
    rng = np.random.default_rng(seed)
    account = np.repeat(np.arange(n_accounts), 6)
    joined = 2016 + account % 8
    log = {
        "AccountID": account,
        "date": np.tile(pd.date_range("2024-01-05", periods=6, freq="31D"), n_accounts),
        "joined": joined,
        "amount": 1e6 * (joined - 2015) * rng.uniform(0.8, 1.2, len(account)),
    }
    roles = {"episode": "AccountID", "time": "date", "reward": "amount"}
    return pd.DataFrame(log), roles | {
        "period": "month",
        "until": "2024-06-30",
        "ending": "truncated",
    }
