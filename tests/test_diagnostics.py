"""Every diagnostic code has a case that raises it, and a row in the manual.

A case raises its code by construction, not by the luck of a draw, so that a change to the folds
or the intervals leaves it standing. Each takes a client, though only datasets need a server.
"""

import ast
import re
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.scoring.predictions import Predictions
from sparsetd.scoring.tables import read_for
from sparsetd_storage.store import Store
from tests.support import calendars, staged

ROOT = Path(__file__).parents[1]
SEED = 0
CASES = {}


def case(function):
    """Enter a function in `CASES`. It is named for its code, and returns diagnostics."""
    CASES[function.__name__] = function
    return function


def noise(*shape):
    return np.random.default_rng(SEED).normal(size=shape)


def with_constant(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])


def regress(phi, rewards, **options):
    """A fit to episodes of one step, whose values are a regression of the rewards."""
    terminated = np.ones(len(rewards), bool)
    return sparsetd.fit(phi, phi, rewards, terminated=terminated, gamma=0.9, **options)


def regress_observations(observations, rewards, **options):
    return sparsetd.fit(
        observations=observations,
        next_observations=observations,
        rewards=rewards,
        terminated=np.ones(len(rewards), bool),
        gamma=0.9,
        **{"method": "lstd"} | options,
    )


def subscriptions(lifetimes=(1, 2, 3, 4, 5) * 20):
    """A log in which each subscriber pays 1 a month until they leave."""
    episode = np.repeat(np.arange(len(lifetimes)), lifetimes)
    log = pd.DataFrame({"episode": episode, "usage": noise(len(episode)), "reward": 1.0})
    return log.assign(terminated=log.episode != log.episode.shift(-1))


X = np.linspace(0, 1, 100)
ALTERNATING = np.arange(100) % 2


# Datasets


@case
def no_termination(client):
    return client.upload(subscriptions().assign(terminated=False)).diagnostics


@case
def loose_transitions(client):
    return client.upload([[1], [2], [3]], [[4], [5], [6]], [0, 0, 1]).diagnostics


@case
def missing_values(client):
    log = subscriptions()
    log.loc[3, "usage"] = np.nan
    return client.upload(log).diagnostics


@case
def leaking_column(client):
    log = subscriptions()
    lifetime = log.groupby("episode").reward.transform("size")
    return client.upload(log.assign(lifetime=lifetime)).diagnostics


@case
def one_step_episodes(client):
    newcomer = pd.DataFrame({"episode": [999], "usage": 1.0, "terminated": False})
    return client.upload(pd.concat([subscriptions(), newcomer], ignore_index=True)).diagnostics


@case
def no_transitions(client):
    log = {"episode": [1, 2], "time": [0, 0], "reward": [1, 1]}
    return client.upload(log, ending="truncated").diagnostics


@case
def unmatched_value(client):
    log = {"episode": [1, 2], "time": [0, 0], "reward": [1, 1], "status": [1, 1]}
    return client.upload(log, terminated="status:2").diagnostics


@case
def unpaired_columns(client):
    table = pd.DataFrame({"x": X, "next_x": X / 2, "age": ALTERNATING, "reward": X})
    return client.upload(table).diagnostics


@case
def continuous_action(client):
    log = subscriptions(lifetimes=[3] * 400)
    return client.upload(log.assign(action=np.linspace(0, 1, len(log)))).diagnostics


def with_propensities(actions, chance):
    options = {"actions": actions, "policy": {"action": 1}, "method": "lstd"}
    return regress(np.ones((500, 1)), noise(500), propensities=np.full(500, chance), **options)


@case
def propensity_converted(client):
    return with_propensities(np.tile([1, 1, 1, 1, 0], 100), 0.8).diagnostics


@case
def implausible_propensities(client):
    return with_propensities(np.tile([1, 0], 250), 0.1).diagnostics


@case
def incomplete_rows(client):
    log = {"episode": [1, 1, None], "time": [0, 1, 2], "reward": [1, 1, 1]}
    return client.upload(log, ending="terminated", drop_incomplete=True).diagnostics


