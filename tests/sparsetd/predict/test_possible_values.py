"""Values between the rows of the data stay possible, or come with a warning."""

import numpy as np
import pytest

import sparsetd
from sparsetd.errors import listing, quoted
from sparsetd.predict import model_file
from sparsetd.predict.ranges import diagnose_values

N = 1000


def fit_one_step(x, rewards, **options):
    """Each episode ends at once, so a state's value is its expected reward."""
    data = {"observations": x, "next_observations": x, "rewards": rewards}
    return sparsetd.fit(data | {"terminated": np.ones(len(x), bool)}, gamma=0.9, **options).function


def flags(rng):
    return rng.integers(0, 2, (N, 2)).astype(float)


def counts(rng):
    return np.column_stack([rng.poisson(0.5, N), rng.integers(0, 3, N)]).astype(float)


def correlated(rng):
    return rng.uniform(size=(N, 1)) + 0.02 * rng.normal(size=(N, 2))


@pytest.mark.parametrize("draw", [flags, counts, correlated])
def test_rbf_values_stay_near_the_rewards_where_the_data_has_gaps(draw):
    rng = np.random.default_rng(0)
    x = draw(rng)
    rewards = (x / x.max(axis=0)).sum(axis=1) + 0.3 * rng.normal(size=N)
    function = fit_one_step(x, rewards, basis="rbf")
    values = function.answer(observations=rng.uniform(x.min(0), x.max(0), (500, 2))).values
    assert rewards.min() < values.min() < values.max() < rewards.max()


def test_a_value_that_the_rewards_rule_out_is_flagged_and_not_changed():
    x = np.linspace(0, 1, 50)[:, None]
    fitted = fit_one_step(x, 10 * x[:, 0], basis="linear", method="lstd")
    function = model_file.from_arrays(model_file.to_arrays(fitted))
    answer = function.answer(observations=[[1.0], [1.4]])
    assert answer.values == pytest.approx([10, 14])
    (diagnostic,) = answer.diagnostics
    assert diagnostic.code == "outside_reward_range"
    assert "rows 1 cannot be right" in diagnostic.message
    assert not function.answer(observations=x).diagnostics


def test_a_feature_that_never_occurred_has_no_sampling_error():
    rng = np.random.default_rng(0)
    phi = np.eye(3)[rng.integers(0, 2, 200)]
    data = {"phi": phi, "phi_next": 0 * phi, "rewards": rng.normal(size=200)}
    model = sparsetd.fit(data, gamma=0.9, method="lstd")
    assert model.sampling_error([1, 0, 0]) == pytest.approx(0.1, rel=0.3)
    assert model.sampling_error([0, 0, 1]) is None


def test_messages_tell_long_names_apart():
    names = [f"{'a' * 100} {month}" for month in ("May", "June")]
    assert quoted(names[0]).endswith("May'")
    assert [text.rpartition(" ")[2] for text in listing(names).split(", ")] == ["May", "June"]
    assert len(listing(names)) <= 122


def test_a_range_with_an_open_end_is_said_without_infinity():
    (low,) = diagnose_values(np.array([-5.0]), (1, np.inf), None)
    (high,) = diagnose_values(np.array([5.0]), (-np.inf, 0), None)
    assert "only 1 or more." in low.message
    assert "only 0 or less." in high.message
