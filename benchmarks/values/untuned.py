"""Ten simulated logs, written with no knowledge of the estimators.

A row holds what was known at the start of a period and the reward earned during it. Cut-offs depend
only on chance and on logged columns, and little of any answer lies beyond the log.
"""

import itertools
import math

import numpy as np
from scipy.special import expit

from benchmarks.values.cohorts import Cohort, Scenario, Steps

SCENARIOS: dict[str, Scenario] = {}


def _scenario(**settings):
    def register(process):
        SCENARIOS[process.__name__] = Scenario(process, **settings)
        return process

    return register


def _happens(rng: np.random.Generator, c: Cohort, chance) -> np.ndarray:
    return rng.random(len(c)) < chance


def _amounts(rng: np.random.Generator, where: np.ndarray, mean, sigma: float) -> np.ndarray:
    """Draw log-normal amounts with the given mean where `where` holds, and zero elsewhere."""
    factor = np.zeros(len(where))
    factor[where] = rng.lognormal(-(sigma**2) / 2, sigma, where.sum())
    return mean * factor


@_scenario(
    fit={"horizon": 24},
    episodes=2200,
    follow_up=(3, 36),
    labels={"channel": ["search", "social", "referral", "voucher"]},
)
def silent_shoppers(rng: np.random.Generator, c: Cohort) -> Steps:
    """Monthly spend of shoppers with hidden order rates and basket sizes, who lapse without
    notice. No episode terminates, and most were followed for less than the horizon."""
    n = len(c)
    c.channel = rng.choice(4, n, p=[0.4, 0.25, 0.1, 0.25])
    c.rate = rng.gamma(1.2, np.array([0.4, 0.3, 0.7, 0.2])[c.channel])
    c.basket = rng.lognormal(3.7, 0.5, n)
    c.lapse = rng.beta(1, np.array([12, 8, 25, 4])[c.channel])
    c.active, c.idle, c.orders = np.ones(n, bool), np.zeros(n, int), np.ones(n, int)
    while True:
        columns = {"channel": c.channel, "months_idle": c.idle, "months_with_orders": c.orders}
        buys = c.active & _happens(rng, c, 1 - np.exp(-c.rate))
        c.idle, c.orders = np.where(buys, 0, c.idle + 1), c.orders + buys
        c.active = c.active & ~_happens(rng, c, c.lapse)
        yield columns, _amounts(rng, buys, c.basket, 0.6), np.zeros(len(c), bool)


@_scenario(
    fit={"gamma": 0.95},
    episodes=2000,
    follow_up=(7, 70),
    state_only_end=True,
    labels={"platform": ["android", "ios", "web"]},
    noise_columns=12,
)
def app_habit(rng: np.random.Generator, c: Cohort) -> Steps:
    """Daily minutes in an app, where use and uninstalling follow a habit built over past weeks.
    The log shows only yesterday's minutes, the weekday, the platform and 12 irrelevant columns."""
    n = len(c)
    c.platform = rng.choice(3, n, p=[0.5, 0.35, 0.15])
    c.weekday, c.habit, c.minutes = rng.integers(0, 7, n), rng.beta(2, 3, n), np.zeros(n)
    while True:
        columns = {"platform": c.platform, "weekday": c.weekday, "minutes_yesterday": c.minutes}
        pull = 5 * c.habit - 2.6 + np.array([0, 0.3, -0.5])[c.platform] + 0.7 * (c.weekday >= 5)
        opens = _happens(rng, c, expit(pull))
        uninstalls = _happens(rng, c, 0.012 + 0.09 * (1 - c.habit) ** 3)
        c.minutes = _amounts(rng, opens, 5 + 25 * c.habit, 0.7).round(1)
        c.habit, c.weekday = 0.88 * c.habit + 0.12 * opens, (c.weekday + 1) % 7
        yield columns, c.minutes, uninstalls


_REGION_RISK = np.array([1.0, 0.6, 1.9, 0.8, 1.3, 0.5, 2.2, 0.7, 1.0, 1.6, 0.6, 1.2, 0.9, 1.8])