@case
def lost_last_steps(client):
    # No upload raises this any more: it takes a log that release 0.2.0 stored.
    released = ROOT / "tests" / "storage" / "released" / "0005-logs-and-policies"
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Store(shutil.copytree(released, Path(folder, "store")))) as store,
    ):
        ids = {dataset.name: dataset.id for dataset in store.datasets.page(100).items}
        return [sparsetd.Diagnostic(**row) for row in store.datasets.get(ids["endings"]).findings]


# State values


@case
def zero_rewards(client):
    return regress(with_constant(X), 0 * X, method="lstd").diagnostics


@case
def zero_columns(client):
    return regress(with_constant(X, 0 * X), X, method="lstd").diagnostics


@case
def collinear_columns(client):
    return regress(with_constant(X, 2 * X), X, method="lstd").diagnostics


@case
def no_constant(client):
    return regress(X[:, None], X, method="lstd").diagnostics


@case
def more_features_than_rows(client):
    return regress(noise(10, 30), np.arange(10), method="lstd").diagnostics


@case
def successor_only(client):
    states = np.eye(3)
    model = sparsetd.fit(states[[0, 1]], states[[1, 2]], [1, 1], gamma=0.9, method="lstd")
    return model.diagnostics


@case
def numeric_state(client):
    states = pd.DataFrame({"state": np.arange(100) % 5})
    return regress_observations(states, X).diagnostics


@case
def numbers_as_labels(client):
    codes = np.arange(600) % 12
    prices = np.random.default_rng(SEED).permutation(12)
    states = pd.DataFrame({"shop": codes})
    return regress_observations(states, prices[codes] + noise(600), method="lasso_td").diagnostics


@case
def limited_dictionary(client):
    states = pd.DataFrame(np.random.default_rng(SEED).normal(size=(400, 30))).add_prefix("x")
    return regress_observations(states, states["x0"], method="lasso_td").diagnostics


@case
def no_next_state(client):
    first_months = subscriptions().groupby("episode").head(1)
    return sparsetd.fit(sparsetd.read_table(first_months), gamma=0.9, method="lstd").diagnostics


@case
def empty_model(client):
    return regress(with_constant(X), X, lambda_=1e9).diagnostics


@case
def no_better_than_constant(client):
    # Each value of the feature occurs once with each reward, so it says nothing of them.
    feature = np.repeat(X[:50], 2)
    return regress(with_constant(feature), ALTERNATING, method="lstd").diagnostics


@case
def impossible_values(client):
    # A straight line through a step from 0 to 1 overshoots it at both ends.
    return regress(with_constant(X), X > 0.5, method="lstd").diagnostics


@case
def too_few_rows(client):
    return regress(with_constant([0, 1, 2]), [0, 5, 1]).diagnostics


@case
def no_folds(client):
    # One episode has one ending, and at γ = 1 the fold without it has no finite values.
    phi = with_constant(noise(501))
    terminated = np.arange(500) == 499
    model = sparsetd.fit(phi[:-1], phi[1:], 1 + phi[:-1, 1], terminated=terminated, gamma=1)
    return model.diagnostics


@case
def folded_path(client):
    # A = I − 1.8·11ᵀ has a negative diagonal, so the path leaves λ_max towards larger λ.
    phi_next = np.full((2, 2), 2)
    options = {"gamma": 0.9, "method": "lasso_td", "lambda_": 0.5, "standardize": False}
    return sparsetd.fit(np.eye(2), phi_next, [4, 1], **options).diagnostics


# Action values


def rare_second_action(**options):
    actions = np.repeat(["usual", "rare"], [98, 2])
    return regress(with_constant(X), X, actions=actions, method="lstd", **options)


