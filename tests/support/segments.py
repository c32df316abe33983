"""Logs with a column to segment by, and the true value of each segment from rollouts."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

import sparsetd
from sparsetd.analysis.segments import segments
from sparsetd.options.fit import FitOptions
from tests.support.policy_scenarios import CLINIC, _doctors, _glucose
from tests.support.scenarios import SCENARIOS, Scenario
from tests.support.scenarios import UNTUNED as UNTUNED_LOGS
from tests.support.truths import policy_of
from tests.support.worlds import OFFERS, World, either

_ROLLOUTS = 100_000
_LEARNED_ROLLOUTS = 10_000
"""A learned policy's truth is simulated anew for each log."""


def segments_of(model, by, data=None, **keywords):
    options = FitOptions.parse(**model.settings)
    return segments(data or model.data, options, model.function, by, **keywords)


def members(label, values):
    """Which of `values` a segment's label describes."""
    if values.dtype.kind == "U":
        return values == label
    if band := re.fullmatch(r"(?:(\S+) to )?under (\S+)|(\S+) or more", label):
        return (values >= float(band[1] or band[3] or "-inf")) & (values < float(band[2] or "inf"))
    return values == float(label)


@dataclass(frozen=True, eq=False)
class Study:
    scenario: Scenario
    by: str
    options: dict = field(default_factory=dict)
    policy: Callable | None = None
    """The policy that `options` give, as `World.returns` takes it."""

    def run(self, seed):
        """The model of one log, and its segments."""
        scenario = self.scenario
        options = {"gamma": scenario.world.gamma, "horizon": scenario.horizon} | self.options
        model = sparsetd.fit(sparsetd.read_table(scenario.log(seed)), **options)
        return model, segments_of(model, self.by)

    def truths(self, model, found):
        """For each segment's label, the true values of the model's policy and of the logged one."""
        logged = self._logged
        ours = self._given if self.policy else logged
        if self.options.get("policy") == "optimal":
            policy = policy_of(model, range(self.scenario.world.n_actions))
            ours = self._rollouts(policy, _LEARNED_ROLLOUTS)
        return {
            each.label: [
                returns[members(each.label, first)].mean() for first, returns in (ours, logged)
            ]
            for each in found.segments
        }

    @functools.cached_property
    def _logged(self):
        return self._rollouts(None, _ROLLOUTS)

    @functools.cached_property
    def _given(self):
        return self._rollouts(self.policy, _ROLLOUTS)

    def _rollouts(self, policy, n, seed=987):
        """The column in each rollout's first state, and its return."""
        world = self.scenario.world
        if horizon := self.scenario.horizon:
            world = replace(world, step=functools.partial(_until, horizon, world.step))
        first = world.start(np.random.default_rng(seed), n)[self.by]
        return first, world.returns(policy, n, seed=seed)


def _until(horizon, step, rng, s, a, t):
    following, reward, ends = step(rng, s, a, t)
    return following, reward, ends | (t + 1 == horizon)


def _always(s, t):
    return 1


def _tiers(n_actions=0):
    """One customer in twenty is a vip, who pays more and stays longer. An offer helps the rest."""

    def start(rng, n):
        return {"vip": 1 * (rng.random(n) < 0.05), "usage": rng.normal(0, 1, n)}

    def step(rng, s, a, t):
        n = len(a)
        following = s | {"usage": 0.8 * s["usage"] + rng.normal(0, 0.6, n)}
        hazard = np.where(s["vip"], 0.04, expit(-1.7 - 0.5 * s["usage"] - 0.7 * a))
        return following, (10 + 20 * s["vip"]) * rng.exponential(size=n) - a, rng.random(n) < hazard

    return World(start, step, 0.9, n_actions=n_actions)


