"""Writes ward.csv, the simulated days of patients on a ward, for the guide to a treatment policy.

A patient goes home when their severity falls to 0. The drug speeds recovery above a severity of 5
and slows it below. Doctors give it more often to sicker patients, but not by any strict rule.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

MAX_SEVERITY = 12
BREAK_EVEN = 5


def doctors(patients, rng):
    """Whether each patient gets the drug today."""
    chance = 1 / (1 + np.exp(-0.45 * (patients.severity - 6)))
    return rng.random(len(patients)) < chance


def mean_recovery(age, severity, treated):
    """How far severity falls in a day, before noise with a standard deviation of 1."""
    benefit = 0.25 * (severity - BREAK_EVEN)
    return 0.9 - 0.01 * (age - 65) + treated * benefit


def simulate(n_patients=1200, seed=0, policy=doctors):
    """A row for each patient-day. `policy` is called as `doctors` is."""
    rng = np.random.default_rng(seed)
    admitted = {
        "patient": np.arange(1, n_patients + 1),
        "day": 1,
        "age": rng.integers(40, 91, n_patients),
        "severity": rng.integers(3, 11, n_patients),
    }
    patients = pd.DataFrame(admitted)
    days = []
    while len(patients):
        treated = np.asarray(policy(patients, rng))
        recovery = mean_recovery(patients.age, patients.severity, treated)
        severity = patients.severity - rng.normal(recovery, 1)
        severity = severity.round().clip(0, MAX_SEVERITY).astype(int)
        treatment = np.where(treated, "drug", "rest")
        discharged = np.where(severity == 0, "yes", "no")
        days.append(patients.assign(treatment=treatment, discharged=discharged))
        patients = patients.assign(day=patients.day + 1, severity=severity)[severity > 0]
    return pd.concat(days).sort_values(["patient", "day"])


def true_stay(policy=doctors, n_patients=100_000):
    """The mean number of days on the ward under a policy."""
    return len(simulate(n_patients, seed=1, policy=policy)) / n_patients


def drug_from(severity):
    """The policy that gives the drug at this severity and above."""
    return lambda patients, _rng: patients.severity >= severity


def true_days_saved(age):
    """What the drug today saves at each severity from 1, with the best policy afterwards."""
    severity = np.arange(1, MAX_SEVERITY + 1)
    edges = np.append(severity - 0.5, np.inf)

    def transitions(treated):
        centres = severity - mean_recovery(age, severity, treated)
        return np.diff(norm.cdf(edges - centres[:, None]))

    staying = transitions(severity > BREAK_EVEN)
    days_left = np.linalg.solve(np.eye(MAX_SEVERITY) - staying, np.ones(MAX_SEVERITY))
    return (transitions(False) - transitions(True)) @ days_left


if __name__ == "__main__":
    simulate().to_csv(Path(__file__).with_name("ward.csv"), index=False)