@_scenario(fit={"gamma": 0.92}, episodes=10_000, follow_up=(1, 14))
def motor_policies(rng: np.random.Generator, c: Cohort) -> Steps:
    """Yearly premium less skewed claims. Risk depends on an integer region code with no order,
    on age in a U shape, on youth and engine power together, and on hidden driving skill."""
    n = len(c)
    c.region, c.age = rng.integers(0, len(_REGION_RISK), n), rng.integers(18, 76, n)
    c.power, c.proneness = rng.integers(50, 201, n), rng.gamma(3, 1 / 3, n)
    c.bonus = np.zeros(n, int)
    while True:
        columns = {
            "region": 101 + c.region,
            "driver_age": c.age,
            "engine_kw": c.power,
            "no_claims_years": c.bonus,
        }
        risk = 1 + ((c.age - 48) / 30) ** 2 + 2.5 * ((c.age < 27) & (c.power > 130))
        claims = _happens(rng, c, 0.05 * risk * _REGION_RISK[c.region] * c.proneness)
        premium = (380 + c.power + 200 * (c.age < 27)) * (1 - 0.06 * c.bonus)
        leaves = _happens(rng, c, 0.24 - 0.025 * c.bonus + 0.15 * claims) | (c.age >= 85)
        c.bonus, c.age = np.clip(c.bonus + np.where(claims, -3, 1), 0, 6), c.age + 1
        yield columns, premium - _amounts(rng, claims, 2800, 1.1), leaves


@_scenario(
    fit={"horizon": 36, "gamma": 0.995},
    episodes=2800,
    follow_up=(4, 48),
    state_only_end=True,
    labels={"status": ["current", "30 days late", "60 days late", "90 days late"]},
)
def instalment_loans(rng: np.random.Generator, c: Cohort) -> Steps:
    """Monthly interest less write-offs on loans of 12, 24 or 36 months. Arrears peak around the
    ninth month, good borrowers repay early, and a rare default costs most of the balance."""
    n = len(c)
    c.score = rng.normal(680, 50, n).clip(540, 820).round()
    c.balance = rng.lognormal(8.9, 0.55, n).round(-2)
    c.left = rng.choice([12, 24, 36], n, p=[0.2, 0.3, 0.5])
    c.apr, c.late = (0.07 + 0.2 * expit((660 - c.score) / 40)).round(3), np.zeros(n, int)
    c.risk = (680 - c.score) / 55 + rng.normal(0, 0.6, n)
    for t in itertools.count():
        columns = {
            "credit_score": c.score,
            "apr": c.apr,
            "balance": c.balance,
            "instalments_left": c.left,
            "status": c.late,
        }
        slips = expit(c.risk - 4.6 + 0.9 * math.exp(-(((t - 8) / 6) ** 2)))
        pays = ~_happens(rng, c, np.where(c.late > 0, 0.45 + 0.12 * c.late, slips))
        defaults = ~pays & (c.late == 3)
        prepays = _happens(rng, c, np.where(c.score > 720, 0.03, 0.008))
        reward = c.balance * (pays * (1 + c.late) * c.apr / 12 - 0.75 * defaults)
        c.balance = (c.balance * (1 - pays / c.left)).round(2)
        c.left, c.late = c.left - pays, np.where(pays, 0, c.late + 1)
        yield columns, reward, defaults | (pays & prepays) | (c.left == 0)


# By hidden stage of a pump's bearing: daily running cost, and chances of failing and of wearing.
_PUMP_COST = np.array([20.0, 21, 23, 28, 38, 55])
_PUMP_FAILS = np.array([0.004, 0.001, 0.001, 0.004, 0.03, 0.12])
_PUMP_WEARS = np.array([0.10, 0.04, 0.04, 0.07, 0.12, 0.0])
_PUMP_SERVICED = np.array([0.0, 0.0, 0.0, 0.01, 0.05, 0.15])
_FAILURE_COST, _SERVICE_COST = 4000, 500


def _pump_value(gamma: float) -> float:
    serviced = (1 - _PUMP_FAILS) * _PUMP_SERVICED
    runs_on = 1 - _PUMP_FAILS - serviced
    moves = np.diag(runs_on * (1 - _PUMP_WEARS)) + np.diag((runs_on * _PUMP_WEARS)[:-1], 1)
    moves[:, 0] += 1 - runs_on
    cost = _PUMP_COST + _FAILURE_COST * _PUMP_FAILS + _SERVICE_COST * serviced
    return float(np.linalg.solve(np.eye(len(cost)) - gamma * moves, -cost)[0])


