"""How often the intervals and bounds hold, and how much wider they are than they need be."""

from functools import partial

import numpy as np

import sparsetd
from benchmarks.measure import header, over_seeds, row
from tests.support import icu, worlds
from tests.support.decisions import chain_walk
from tests.support.problems import corrupted_chain, linear_system, random_mdp

DRAWS = range(500)
LSTD, AUTOMATIC = {"LSTD": {"method": "lstd"}}, {"automatic": {}}
INTERVALS = {
    "ICU-Sepsis, 200 episodes": (partial(icu.icu_sepsis, 200), LSTD | AUTOMATIC),
    "ICU-Sepsis, 5,000 episodes": (partial(icu.icu_sepsis, 5000), LSTD | AUTOMATIC),
    "Corrupted chain": (corrupted_chain, AUTOMATIC),
    "Linear 2,000 × 300, head start 0.5": (
        partial(linear_system, 2000, 300, head_start=0.5),
        LSTD | AUTOMATIC,
    ),
    "Ring, one trajectory of 3,000": (partial(random_mdp, 3000, 3000, k=20), LSTD),
}
LOGS = {
    "1,000 subscribers, seen for 1 to 6 months": (worlds.SUBSCRIBERS, 1000, (1, 6)),
    "1,000 patients, seen for 3 visits": (worlds.symptoms(3), 1000, (3, 3)),
}


def interval_draw(make, fits, seed):
    """For each fit: the estimate and the ends of its interval, less the truth."""
    p, results = make(seed=seed), []
    for options in fits.values():
        found = sparsetd.fit(**p.arrays(), gamma=p.gamma, **options).policy_value
        ends = found.interval or (np.nan, np.nan)
        results.append(np.subtract([found.estimate, *ends], p.policy_value))
    return results


def log_draw(name, seed):
    """The same for a log whose episodes are cut off after a number of steps in `observed`."""
    world, n, observed = LOGS[name]
    found = sparsetd.fit(
        sparsetd.read_table(world.log(n, observed, seed)), gamma=world.gamma, method="lstd"
    ).policy_value
    return [np.subtract([found.estimate, *found.interval], world.value)]


def off_policy_draw(seed):
    """The same for always going right in a chain, and for its gain over the logged policy."""
    chain = chain_walk(4, [2, 3])
    value, logged = chain.values([1] * 4).mean(), chain.values(np.full((4, 2), 0.5)).mean()
    found = sparsetd.fit(
        **chain.play(100, 10, seed=seed),
        gamma=chain.gamma,
        basis="one_hot",
        method="lstd",
        policy={"action": 1},
    ).policy_value
    return [
        np.subtract([figure.estimate, *figure.interval], truth)
        if figure and figure.interval
        else np.full(3, np.nan)
        for figure, truth in ((found, value), (found.difference, value - logged))
    ]


def interval_rows(name, fits, draw):
    results = np.array(over_seeds(draw, DRAWS))
    for fit, (errors, low, high) in zip(fits, results.transpose(1, 2, 0), strict=True):
        covered = (low <= 0) & (high >= 0)
        widths = high - low
        ideal = 2 * 1.96 * np.nanstd(errors)
        row(
            name,
            fit,
            f"{covered.mean():.1%}",
            f"{np.nanmedian(widths) / ideal:.2f}",
            np.isnan(widths).sum(),
        )


def intervals():
    header("Problem", "Fit", "Coverage (target 92%)", "Width over the ideal (target 1.4)", "Null")
    for name, (make, fits) in INTERVALS.items():
        if "ICU" not in name or icu.FILE.exists():
            interval_rows(name, fits, partial(interval_draw, make, fits))
    for name in LOGS:
        interval_rows(name, LSTD, partial(log_draw, name))
    interval_rows("Chain, 100 episodes", ["given policy", "its difference"], off_policy_draw)


def bound_draw(n, k, seed):
    """For each fit: the true error, the empirical limit and the theorem's bound.

    V is linear in φ here, so it is f_∞, and the theorem's approximation term is 0.
    """
    p, results = linear_system(n, k, seed=seed), []
    truth = np.linalg.lstsq(p.test_phi, p.test_values)[0]
    for options in bounded_fits(n).values():
        model = sparsetd.fit(**p.arrays(), gamma=p.gamma, **options)
        bounds = [model.bound()[kind]["estimation_error"] for kind in ("empirical", "theorem")]
        results.append([np.sqrt(np.mean((p.phi @ (model.weights - truth)) ** 2)), *bounds])
    return results


def bounded_fits(n):
    return (
        LSTD
        | {"elastic net, λ = 4√n": {"lambda": 4 * n**0.5}}
        | AUTOMATIC
        | {"λ = theory": {"lambda": "theory"}}
    )


def bounds():
    header(
        "Linear system",
        "Fit",
        "True error",
        "Empirical limit holds",
        "Limit ÷ error",
        "Theorem holds",
        "Theorem ÷ error",
        "Theorem ÷ limit",
    )
    for n, k, draws in (1000, 100, 300), (100_000, 100, 100):
        results = np.array(over_seeds(partial(bound_draw, n, k), range(draws)))
        for fit, (error, limit, theorem) in zip(
            bounded_fits(n), results.transpose(1, 2, 0), strict=True
        ):
            row(
                f"{n:,} × {k}, {draws} draws",
                fit,
                f"{np.median(error):.2g}",
                f"{np.mean(error <= limit):.1%}",
                f"{np.median(limit / error):.2f}",
                f"{np.mean(error <= theorem):.0%}",
                f"{np.median(theorem / error):,.0f}",
                f"{np.median(theorem / limit):,.0f}",
            )


def run():
    intervals()
    print()
    bounds()
