"""Queries, predictions and evaluations of a policy that depends on the step."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sparsetd
from tests.support.staged import BEST, learn, trial

STATES = [{"score": 0, "step": step} for step in range(3)]


@pytest.fixture(scope="module")
def model():
    return learn(trial())


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]


def at(model, name, values, **others):
    return model.action([{"score": 0, name: value, **others} for value in values]).tolist()


def test_the_step_decides_the_action(model):
    assert [model.action(state) for state in STATES] == BEST
    assert model.action(pd.DataFrame(STATES)).tolist() == BEST
    assert at(model, "Step", ["0", 1.0, np.int8(2)]) == BEST
    assert model.value(STATES) == pytest.approx([12, 7, 3], abs=0.2)
    assert model.check(STATES) == []


def test_a_saved_model_takes_the_step_and_the_time(model):
    file = io.BytesIO()
    model.save(file)
    loaded = sparsetd.load(io.BytesIO(file.getvalue()))
    assert at(loaded, "step", range(3)) == at(loaded, "time", range(3)) == BEST


def test_a_model_that_stored_nothing_about_steps_takes_one(model):
    assert at(sparsetd.Predictor(replace(model.function, steps=None)), "step", range(3)) == BEST


def test_states_with_and_without_a_step_mix(model):
    mixed = [{"score": 0.5}, STATES[2], {"score": -0.5, "step": None}, STATES[0]]
    assert model.value(mixed) == pytest.approx([model.value(state) for state in mixed])
    assert model.value(mixed)[[1, 3]] == pytest.approx([3, 12], abs=0.2)


def test_a_missing_step_is_flagged_only_if_it_matters(model):
    (diagnostic,) = model.check([STATES[0], {"score": 0}])
    assert diagnostic.code == "step_needed"
    assert "in row 1 it is treat at step 0, but wait at step 2" in diagnostic.message
    assert codes(model.check(observations=[0])) == ["step_needed"]
    assert model.check({"score": 0}, allowed_actions=[True, False]) == []


@pytest.mark.parametrize("step", [-1, 0.5, "second", True, np.inf, [1]])
def test_a_step_is_a_whole_number(model, step):
    with pytest.raises(sparsetd.InputError, match=r"column 'step' .* needs a whole number: 0 for"):
        model.action({"score": 0, "step": step})


def test_a_step_far_beyond_the_data_gets_no_action(model):
    assert model.action({"score": 0, "step": 40}) is None
    assert codes(model.check({"score": 0, "step": 40})) == ["outside_data", "no_recommendation"]


def test_a_row_of_the_log_is_a_query():
    log = trial().assign(time=lambda log: 0.1 * (log.time + 3))
    model = learn(log)
    assert model.action(log.head(6)).tolist() == BEST * 2
    assert at(model, "step", range(3), time=0.3) == BEST
    with pytest.raises(sparsetd.InputError, match=r"0\.3 for an episode's first row, 0\.4 for"):
        model.action({"score": 0, "time": 0.35})


def test_a_time_that_starts_anywhere_does_not_give_the_step():
    model = learn(trial().assign(time=lambda log: log.time + log.episode % 2))
    assert codes(model.check({"score": 0, "time": 2})) == ["step_needed"]


@pytest.mark.parametrize("table_options", [{"time": "step"}, {}], ids=["time", "feature"])
def test_a_column_called_step_counts_as_it_does_in_the_log(table_options):
    log = trial().assign(step=lambda log: log.time + 1).drop(columns="time")
    assert at(learn(log, table_options), "step", [1, 2, 3]) == BEST


def test_an_unrelated_feature_called_step_keeps_its_meaning():
    model = learn(trial().rename(columns={"score": "step"}))
    states = [{"step": 0.5, "episode_step": step} for step in range(3)]
    assert model.value(states) == pytest.approx([12.5, 7.5, 3.5], abs=0.2)
    assert "with episode_step" in model.check({"step": 0.5})[0].message


def test_a_table_over_steps_answers_a_state_without_its_step():
    log = trial().assign(reward=lambda log: log.reward - log.score).drop(columns="score")
    model = learn(log.assign(score=0))
    assert model.function.actions.is_table
    assert at(model, "step", range(3)) == BEST
    # The effects average 1/3.
    assert model.action({"score": 0}) == "treat"
    assert codes(model.check({"score": 0})) == ["step_needed"]


def test_state_values_take_the_step_too():
    model = learn(trial(), policy=None)
    assert model.value(STATES) == pytest.approx([9.5, 5.5, 2], abs=0.25)
    assert model.sampling_error(STATES[0]) > 0


@pytest.mark.parametrize("history", [None, True])
def test_predictions_follow_each_episodes_history(history):
    model = learn(trial(), history=history)
    assert model.predict(rows="all")["action"].to_pylist() == BEST * 400
    with pytest.warns(UserWarning, match="all_terminated"):
        assert model.predict()["action"].to_pylist() == [None] * 400
    # Episode 1 awaits its second decision, 2 its third, and 3 its first; 0 is over.
    log = trial(4).iloc[[0, 1, 2, 3, 4, 6, 7, 8, 9]].copy()
    log.loc[[4, 8, 9], ["action", "reward", "terminated"]] = None, np.nan, False
    assert model.predict(log)["action"].fillna("").tolist() == ["", "treat", "wait", "treat"]


@pytest.mark.parametrize("history", [None, True])
def test_an_evaluated_model_gets_the_history_of_the_new_data(history):
    fresh = trial(seed=1)
    model = learn(fresh, policy=learn(trial(), history=history))
    planned = learn(fresh.assign(plan=BEST * 400), policy={"column": "plan"})
    assert model.policy_value.estimate == pytest.approx(12, abs=0.3)
    assert model.function.actions.provenance.agreement == pytest.approx(
        planned.function.actions.provenance.agreement
    )


def repeating(n, seed):
    """Three stages. After the first, repeating the action before pays 1."""
    log = trial(n, seed)
    repeats = log.action == log.groupby("episode").action.shift()
    return log.assign(reward=repeats + np.random.default_rng(seed).normal(0, 0.1, len(log)))


def test_other_history_reaches_predictions_and_evaluations():
    log = repeating(600, seed=0)
    # The search for history follows the logged policy, so the past must bear on its rewards too.
    log["reward"] += 2 * (log.groupby("episode").action.shift() == "treat")
    model = learn(log, history=True, gamma=0.1)
    before = log.groupby("episode").action.shift()
    predicted = np.array(model.predict(rows="all")["action"].to_pylist())
    assert np.mean((predicted == before)[log.time > 0]) > 0.99

    fresh = repeating(600, seed=1)
    evaluated = learn(fresh, policy=model, history=True, gamma=0.1)
    taken = model.predict(fresh, rows="all")["action"].to_numpy()
    agreement = evaluated.function.actions.provenance.agreement
    assert agreement == pytest.approx(np.mean(taken == fresh.action))


def test_loose_transitions_cannot_evaluate_a_policy_that_needs_the_step(model):
    log = trial()
    with pytest.raises(sparsetd.InputError, match="earlier rows of an episode"):
        sparsetd.fit(
            observations=log[["score"]],
            next_observations=log[["score"]][::-1],
            actions=log.action,
            rewards=log.reward,
            gamma=0.5,
            policy=model,
        )