@_scenario(fit={"gamma": 0.985}, episodes=18, follow_up=(900, 1500), exact=_pump_value)
def pump_station(rng: np.random.Generator, c: Cohort) -> Steps:
    """Daily costs of 18 pumps, each followed from new for years and renewed on failure or service.
    Wear is hidden behind two noisy sensors, one of which mostly measures the weather."""
    c.stage, c.season = np.zeros(len(c), int), rng.uniform(0, 2 * np.pi, len(c))
    for t in itertools.count():
        weather = 10 * np.sin(c.season + 2 * np.pi * t / 365)
        columns = {
            "vibration": rng.lognormal(0.06 * c.stage**2, 0.3).round(2),
            "temperature": rng.normal(55 + weather + 1.5 * c.stage, 2).round(1),
        }
        fails = _happens(rng, c, _PUMP_FAILS[c.stage])
        serviced = ~fails & _happens(rng, c, _PUMP_SERVICED[c.stage])
        cost = _PUMP_COST[c.stage] * rng.uniform(0.6, 1.4, len(c))
        cost = cost + _FAILURE_COST * fails + _SERVICE_COST * serviced
        c.stage = np.where(fails | serviced, 0, c.stage + _happens(rng, c, _PUMP_WEARS[c.stage]))
        yield columns, -cost, np.zeros(len(c), bool)


@_scenario(
    fit={"horizon": 30},
    episodes=3500,
    follow_up=(45, 45),
    state_only_end=True,
    dropout=lambda rows: 0.005 + 0.16 * expit(rows["warning_score"] - 8),
    labels={"admission": ["elective", "medical", "trauma"]},
)
def hospital_bills(rng: np.random.Generator, c: Cohort) -> Steps:
    """Cost of a stay's first 30 days, where the sickest patients are often transferred out of the
    log. Both high and low sodium slow recovery, and lactate is mostly blank for the less sick."""
    n = len(c)
    c.admission, c.age = rng.choice(3, n, p=[0.3, 0.5, 0.2]), rng.integers(20, 95, n)
    c.score = rng.poisson(np.array([3, 5, 7])[c.admission]).clip(0, 16)
    c.sodium = rng.normal(139, 6, n).round()
    while True:
        n = len(c)
        tested = _happens(rng, c, np.where(c.score >= 7, 0.9, 0.15))
        lactate = rng.lognormal(0.1 * c.score, 0.3).round(1)
        columns = {
            "admission": c.admission,
            "age": c.age,
            "warning_score": c.score,
            "sodium": c.sodium,
            "lactate": np.where(tested, lactate, np.nan),
        }
        cost = (700 + 2600 * (c.score >= 8) + 40 * c.score) * rng.gamma(8, 1 / 8, n)
        ends = _happens(rng, c, 0.45 * expit(3 - 1.3 * c.score) + 0.1 * expit(c.score - 14))
        drift = -0.55 + 0.7 * (np.abs(c.sodium - 139) > 6) + 0.3 * (c.age > 75)
        c.score = rng.normal(c.score + drift, 1.2).round().clip(0, 16).astype(int)
        c.sodium = rng.normal(139 + 0.9 * (c.sodium - 139), 1.8).round()
        yield columns, -cost, ends


@_scenario(fit={"gamma": 0.97}, episodes=3500, follow_up=(10, 120), noise_columns=2)
def puzzle_whales(rng: np.random.Generator, c: Cohort) -> Steps:
    """Daily revenue of a free game in which every fifth level is a wall that makes players pay or
    quit. A hidden 3% of players bring most of the money, and only their spending shows it."""
    n = len(c)
    c.kind, c.skill = rng.choice(3, n, p=[0.8, 0.17, 0.03]), rng.normal(0, 0.7, n)
    c.level, c.stuck, c.spent = np.ones(n, int), np.zeros(n, int), np.zeros(n)
    while True:
        columns = {"level": c.level, "days_stuck": c.stuck, "spent_so_far": c.spent}
        wall = c.level % 5 == 0
        pays = _happens(rng, c, np.array([0.001, 0.04, 0.15])[c.kind] * (1 + 3 * wall))
        spend = _amounts(rng, pays, np.array([2, 4, 22])[c.kind], 0.8).round(2)
        clears = pays | _happens(rng, c, expit(c.skill + 1 - 2.6 * wall))
        boredom = (0.03 + 0.2 / c.level + 0.015 * c.stuck) * np.array([1, 0.6, 0.35])[c.kind]
        c.level, c.stuck = c.level + clears, np.where(clears, 0, c.stuck + 1)
        c.spent = c.spent + spend
        yield columns, 0.03 + spend, _happens(rng, c, boredom) | (c.level > 80)


