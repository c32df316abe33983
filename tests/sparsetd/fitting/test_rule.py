"""The policy as a rule, where the best policy is known."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import sparsetd
from sparsetd.fitting.rule import find_rule
from sparsetd.predict.rule import Rule
from tests.support.explained import EXACT, fitted, one_step
from tests.support.policy_scenarios import SCENARIOS
from tests.support.staged import BEST, trial

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))]


def machine(seed):
    rng = np.random.default_rng(seed)
    rows = []
    for episode in range(300):
        wear = 0
        for time in range(30):
            action = "repair" if rng.random() < 0.4 else "run"
            rows.append((episode, time, wear, action, -4 if action == "repair" else 5 - wear))
            wear = 0 if action == "repair" else min(wear + rng.integers(3), 8)
    log = pd.DataFrame(rows, columns=["episode", "time", "wear", "action", "reward"])
    return sparsetd.read_table(log, ending="truncated")


def rule_for(states, gain, basis="linear", **arrays):
    """The rule where taking action 1 pays `gain`, and action 0 nothing."""
    actions = arrays.pop("actions", np.random.default_rng(1).integers(2, size=len(gain)))
    data = one_step(states, actions * np.asarray(gain), actions=actions, **arrays)
    return find_rule(*fitted(data, policy="optimal", basis=basis, **EXACT))


def lines(rule):
    return [(line.when, line.action) for line in rule.rules]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_machine_is_repaired_when_worn(seed):
    rule = find_rule(*fitted(machine(seed), gamma=0.9, policy="optimal", basis="one_hot"))
    assert lines(rule) == [("wear ≥ 4", "repair"), ("otherwise", "run")]
    assert rule.agreement == 1
    assert sum(line.share for line in rule.rules) == pytest.approx(1)
    assert Rule.model_validate_json(rule.model_dump_json()) == rule


@pytest.mark.parametrize("seed", SEEDS)
def test_the_dosing_rule_as_written_agrees_with_the_model(seed):
    case = SCENARIOS["dose_learn"](seed)
    function, problem = fitted(sparsetd.read_table(case.log), **case.options)
    rule = find_rule(function, problem)
    first, last = rule.rules
    fresh = SCENARIOS["dose_learn"](seed + 100).log
    actions = np.where(fresh.eval(first.when.replace("≥", ">=")), first.action, last.action)
    agreement = np.mean(actions == function.answer(observations=fresh).recommendation.actions)
    assert agreement >= 0.95
    assert rule.agreement == pytest.approx(agreement, abs=0.02)


@pytest.mark.parametrize(
    ("first", "when"),
    [(0, "step ≥ 2"), pytest.param(1, "steps so far ≥ 2", marks=pytest.mark.slow)],
)
def test_a_rule_names_the_step_as_a_query_counts_it(first, when):
    log = trial(150).rename(columns={"time": "step"})
    log["step"] += first
    rule = find_rule(*fitted(sparsetd.read_table(log, time="step"), gamma=1, policy="optimal"))
    assert lines(rule) == [(when, BEST[2]), ("otherwise", BEST[0])]


@pytest.mark.slow
def test_a_rule_names_sets_of_labels_flags_and_blanks():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.choice(list("abcde"), 2000), "new": rng.random(2000) < 0.5})
    gain = np.where(frame["shop"].isin(["b", "d"]) & frame["new"], 1, -1)
    assert lines(rule_for(frame, gain, "one_hot"))[0] == ("shop in {b, d} and new is true", 1)
    x = np.where(rng.random(2000) < 0.3, np.nan, rng.normal(size=2000))
    rule = rule_for(pd.DataFrame({"x": x}), np.where(np.isnan(x), 1, -1))
    assert lines(rule) == [("x is blank", 1), ("otherwise", 0)]


def test_a_line_is_passed_over_where_its_action_is_not_allowed():
    rng = np.random.default_rng(0)
    allowed = np.column_stack([np.ones(2000, bool), rng.random(2000) < 0.7])
    actions = rng.integers(2, size=2000) * allowed[:, 1]
    masks = {"allowed_actions": allowed, "next_allowed_actions": allowed}
    rule = rule_for(rng.normal(size=(2000, 1)), np.ones(2000), actions=actions, **masks)
    assert lines(rule) == [("if allowed", 1), ("otherwise", 0)]
    assert rule.rules[0].share == pytest.approx(allowed[:, 1].mean())
    assert rule.agreement == 1


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_telling_feature_is_found_among_many(form):
    phi = 1.0 * (np.random.default_rng(0).random((1500, 30)) < 0.3)
    phi[:, 0] = 1
    rule = rule_for(form(phi), 2 * phi[:, 25] - 1, "identity", as_phi=True)
    assert lines(rule) == [("phi_25 ≥ 1", 1), ("otherwise", 0)]


def test_one_action_is_always_taken_and_state_values_have_no_rule():
    frame = pd.DataFrame({"same": np.ones(100)})
    assert lines(rule_for(frame, np.ones(100))) == [("always", 1)]
    assert find_rule(*fitted(one_step(frame, np.ones(100)), basis="linear", **EXACT)) is None
