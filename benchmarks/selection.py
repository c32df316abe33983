"""The error of the automatic fit over that of Lasso-TD at its best λ in hindsight."""

from functools import partial

import numpy as np

import sparsetd
from benchmarks.hindsight import best_lasso_error
from benchmarks.measure import header, over_seeds, row
from tests.support import icu
from tests.support.problems import corrupted_chain, dense_weights, linear_system, random_mdp

SEEDS = range(20)
PROBLEMS = {
    "Corrupted chain": (corrupted_chain, 0.85),
    "Linear 2,000 × 300, episodes of 50": (partial(linear_system, 2000, 300), 0.9),
    "The same, loose transitions": (partial(linear_system, 2000, 300, episode_length=1), 0.95),
    "ICU-Sepsis, 200 episodes, 452 noise features": (
        partial(icu.icu_sepsis, 200, n_noise=452),
        1.08,
    ),
    # The search was not tuned on these.
    "Ring, γ = 0.98": (partial(random_mdp, 4000, 100, gamma=0.98, k=20, n_noise=60), 1.15),
    "Dense true weights, 2,000 × 200": (partial(dense_weights, 2000, 200), 1.15),
    "Ring, one-hot states": (partial(random_mdp, 3000, 30), 1.15),
    "Ring, one trajectory": (partial(random_mdp, 3000, 3000, k=20, n_noise=100), 1.15),
    "Ring, 50,000 × 26": (partial(random_mdp, 50_000, 50, k=15, n_noise=10), 1.15),
}


def errors(make, seed):
    p = make(seed=seed)
    fits = ({}, {"criterion": "ebic"}, {"method": "lstd"})
    models = (sparsetd.fit(**p.arrays(), gamma=p.gamma, **options) for options in fits)
    return best_lasso_error(p), *(p.error(model.weights) for model in models)


def run():
    header("Problem", "Best Lasso-TD", "Cross-validation", "Target", "EBIC", "LSTD")
    for name, (make, target) in PROBLEMS.items():
        if "ICU" in name and not icu.FILE.exists():
            continue
        best, *others = np.mean(over_seeds(partial(errors, make), SEEDS), axis=0)
        cv, ebic, lstd = (error / best for error in others)
        verdict = f"{target}" + ("" if cv <= target else ", missed")
        row(name, f"{best:.3g}", f"{cv:.3f}", verdict, f"{ebic:.2f}", f"{lstd:.2f}")