@_scenario(fit={"horizon": 48}, episodes=150, follow_up=(120, 336))
def home_batteries(rng: np.random.Generator, c: Cohort) -> Steps:
    """Hourly export income less import cost for 150 homes with solar panels and a battery that
    starts empty. Sun, demand and price cycle daily, and the log runs far past the horizon."""
    n = len(c)
    c.panels, c.capacity = rng.uniform(1.5, 7, n).round(1), rng.choice([3.0, 6.0, 12.0], n)
    c.demand, c.hour = rng.lognormal(-0.5, 0.3, n), rng.integers(0, 24, n)
    c.cloud, c.charge = rng.random(n), np.zeros(n)
    hours = np.arange(24)
    sun, peak = np.sin(np.pi * (hours - 6) / 12).clip(0), (hours >= 17) & (hours < 21)
    price, usage = np.where(peak, 0.45, 0.22), 0.6 + 0.4 * (hours >= 7) + 1.3 * peak
    while True:
        n = len(c)
        columns = {
            "hour": c.hour,
            "panel_kw": c.panels,
            "battery_kwh": c.capacity,
            "charge_kwh": c.charge,
            "cloud_cover": c.cloud,
        }
        load = c.demand * usage[c.hour] * rng.uniform(0.4, 1.6, n)
        available = c.charge + 0.7 * c.panels * sun[c.hour] * (1 - 0.85 * c.cloud) - load
        c.charge = available.clip(0, c.capacity)
        export = available - c.charge
        reward = export * np.where(export > 0, 0.05, price[c.hour])
        c.cloud, c.hour = (c.cloud + rng.uniform(-0.12, 0.12, n)).clip(0, 1), (c.hour + 1) % 24
        yield columns, reward, np.zeros(n, bool)


@_scenario(
    fit={"gamma": 0.99},
    episodes=900,
    follow_up=(4, 78),
    state_only_end=True,
    labels={"stage": ["lead", "qualified", "demo", "proposal", "contract"]},
)
def sales_pipeline(rng: np.random.Generator, c: Cohort) -> Steps:
    """Weekly selling costs on 900 deals, a few of which end in one large payment. A deal goes
    stale with its unlogged time in a stage, and each integer-coded seller has a different skill."""
    n = len(c)
    c.seller, c.quote = rng.integers(0, 8, n), rng.lognormal(9.8, 0.8, n).round(-2)
    c.stage, c.waited = np.zeros(n, int), np.zeros(n, int)
    skill = np.array([1.0, 1.5, 0.6, 1.2, 0.7, 1.6, 0.9, 0.5])
    while True:
        columns = {"stage": c.stage, "seller_id": 1 + c.seller, "quote": c.quote}
        pace = 0.26 * skill[c.seller] * np.where((c.quote > 40_000) & (c.stage >= 3), 0.5, 1)
        advances = _happens(rng, c, pace * 0.92**c.waited)
        lost = ~advances & _happens(rng, c, 0.07 - 0.013 * c.stage + 0.003 * c.waited)
        won = advances & (c.stage == 4)
        reward = _amounts(rng, won, 0.85 * c.quote, 0.15) - 40.0 * (1 + c.stage)
        c.stage, c.waited = c.stage + advances, np.where(advances, 0, c.waited + 1)
        yield columns, reward, won | lost


@_scenario(
    fit={"gamma": 0.97},
    episodes=2000,
    follow_up=(2, 72),
    state_only_end=True,
    dropout=lambda rows: 0.002 + 0.04 * (rows["plan_code"] == 12) + 0.03 * (rows["faults"] > 0),
)
def broadband_contracts(rng: np.random.Generator, c: Cohort) -> Steps:
    """Monthly margin after an installation cost, with a price rise and a wave of cancellations
    when a 12- or 24-month lock-in ends. Accounts on one plan, or with faults, drop out more."""
    n = len(c)
    c.plan, c.lock_in = rng.integers(0, 5, n), rng.choice([0, 12, 24], n, p=[0.2, 0.45, 0.35])
    c.line, c.faults = rng.gamma(0.6, 0.25, n), np.zeros(n, int)
    codes, margin = np.array([3, 7, 12, 20, 41]), np.array([24.0, 11, 38, 15, 20])
    for t in itertools.count():
        columns = {"plan_code": codes[c.plan], "lock_in_months": c.lock_in, "faults": c.faults}
        free = t >= c.lock_in
        wave = (c.lock_in > 0) & free & (t < c.lock_in + 2)
        hazard = np.where(free, 0.035 + 0.1 * c.faults + 0.18 * wave, 0.004)
        c.faults = rng.poisson(c.line)
        reward = margin[c.plan] + 8 * free - 30 * c.faults - 140 * (t == 0)
        yield columns, reward, _happens(rng, c, hazard)