def doubling_or_resetting(n_noise_features, **options):
    """The reward is x, and an action doubles x or resets it to 0. The log always resets next.

    Doubling looks best under the logged policy, but has no finite value at γ = 0.9. Its TD fixed
    point is then negative, which makes resetting look best again.
    """
    n = 600
    x = np.linspace(1, 2, n)
    doubles = np.arange(n) % 2
    draws = noise(n, 2 * n_noise_features + 1)
    noise_features, next_noise_features = np.hsplit(draws[:, 1:], 2)
    return sparsetd.fit(
        np.column_stack([x, noise_features]),
        np.column_stack([2 * x * doubles, next_noise_features]),
        x + draws[:, 0],
        actions=doubles,
        next_actions=np.zeros(n, int),
        gamma=0.9,
        policy="optimal",
        **options,
    )


@case
def little_choice(client):
    return rare_second_action(policy="optimal").diagnostics


@case
def no_policy_value(client):
    return rare_second_action(policy={"action": "rare"}).diagnostics


@case
def no_proven_gain(client):
    # Each state occurs once with each action, and both pay the same.
    states, luck = np.repeat(noise(200, 2), 2, axis=0).T
    actions = np.arange(400) % 2
    options = {"actions": actions, "policy": "optimal", "method": "lstd"}
    return regress(with_constant(states), states + luck, **options).diagnostics


@case
def worse_than_baseline(client):
    options = {"actions": ALTERNATING, "policy": {"action": 0}, "method": "lstd"}
    return regress(with_constant(X), X + 10 * ALTERNATING, **options).diagnostics


@case
def action_revealed(client):
    options = {"actions": ALTERNATING, "policy": {"action": 0}, "method": "lstd"}
    return regress(with_constant(X, 25.0 * ALTERNATING), X, **options).diagnostics