_TIERS = Scenario(_tiers(), 1500, (1, 12), final_row=False)
_TIER_OFFERS = Scenario(_tiers(2), 1500, (1, 24))
_DOSES = Scenario(_glucose(0.6, _doctors), 300, (25, 25))
_ALWAYS = {"policy": {"action": 1}}
_LEARN = {"policy": "optimal"}

TUNED = {
    "complete": Study(SCENARIOS["early_churn"], "plus"),
    "staggered": Study(SCENARIOS["churn_snapshot"], "premium"),
    "staggered_ignored": Study(SCENARIOS["churn_snapshot"], "premium", {"ignore": ["premium"]}),
    "censored": Study(SCENARIOS["readme_subscribers"], "active"),
    "hidden_types": Study(SCENARIOS["churn_types"], "premium"),
    "hidden_types_one_year": Study(SCENARIOS["churn_types_one_year"], "premium"),
    "bands_of_load": Study(SCENARIOS["wear_cut_off"], "load"),
    "dropout_observed": Study(SCENARIOS["dropout_observed"], "severity"),
    "dropout_by_label": Study(UNTUNED_LOGS["dropout_by_label"], "plan"),
    "heavy_tails": Study(SCENARIOS["heavy_tails"], "x"),
    "small_segment": Study(_TIERS, "vip"),
    "small_segment_ignored": Study(_TIERS, "vip", {"ignore": ["vip"]}),
    "given_offers": Study(Scenario(OFFERS, 1500, (1, 24)), "premium", _ALWAYS, _always),
    "given_small_ignored": Study(_TIER_OFFERS, "vip", _ALWAYS | {"ignore": ["vip"]}, _always),
    "given_doses": Study(_DOSES, "glucose", _ALWAYS, _always),
    "learned_clinic": Study(Scenario(CLINIC, 600, (30, 30)), "severe", _LEARN),
    "learned_doses": Study(_DOSES, "glucose", _LEARN),
    "learned_null": Study(replace(_DOSES, world=_glucose(0, _doctors)), "weight", _LEARN),
}


def _shops():
    """Many labels of unequal size, each with its own hazard, and spending that is skewed."""

    def start(rng, n):
        shop = rng.choice(8, n, p=0.7 ** np.arange(8) / np.sum(0.7 ** np.arange(8)))
        return {"shop": np.char.add("shop ", shop.astype(str)), "_hazard": 0.05 + 0.03 * shop}

    def step(rng, s, a, t):
        return s, rng.lognormal(2, 1, len(a)), rng.random(len(a)) < s["_hazard"]

    return World(start, step, 0.9)


def _channels():
    """Those from one channel leave early or never, which only their tenure shows."""

    def start(rng, n):
        paid = rng.integers(2, size=n)
        return {"paid": paid, "_hazard": np.where(paid, rng.choice([0.02, 0.4], n), 0.1)}

    def step(rng, s, a, t):
        return s, np.full(len(a), 10.0), rng.random(len(a)) < s["_hazard"]

    return World(start, step, 0.9)


def _coupons():
    """A coupon helps the young and harms the old, and the log gives it mostly to the young."""

    def step(rng, s, a, t):
        hazard = expit(-1.5 + a * (s["age"] - 45) / 30)
        return s, rng.normal(10, 3, len(a)), rng.random(len(a)) < hazard

    def logging(s, t):
        return either(expit((45 - s["age"]) / 30))

    return World(lambda rng, n: {"age": rng.uniform(20, 70, n)}, step, 0.8, None, 2, logging)


_COUPONS = Scenario(_coupons(), 1200, (1, 15))

UNTUNED = {
    "shops": Study(Scenario(_shops(), 1200, (1, 18), final_row=False), "shop"),
    "channels_ignored": Study(Scenario(_channels(), 1200, (1, 24)), "paid", {"ignore": ["paid"]}),
    "given_coupons": Study(_COUPONS, "age", _ALWAYS, _always),
    "learned_coupons": Study(_COUPONS, "age", _LEARN),
}
"""Written after the method was settled."""
