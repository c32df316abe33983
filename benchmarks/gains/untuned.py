"""Eight logs with known truths, written with no knowledge of the estimator.

What a logged action depends on is in its row or in its episode's earlier rows, or else the log
has a `propensity` column.
"""

import numpy as np
from scipy.special import expit, softmax

from tests.support.truths import Case, Simulated, learning
from tests.support.worlds import World, either


def _truth(start, step, gamma, logging, labels, n=6000):
    world = World(start, step, gamma, n_actions=len(labels), logging=logging, labels=labels)
    return Simulated(world, n, n_precise=100_000)


def _around(level, n_actions, spread):
    """Chances that fall off on both sides of a preferred level."""
    return softmax(-np.abs(np.arange(n_actions) - level[:, None]) / spread, axis=1)


def _asking(truth, log, policy, rule):
    value = truth.precise_value(rule)
    return Case(log, {"gamma": truth.gamma, "policy": policy}, truth.logged, lambda model: value)


def _following(truth, log, rule):
    log["proposed"] = np.take(truth.labels, rule(log, log["time"]))
    return _asking(truth, log, {"column": "proposed"}, rule)


def _dialysis():
    def start(rng, n):
        return {
            "haemoglobin": rng.normal(9.8, 1.1, n),
            "crp": rng.lognormal(1.5, 0.8, n),
            "access": rng.choice(["fistula", "graft", "catheter"], n, p=[0.55, 0.2, 0.25]),
            "_last": np.ones(n),
        }

    def step(rng, s, a, t):
        n, has_catheter = len(a), s["access"] == "catheter"
        response = np.sqrt(0.4 * a + 0.6 * s["_last"]) * 1.2 / (1 + s["crp"] / 25)
        level = 0.7 * s["haemoglobin"] + 2.2 + response + rng.normal(0, 0.4, n)
        crp = s["crp"] ** 0.7 * rng.lognormal(0.4, 0.5, n) * (1 + 0.25 * has_catheter)
        reward = np.exp(-0.5 * (level - 11) ** 2) - 0.04 * a**1.5
        risk = expit(-4.6 + 0.25 * (level - 11) ** 2 + 0.5 * has_catheter)
        following = s | {"haemoglobin": level, "crp": crp, "_last": a}
        return following, reward, rng.random(n) < np.minimum(risk, 0.3)

    def logging(s, t):
        return _around(np.clip(0.5 * s["_last"] + 0.7 * (10.6 - s["haemoglobin"]), 0, 3), 4, 0.9)

    return _truth(start, step, 0.9, logging, ("hold", "low", "standard", "high"))


def _walkers():
    places = np.array(["home", "work", "outside"])

    def start(rng, n):
        return {
            "age": rng.integers(25, 75, n),
            "place": rng.choice(places, n),
            "walked": rng.gamma(4, 1, n),
            "_tired": np.zeros(n),
        }

    def step(rng, s, a, t):
        n = len(a)
        tip = np.select([s["place"] == "outside", s["place"] == "home"], [2.0, 0.7], -0.3)
        challenge = 2.2 * expit((50 - s["age"]) / 5) - 0.4
        lift = np.choose(a, [0, tip, challenge]) * np.exp(-2.5 * s["_tired"])
        walked = (2.4 + 0.4 * s["walked"] + lift) * rng.gamma(10, 0.1, n)
        tired = 0.7 * s["_tired"] + 0.3 * (a > 0)
        following = s | {
            "place": places[rng.integers(3, size=n)],
            "walked": walked,
            "_tired": tired,
        }
        return following, walked, rng.random(n) < 0.005 + 0.05 * tired**2

    def logging(s, t):
        sends = 0.35 + 0.4 * (s["walked"] < 3.5)
        return np.column_stack([1 - sends, 0.6 * sends, 0.4 * sends])

    return _truth(start, step, 0.85, logging, ("silence", "tip", "challenge"))


def _shop():
    prices = np.array([1, 0.9, 0.75, 0.6, 0.4])

    def start(rng, n):
        return {
            "line": rng.choice(["basics", "fashion"], n),
            "footfall": rng.uniform(0.6, 1.6, n),
            "stock": rng.integers(30, 90, n),
        }

    def step(rng, s, a, t):
        is_fashion = s["line"] == "fashion"
        demand = 4 * s["footfall"] * np.where(is_fashion, 1.3 * 0.85**t, 1)
        sold = rng.poisson(demand * prices[a] ** np.where(is_fashion, -2.2, -0.8))
        stock = np.maximum(s["stock"] - sold, 0)
        takings = 40 * prices[a] * (s["stock"] - stock) + 4 * stock * (t == 9)
        return s | {"stock": stock}, takings, (stock == 0) | (t == 9)

    def logging(s, t):
        return _around(np.clip(s["stock"] / (10 - t) / 4 - 0.7, 0, 4), 5, 0.9)

    labels = ("full price", "10% off", "25% off", "40% off", "60% off")
    return _truth(start, step, 1.0, logging, labels, n=20_000)


