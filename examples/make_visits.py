"""Writes visits.csv, the simulated visits to a heart failure clinic, for the guide to survival.

Time passes in periods of 30 days. A hidden severity drifts upward, and with age sets the risk of
death. Visits measure it with noise, through the blood marker `bnp` and the distance `walk`. Weight
means nothing. Patients whose last marker was low are the likeliest to stop coming.
"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

OPENING = date(2018, 1, 1)
N_DAYS = 2922  # To the end of 2025.
PERIOD = 30
YEARS_A_PERIOD = PERIOD / 365.25


def date_of(day):
    return OPENING + timedelta(int(day))


def draw_patients(n, rng):
    """Severity and age at the first visit."""
    return rng.normal(0, 1, n), rng.uniform(50, 88, n)


def risk_of_death(severity, age):
    """The chance of dying within one period."""
    return -np.expm1(-0.014 * np.exp(0.9 * severity + 0.035 * (age - 70)))


def progress(severity, age, rng):
    """Severity and age one period later."""
    return severity + rng.normal(0.025, 0.12, np.shape(severity)), age + YEARS_A_PERIOD


def follow(start, severity, age, rng):
    """A patient's visits, outcome and last day of contact, and the hidden state on that day."""
    visits = []
    weight = rng.normal(80, 12)
    next_visit = start
    for day in range(start, N_DAYS, PERIOD):
        # Death and dropout come at any day of a period, and only a visit before them takes place.
        dies = rng.random() < risk_of_death(severity, age)
        last_day = day + (rng.integers(PERIOD) if dies else PERIOD - 1)
        if next_visit <= min(last_day, N_DAYS - 1):
            bnp = round(400 * np.exp(0.7 * severity + rng.normal(0, 0.25)))
            walk = max(round(320 - 60 * severity + rng.normal(0, 45)), 0)
            visits.append((date_of(next_visit), int(age), bnp, walk, round(rng.normal(weight, 2))))
            next_visit += rng.integers(60, 150)
        if dies and last_day < N_DAYS:
            return visits, "died", last_day, (severity, age)
        if last_day >= N_DAYS - 1:
            break
        if rng.random() < (0.008 if bnp < 400 else 0.003):
            return visits, "lost", last_day, (severity, age)
        severity, age = progress(severity, age, rng)
    return visits, "in care", N_DAYS - 1, (severity, age)


def simulate(n_patients=700, seed=0):
    """The visits, and the hidden state of each patient who is still in care."""
    rng = np.random.default_rng(seed)
    starts = np.sort(rng.integers(N_DAYS, size=n_patients))
    rows = []
    in_care = {}
    for number, patient in enumerate(zip(starts, *draw_patients(n_patients, rng), strict=True), 1):
        name = f"p{number:03}"
        visits, outcome, last_day, state = follow(*patient, rng)
        rows += [(name, *visit, outcome, date_of(last_day)) for visit in visits]
        if outcome == "in care":
            in_care[name] = state
    columns = ["patient", "date", "age", "bnp", "walk", "weight", "outcome", "last_contact"]
    hidden = pd.DataFrame.from_dict(in_care, orient="index", columns=["severity", "age"])
    return pd.DataFrame(rows, columns=columns), hidden


def expected_periods(severity, age, rng):
    """The expected number of periods begun alive, along one random course of each illness."""
    alive = np.ones(np.shape(severity))
    periods = np.zeros_like(alive)
    while alive.mean() > 1e-5:
        periods += alive
        alive *= 1 - risk_of_death(severity, age)
        severity, age = progress(severity, age, rng)
    return periods


def true_life_expectancy():
    """The mean number of periods that a new patient begins alive."""
    rng = np.random.default_rng(1)
    return expected_periods(*draw_patients(50_000, rng), rng).mean()


def true_outlooks(n_courses=200):
    """The same for each patient in care, to someone who knows their hidden severity."""
    _, hidden = simulate()
    severity = np.tile(hidden.severity, (n_courses, 1))
    periods = expected_periods(severity, hidden.age.to_numpy(), np.random.default_rng(1))
    return pd.Series(periods.mean(axis=0), index=hidden.index)


if __name__ == "__main__":
    visits, _ = simulate()
    visits.to_csv(Path(__file__).with_name("visits.csv"), index=False)
