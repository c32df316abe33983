"""Writes purchases.csv, the simulated orders of a shop, for the guide to customer value.

Each customer orders at a steady rate of their own, with a usual amount of their own, until they
silently stop (the Pareto/NBD model of Schmittlein, Morrison and Colombo). The channel that brought
them affects only how soon they stop. The file shows none of these traits.
"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

OPENING = date(2023, 1, 1)
N_DAYS = 1096  # To the end of 2025.
YEAR = 365
USUAL_DAYS_AS_CUSTOMER = {"search": 400, "social": 120, "referral": 700}
CHANNEL_SHARES = [0.45, 0.35, 0.2]


def draw_customers(n, rng):
    """The hidden traits. Rates are by the day, and `joined` and `stops` count from the opening."""
    channel = rng.choice(list(USUAL_DAYS_AS_CUSTOMER), n, p=CHANNEL_SHARES)
    stop_rate = rng.gamma(3, 1 / 3, n) / pd.Series(channel).map(USUAL_DAYS_AS_CUSTOMER).to_numpy()
    joined = np.sort(rng.uniform(0, N_DAYS, n))
    traits = {
        "channel": channel,
        "joined": joined,
        "stops": joined + rng.exponential(1 / stop_rate),
        "stop_rate": stop_rate,
        "order_rate": rng.gamma(2, 0.25, n) / 30,
        "usual_amount": rng.gamma(8, 5, n),
    }
    return pd.DataFrame(traits, index=[f"c{number:04}" for number in range(1, n + 1)])


def simulate(n_customers=1500, seed=0):
    """The ledger, and the customers behind it."""
    rng = np.random.default_rng(seed)
    customers = draw_customers(n_customers, rng)
    orders = []
    for customer in customers.itertuples():
        day = customer.joined
        while day < min(customer.stops, N_DAYS):
            amount = rng.gamma(6, customer.usual_amount / 6)
            orders.append((OPENING + timedelta(int(day)), customer.Index, customer.channel, amount))
            day += rng.exponential(1 / customer.order_rate)
    ledger = pd.DataFrame(orders, columns=["date", "customer", "channel", "amount"])
    return ledger.sort_values(["date", "customer"]), customers


def expected_spend(customers, days):
    """What customers who have not stopped yet will spend in so many days, on average."""
    active_days = -np.expm1(-customers.stop_rate * days) / customers.stop_rate
    return customers.usual_amount * customers.order_rate * active_days


def true_first_year():
    """A new customer's mean spend in their first 12 calendar months, by channel and for `all`."""
    customers = draw_customers(200_000, np.random.default_rng(1))
    days = YEAR - 15  # The first order comes in the middle of a month, on average.
    spend = customers.usual_amount + expected_spend(customers, days)
    return spend.groupby(customers.channel).mean().to_dict() | {"all": spend.mean()}


def true_next_year():
    """Each customer's expected spend in 2026, to someone who knows their hidden traits."""
    _, customers = simulate()
    return expected_spend(customers, YEAR).where(customers.stops > N_DAYS, 0)


if __name__ == "__main__":
    ledger, _ = simulate()
    ledger.to_csv(Path(__file__).with_name("purchases.csv"), index=False, float_format="%.2f")