def _debtors():
    def start(rng, n):
        return {
            "product": rng.choice(["card", "loan", "overdraft"], n),
            "balance": rng.lognormal(6.5, 0.6, n),
            "_willing": rng.beta(1.2, 2, n),
            "_missed": np.zeros(n, int),
        }

    def step(rng, s, a, t):
        pays = rng.random(len(a)) < s["_willing"] * np.where(s["product"] == "loan", 1, 0.7)
        paid = pays * np.minimum(s["balance"], 40 + 0.15 * s["balance"])
        missed = np.where(pays, 0, s["_missed"] + 1)
        following = s | {"balance": s["balance"] - paid, "_missed": missed}
        return following, paid, (following["balance"] <= 0) | (missed == 8)

    def logging(s, t):
        return _around(np.minimum(0.8 * s["_missed"] + (s["balance"] > 900), 3), 4, 0.8)

    return _truth(start, step, 0.95, logging, ("friendly", "plain", "firm", "final notice"))


def _pumps():
    def start(rng, n):
        return {
            "duty": rng.choice(["water", "slurry"], n, p=[0.7, 0.3]),
            "vibration": rng.uniform(1, 4, n),
            "oil_age": rng.integers(0, 6, n),
        }

    def step(rng, s, a, t):
        n = len(a)
        oil_age, vibration = np.where(a > 0, 0, s["oil_age"]), np.where(a == 2, 1, s["vibration"])
        fails = rng.random(n) < 0.5 * expit(1.2 * (vibration - 7))
        rate = np.where(s["duty"] == "slurry", 0.5, 0.25) * (1 + 2 * expit(oil_age - 4))
        vibration = np.where(fails, 1, vibration + rate * rng.exponential(size=n))
        cost = np.take([0, 2, 25], a) + 120 * fails + 0.15 * vibration**2
        following = s | {"vibration": vibration, "oil_age": np.where(fails, 0, oil_age + 1)}
        return following, -cost, np.zeros(n, bool)

    def logging(s, t):
        overhaul = 0.02 + 0.5 * expit(1.5 * (s["vibration"] - 5.5))
        oil = (1 - overhaul) * np.minimum(0.08 + 0.07 * s["oil_age"], 0.6)
        return np.column_stack([1 - overhaul - oil, oil, overhaul])

    return _truth(start, step, 0.92, logging, ("run", "lubricate", "overhaul"))


def _shoppers():
    discounts = np.array([0, 0.1, 0.2])

    def start(rng, n):
        return {
            "source": rng.choice(["search", "social", "referral"], n),
            "weeks_idle": rng.integers(0, 6, n),
            "basket": rng.lognormal(3.8, 0.35, n),
            "_expected": np.zeros(n),
        }

    def step(rng, s, a, t):
        n, cut = len(a), discounts[a]
        appeal = 0.5 * (s["source"] == "referral") - 0.45 * np.log1p(s["weeks_idle"])
        buys = rng.random(n) < expit(appeal - 0.3 + 9 * (cut - s["_expected"]))
        idle = np.where(buys, 0, s["weeks_idle"] + 1)
        following = s | {"weeks_idle": idle, "_expected": 0.6 * s["_expected"] + 0.4 * cut}
        margin = buys * s["basket"] * (0.45 - cut) * rng.gamma(8, 1 / 8, n)
        return following, margin, rng.random(n) < 0.01 + 0.06 * expit(idle - 6)

    def logging(s, t):
        return _around(np.minimum(0.4 + s["weeks_idle"] / 3, 2), 3, 1.5)

    return _truth(start, step, 0.9, logging, ("no coupon", "10%", "20%"))


