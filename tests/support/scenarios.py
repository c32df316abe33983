"""Logs on which the logged policy's value is hard to get right. Each has one cause of trouble."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

import sparsetd
from tests.support.worlds import SUBSCRIBERS, World, staged_trial


@dataclass(frozen=True)
class Scenario:
    """A world, and the arguments of its `log`."""

    world: World
    n: int
    observed: tuple[int, int] = (999, 999)
    final_row: bool = True
    dropout: Callable | None = None
    horizon: int | None = None

    @property
    def truth(self):
        if self.horizon or self.world.value is None:
            return self.world.simulated_value(self.horizon)
        return self.world.value

    def log(self, seed=0):
        return self.world.log(self.n, self.observed, seed, self.dropout, self.final_row)

    def policy_value(self, seed=0, **options):
        data = sparsetd.read_table(self.log(seed))
        options = {"gamma": self.world.gamma, "horizon": self.horizon} | options
        return sparsetd.fit(data, **options).policy_value


def _never(action):
    return np.zeros(len(action), bool)


def _subscribers(hazards, value, season=0.0, shows_tenure=False):
    def start(rng, n):
        state = {"premium": rng.integers(2, size=n), "_hazard": hazards(rng, n)}
        return state | ({"tenure": np.zeros(n, int)} if shows_tenure else {})

    def step(rng, s, a, t):
        paid = (10 + 10 * s["premium"]) * (1 + season * np.cos(2 * np.pi * t / 12))
        following = s | ({"tenure": s["tenure"] + 1} if shows_tenure else {})
        return following, paid, rng.random(len(a)) < s["_hazard"]

    return World(start, step, 0.95, float(value))


def _customer_types(shows_tenure=False):
    """Each customer has their own hidden hazard (beta-geometric), so churn falls with tenure."""
    t = np.arange(600)
    survival = np.append(1, np.cumprod((3.5 + t) / (4.2 + t))[:-1])
    value = 15 * 0.95**t @ survival
    return _subscribers(lambda rng, n: rng.beta(0.7, 3.5, n), value, shows_tenure=shows_tenure)


_SEASONAL = _subscribers(
    lambda rng, n: np.full(n, 0.08),
    value=15 * (1 / (1 - 0.874) + 0.8 * (1 / (1 - 0.874 * np.exp(2j * np.pi / 12))).real),
    season=0.8,
)


def _readme_subscribers():
    """The process of examples/subscriptions.csv."""

    def start(rng, n):
        return {"premium": 1 * (rng.random(n) < 0.3), "active": 1 * (rng.random(n) < 0.6)}

    def step(rng, s, a, t):
        active, n = s["active"], len(a)
        following = s | {"active": 1 * (rng.random(n) < np.where(active, 0.9, 0.15))}
        return following, 10.0 + 15 * s["premium"], rng.random(n) < np.where(active, 0.03, 0.3)

    moves = np.array([[0.7], [0.97]]) * [[0.85, 0.15], [0.1, 0.9]]
    value = np.array([0.4, 0.6]) @ np.linalg.solve(np.eye(2) - 0.9 * moves, [14.5, 14.5])
    return World(start, step, 0.9, float(value))


_EARLY_CHURN = World(
    lambda rng, n: {"plus": rng.integers(2, size=n)},
    lambda rng, s, a, t: (s, 5.0 + 10 * s["plus"], rng.random(len(a)) < (0.05 if t else 0.4)),
    gamma=0.9,
    value=10 + 0.9 * 0.6 * 10 / (1 - 0.9 * 0.95),
)


def _two_kinds():
    """Customers buy with chance 0.1 or 0.9 for good, and only the last step's purchase is shown."""

    def start(rng, n):
        rate = rng.choice([0.1, 0.9], n)
        return {"bought": 1 * (rng.random(n) < rate), "_rate": rate}

    def step(rng, s, a, t):
        bought = 1 * (rng.random(len(a)) < s["_rate"])
        return s | {"bought": bought}, 1.0 * s["bought"], rng.random(len(a)) < 0.05

    return World(start, step, 0.9, 0.5 / (1 - 0.9 * 0.95))


def _wear(rng, s, a, t):
    """A machine's output drops off an S-shaped cliff."""
    wear, n = s["wear"], len(a)
    following = s | {"wear": wear + rng.gamma(2, 0.02 * s["load"], n)}
    output = 10 * expit(8 * (1 - wear)) + rng.normal(0, 1, n)
    return following, output, rng.random(n) < 0.05 * expit(6 * (wear - 1.5))


_WEAR = World(
    lambda rng, n: {"wear": rng.uniform(0, 0.2, n), "load": rng.uniform(0.5, 1.5, n)}, _wear, 0.95
)


def _patients(frailty=0, risk=lambda x: expit(-4 + 1.5 * x)):
    def start(rng, n):
        return {"severity": rng.normal(0, 0.5, n), "_frail": frailty * rng.choice([-1, 1], n)}

    def step(rng, s, a, t):
        x, n = s["severity"], len(a)
        following = s | {"severity": 0.9 * x + 0.15 * s["_frail"] + rng.normal(0, 0.4, n)}
        return following, np.ones(n), rng.random(n) < risk(x)

    return World(start, step, 0.95)