@case
def cautious_policy(client):
    # Under five episodes the optimum cannot be measured.
    x = noise(200)
    log = {"episode": np.arange(200) // 50, "x": x, "action": np.arange(200) % 2, "reward": x}
    data = sparsetd.read_table(log, ending="truncated")
    return sparsetd.fit(data, gamma=0.9, policy="optimal").diagnostics


@case
def next_actions_unknown(client):
    # No row starts where another ended, so none shows what was done next.
    phi = with_constant(X)
    phi_next = with_constant(X / 2 + 0.001)
    options = {"actions": ALTERNATING, "policy": "logged", "method": "lstd"}
    return sparsetd.fit(phi, phi_next, X, gamma=0.5, **options).diagnostics


@case
def policy_cycle(client):
    return doubling_or_resetting(n_noise_features=0, method="lstd").diagnostics


@case
def no_selection(client):
    # The noise makes the folds choose an L1 penalty, under which doubling has no fixed point.
    return doubling_or_resetting(n_noise_features=30, method="lasso_td").diagnostics


@case
def not_certified(client):
    options = {"method": "fitted_q", "regressor": "mlp", "hidden": [2]}
    return regress(with_constant(X), X, **options).diagnostics


# Queries


def ward_model(**options):
    states = pd.DataFrame(
        {"ward": np.where(ALTERNATING, "icu", "general"), "age": 60 + ALTERNATING}
    )
    return regress_observations(states, X, **options)


@case
def outside_data(client):
    return regress(with_constant(X), X, method="lstd").check([1, 50])


@case
def unseen_feature(client):
    return regress(with_constant(X, 0 * X), X, method="lstd").check([1, 0.5, 1])


@case
def unseen_label(client):
    return ward_model().check(observations={"ward": "garden", "age": 60})


@case
def unseen_blank(client):
    return ward_model().check(observations={"ward": "icu", "age": None})


@case
def unseen_state(client):
    return ward_model(basis="one_hot").check(observations={"ward": "icu", "age": 60})


@case
def outside_reward_range(client):
    x = np.linspace(0, 1, 50)[:, None]
    line = {"observations": x, "next_observations": x, "rewards": 10 * x[:, 0]}
    return sparsetd.fit(**line, gamma=0, method="lstd").check(observations=[1.4])


@case
def no_recommendation(client):
    model = ward_model(actions=np.arange(100) // 2 % 2, policy="optimal")
    return model.check(observations={"ward": "garden", "age": 60})


@case
def step_needed(client):
    return staged.learn(staged.trial()).check({"score": 0})


# Predictions and backtests


def of_predictions(model, data):
    predictions = Predictions(model.function, data)
    predictions.table()
    return predictions.diagnostics()


@case
def no_ids(client):
    model = regress(with_constant(X), X, method="lstd")
    return of_predictions(model, model.data)


@case
def no_times(client):
    table = {"episode": [1, 1], "time": [0, 1], "x": [0, 1], "next_x": [1, 2], "reward": [1, 2]}
    model = sparsetd.fit(table, gamma=0.5, method="lstd")
    return of_predictions(model, model.data)


@case
def no_history(client):
    log = staged.trial()
    firsts = log[log.time == 0].assign(terminated=False)
    model = staged.learn(log)
    return of_predictions(model, read_for(model.function, firsts, {}))


@case
def all_terminated(client):
    table = {"episode": [1, 1], "x": [0, 1], "reward": [1, 2]}
    model = sparsetd.fit(table, ending="terminated", gamma=0.5, method="lstd")
    return of_predictions(model, model.data)


@case
def drift(client):
    log = calendars.subscribers(300, price=3)
    return sparsetd.fit(log, horizon=8, method="lstd").backtest().diagnostics


@case
def missed_total(client):
    ages = np.tile(np.arange(12), 40)  # Rewards grow with age, which the features do not show.
    log = {"episode": np.arange(480) // 12, "time": ages, "reward": ages + noise(480)}
    return sparsetd.fit(log, ending="truncated", horizon=4, method="lstd").backtest().diagnostics


@case
def steps_as_time(client):
    log = calendars.subscribers(100).drop(columns="time")
    return sparsetd.fit(log, horizon=4, method="lstd").backtest().diagnostics


@pytest.mark.parametrize("code", CASES)
def test_a_case_raises_its_code(code, client):
    assert code in [diagnostic.code for diagnostic in CASES[code](client)]


def test_the_manual_lists_the_codes_that_have_cases():
    assert codes_in_the_manual() == set(CASES)


def test_the_manual_lists_the_codes_in_the_source():
    assert codes_in_the_manual() == codes_in_the_source()


def codes_in_the_manual():
    """The first column of every table that is headed Code or Diagnostic."""
    manual = "\n".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    tables = re.findall(r"^\| (?:Code|Diagnostic) \|.*\n(?:\|.*\n)+", manual, re.MULTILINE)
    return set(re.findall(r"^\| `(\w+)` \|", "".join(tables), re.MULTILINE))


def codes_in_the_source():
    """The codes in every module that calls `Diagnostic`.

    A code is the literal in such a call. Where a module passes a variable, its codes are the
    snake_case literals that start a tuple or a call in which a message follows.
    """
    codes = set()
    for root in "sparsetd", "schemas", "storage", "service":
        for file in ROOT.glob(f"{root}/**/*.py"):
            source = file.read_text()
            if "Diagnostic(" in source:
                codes |= codes_in_a_module(ast.parse(source))
    return codes


def codes_in_a_module(module):
    codes = set()
    passes_a_variable = False
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Diagnostic":
            first = elements(node)[0]
            if isinstance(first, ast.Constant):
                codes.add(first.value)
            else:
                passes_a_variable = True
    if passes_a_variable:
        for first, *others in filter(None, map(elements, ast.walk(module))):
            if re.fullmatch(r"[a-z]+(_[a-z]+)+", text(first)) and " " in "".join(map(text, others)):
                codes.add(first.value)
    return codes


def elements(node):
    """The arguments of a call or the items of a tuple."""
    if isinstance(node, ast.Call):
        return [*node.args, *(keyword.value for keyword in node.keywords)]
    return node.elts if isinstance(node, ast.Tuple) else []


def text(node):
    """The fixed text of a string or an f-string, and "" for any other node."""
    if isinstance(node, ast.JoinedStr):
        return "".join(map(text, node.values))
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