def _clients():
    def start(rng, n):
        return {
            "phq9": np.clip(rng.normal(15, 4, n), 5, 27).round(),
            "referred_by": rng.choice(["self", "doctor"], n),
            "_outlook": rng.normal(0, 1, n),
        }

    def step(rng, s, a, t):
        relief = 3.5 * expit((s["phq9"] - 11) / 2) - 0.5 * (s["referred_by"] == "doctor")
        change = -0.4 - 1.3 * s["_outlook"] - relief * a + rng.normal(0, 2, len(a))
        score = np.clip(s["phq9"] + change, 0, 27).round()
        return s | {"phq9": score}, (27 - score) * (t == 2) - 1.0 * a, np.full(len(a), t == 2)

    def logging(s, t):
        return either(0.15 + 0.7 * expit(0.15 * (s["phq9"] - 14) - 1.2 * s["_outlook"]))

    return _truth(start, step, 1.0, logging, ("self-help", "therapy"))


def _cardholders():
    def start(rng, n):
        return {"score": rng.normal(680, 55, n).round(), "limit": rng.choice([1.0, 2, 4], n)}

    def step(rng, s, a, t):
        n, limit = len(a), np.clip(s["limit"] * np.take([0.8, 1, 1.25], a), 0.5, 10)
        strain = (a == 2) * 2.5 * expit((615 - s["score"]) / 8)
        defaults = rng.random(n) < expit(-4.8 - (s["score"] - 680) / 70 + strain)
        interest = 60 * np.sqrt(limit) * rng.gamma(4, 0.25, n)
        score = (s["score"] + 0.03 * (680 - s["score"]) + rng.normal(0, 10, n)).round()
        return (
            {"score": score, "limit": limit},
            np.where(defaults, -600 * limit, interest),
            defaults,
        )

    def logging(s, t):
        raises, lowers = 0.45 * (s["score"] >= 650), np.where(s["score"] < 650, 0.3, 0.1)
        return np.column_stack([lowers, 1 - raises - lowers, raises])

    return _truth(start, step, 0.9, logging, ("lower", "keep", "raise"))


_DIALYSIS, _WALKERS, _SHOP, _DEBTORS = _dialysis(), _walkers(), _shop(), _debtors()
_PUMPS, _SHOPPERS, _CLIENTS, _CARDHOLDERS = _pumps(), _shoppers(), _clients(), _cardholders()


def _service_plan(s, t):
    return np.select([s["vibration"] > 4.5, s["oil_age"] >= 2], [2, 1], 0)


def _therapy_if_moderate(s, t):
    return np.where(s["phq9"] >= 10, 1, 0)


def _always_last(s, t):
    return 2


def anaemia_dosing(seed):
    """Most of a dose acts a month later, less so under inflammation. Doctors adjust the last."""
    return learning(_DIALYSIS.world.log(700, (4, 24), seed), _DIALYSIS)


def walking_prompts(seed):
    """Prompts help by place and age, wear off with use, and drive people to uninstall."""
    return learning(_WALKERS.world.log(400, (14, 42), seed), _WALKERS)


def season_markdowns(seed):
    """Ten weeks to sell a stock. Managers cut prices where much is left, in either line."""
    return learning(_SHOP.world.log(1200, seed=seed), _SHOP)


def collection_letters(seed):
    """The letter's tone does nothing, but hardens with each payment that is missed."""
    log, value = _DEBTORS.world.log(1200, (3, 30), seed), _DEBTORS.logged
    return Case(log, {"gamma": _DEBTORS.gamma, "policy": "optimal"}, value, lambda model: value)


def pump_service_plan(seed):
    """The value of earlier oil changes and overhauls. All rewards are costs, and nothing ends."""
    return _following(_PUMPS, _PUMPS.world.log(200, (30, 60), seed, final_row=True), _service_plan)


def weekly_coupons(seed):
    """The value of always sending the big coupon. It sells at once, but comes to be expected."""
    log = _SHOPPERS.world.log(900, (5, 26), seed)
    return _asking(_SHOPPERS, log, {"action": "20%"}, _always_last)


def stepped_care(seed):
    """The value of a rule for therapy, where an unrecorded outlook tilted the logged chances."""
    log = _CLIENTS.world.log(3000, seed=seed, propensity="propensity")
    return _following(_CLIENTS, log, _therapy_if_moderate)


def credit_limits(seed):
    """The value of always raising the limit. The log cannot tell: low scores never got a raise."""
    log = _CARDHOLDERS.world.log(1000, (6, 16), seed)
    return _asking(_CARDHOLDERS, log, {"action": "raise"}, _always_last)


SCENARIOS = {
    each.__name__: each
    for each in (
        anaemia_dosing,
        walking_prompts,
        season_markdowns,
        collection_letters,
        pump_service_plan,
        weekly_coupons,
        stepped_care,
        credit_limits,
    )
}
NULL = {"collection_letters"}