def _queue():
    """It starts empty, and each step costs its length."""

    def step(rng, s, a, t):
        change = rng.choice([-1, 0, 1], len(a), p=[0.4, 0.25, 0.35])
        return {"length": np.maximum(s["length"] + change, 0)}, -1.0 * s["length"], _never(a)

    moves = 0.35 * np.eye(200, k=1) + 0.25 * np.eye(200) + 0.4 * np.eye(200, k=-1)
    moves += np.diag(1 - moves.sum(axis=1))
    value = np.linalg.solve(np.eye(200) - 0.99 * moves, -np.arange(200.0))[0]
    return World(lambda rng, n: {"length": np.zeros(n, int)}, step, 0.99, float(value))


def _paying(draw, mean):
    def step(rng, s, a, t):
        return {"x": 0.7 * s["x"] + rng.normal(0, 0.7, len(a))}, draw(rng, len(a)), _never(a)

    return World(lambda rng, n: {"x": rng.normal(0, 1, n)}, step, 0.9, 10 * mean)


def _rare(rng, n):
    return 1000.0 * (rng.random(n) < 0.001)


def _pareto(rng, n):
    return (rng.random(n) < 0.05) * (1 + rng.pareto(1.5, n))


def _plans():
    """Those on the plan "trial" churn early, and not later. The others churn evenly."""

    def step(rng, s, a, t):
        hazard = np.where(s["plan"] == "trial", 0.3 if t < 3 else 0.02, 0.06)
        return s, np.where(s["plan"] == "gold", 30.0, 10.0), rng.random(len(a)) < hazard

    return World(lambda rng, n: {"plan": rng.choice(["trial", "basic", "gold"], n)}, step, 0.9)


def _spending(growth=0.0, hazard=lambda t: 0.06, gamma=0.95):
    def step(rng, s, a, t):
        paid = s["_size"] * (1 + growth * t) * rng.exponential(size=len(a))
        return s, paid, rng.random(len(a)) < hazard(t)

    def start(rng, n):
        return {"region": rng.integers(2, size=n), "_size": rng.lognormal(2, 0.7, n)}

    return World(start, step, gamma)


_TYPES = _customer_types()

SCENARIOS = {
    "churn_control": Scenario(SUBSCRIBERS, 3000, (1, 12)),
    "churn_snapshot": Scenario(SUBSCRIBERS, 3000, (1, 12), final_row=False),
    "churn_snapshot_36": Scenario(SUBSCRIBERS, 3000, (1, 36), final_row=False),
    "readme_subscribers": Scenario(_readme_subscribers(), 4000, (12, 12), final_row=False),
    "churn_types": Scenario(_TYPES, 1500, (1, 48)),
    "churn_types_tenure": Scenario(_customer_types(shows_tenure=True), 1500, (1, 48)),
    "churn_types_short": Scenario(_TYPES, 1500, (1, 12), final_row=False),
    "churn_types_one_year": Scenario(
        replace(_TYPES, gamma=1.0), 1500, (1, 12), final_row=False, horizon=12
    ),
    "early_churn": Scenario(_EARLY_CHURN, 3000),
    "two_kinds": Scenario(_two_kinds(), 4000),
    "seasonal": Scenario(_SEASONAL, 1500, (24, 24)),
    "wear_cut_off": Scenario(_WEAR, 300, (10, 80)),
    "wear_complete": Scenario(_WEAR, 200),
    "dropout_observed": Scenario(
        _patients(), 1200, (60, 60), dropout=lambda s: expit(-3 + 2 * s["severity"])
    ),
    "dropout_hidden": Scenario(
        _patients(frailty=1), 800, (60, 60), dropout=lambda s: 0.1 * (s["_frail"] > 0)
    ),
    "queue_gamma_99": Scenario(_queue(), 150, (100, 100)),
    "rare_rewards": Scenario(_paying(_rare, mean=1), 250, (20, 20)),
    "heavy_tails": Scenario(_paying(_pareto, mean=0.15), 250, (20, 20)),
    "trial_discounted": Scenario(staged_trial(), 1000),
}

UNTUNED = {
    "dropout_by_label": Scenario(
        _plans(), 2000, (40, 40), False, dropout=lambda s: np.where(s["plan"] == "trial", 0.2, 0.02)
    ),
    "dropout_at_both_extremes": Scenario(
        _patients(risk=lambda x: expit(-4.5 + 1.5 * x**2)),
        1500,
        (50, 50),
        dropout=lambda s: 0.01 + 0.3 * (np.abs(s["severity"]) > 1),
    ),
    "growing_spend": Scenario(_spending(growth=0.08), 1500, (1, 24), final_row=False),
    "rising_churn_three_years": Scenario(
        _spending(hazard=lambda t: 0.02 + 0.004 * t, gamma=1.0), 1500, (6, 24), False, horizon=36
    ),
    "renewal_after_the_data": Scenario(
        _spending(hazard=lambda t: 0.5 if t % 12 == 11 else 0.02), 1500, (1, 10), final_row=False
    ),
}
"""Written after the estimator was settled, to break its assumptions."""
