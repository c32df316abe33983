"""What a log means: endings, periods, and the guesses that are refused."""

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.data.diagnostics import diagnose_layout
from tests.support.logs import by_hand, ward_log, without_open_steps


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.csv").write_text(text.replace(" / ", "\n") + "\n")
        return sparsetd.read_table(tmp_path / "log.csv", **options)

    return read


def moves(data):
    """(state, next state or None, reward) of each transition, by the first column."""
    (batch,) = data.batches
    now, ahead = (np.asarray(matrix)[:, 0].tolist() for matrix in (batch.phi, batch.phi_next))
    ahead = [None if end else x for x, end in zip(ahead, batch.terminated, strict=True)]
    return list(zip(now, ahead, batch.rewards.tolist(), strict=True))


def codes(data):
    return [found.code for found in diagnose_layout(data.layout)]


@pytest.mark.parametrize(
    ("timing", "ending", "expected"),
    [
        ("leaving", "terminated", [(10, 20, 1), (20, 30, 2), (30, None, 3)]),
        ("leaving", "truncated", [(10, 20, 1), (20, 30, 2)]),
        ("arriving", "terminated", [(10, 20, 2), (20, None, 3)]),
        ("arriving", "truncated", [(10, 20, 2), (20, 30, 3)]),
    ],
)
def test_the_four_readings(read, timing, ending, expected):
    data = read(
        "x,reward / 10,1 / 20,2 / 30,3", episode="none", ending=ending, reward_timing=timing
    )
    assert moves(data) == expected


def test_no_transition_crosses_episodes_of_length_1_2_and_80():
    log = ward_log(lengths=[1, 80, 2, 1, 2, 80])
    log.insert(2, "tag", 1000 * log.episode.str[1:].astype(int) + log.time)
    found = moves(sparsetd.read_table(log.sample(frac=1, random_state=0)))
    assert len(found) == len(log) - 2
    assert [now for now, ahead, _ in found if ahead is None] == [0, 1079, 3000, 4001]
    assert all(ahead in (None, now + 1) for now, ahead, _ in found)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("episode,x,reward / a,1,1 / a,2,1", {}, "ending=terminated.*ending=truncated"),
        ("episode,x,reward,done / a,1,1,0 / a,2,1,1", {}, "terminated=done or truncated=done"),
        ("x,next_x,reward,Done / 1,2,1,0 / 2,3,1,1", {}, "terminated=Done or truncated=Done"),
        ("who,x,reward,terminated / a,1,1,1", {}, "who, x.*episode=COLUMN.*episode=none"),
        ("episode,x,pay,terminated / a,1,1,1", {}, "reward=COLUMN"),
        ("episode,x,reward,truncated / a,1,1,1 / b,1,1,0", {}, "Row 3.*does not say how it ends"),
        (
            "episode,time,reward,terminated / a,0,1,0 / a,1,1,0 / a,2,1,0 / a,9,1,1",
            {},
            "uneven: rows 4 and 5.*period=LENGTH.*period=row",
        ),
        ("episode,time,reward,terminated / a,2,1,0 / a,1,1,1", {}, "Row 2 follows row 3"),
        (
            "episode,time,reward,terminated / a,1,1,0 / b,1,1,0 / a,1,1,0",
            {},
            "Rows 2 and 4.*period",
        ),
        (
            "episode,x,reward,terminated / a,1,1,0 / a,5,,0 / a,1,1,1",
            {},
            "Row 3.*'reward' is blank",
        ),
        ("episode,x,reward,terminated / a,1,1,0 / ,5,1,1", {}, "Row 3.*'episode' is blank"),
        ("episode,x,reward,terminated / a,1,1,0 / a,5,1,2", {}, "Row 3.*terminated:VALUE"),
        ("episode,x,reward,terminated / a,1,1,1 / Total,1,1,", {}, "Row 3.*totals"),
        ("episode,x,reward,terminated / a,1,1,1", {"features": "x,reward"}, "arriving"),
        ("episode,x,reward,status / a,1,1,1", {"terminated": "status:2"}, "holds only 1"),
        ("episode,step,reward,terminated / a,1,1,0 / a,0,1,0 / a,2,1,1", {}, "time=step"),
        ("episode,seen,reward,terminated / a,2024-01-01,1,1", {}, "time=seen"),
        ("episode,time,reward,terminated / a,01/02/2024,1,1", {}, "dates=day_first"),
        ("episode,time,reward,terminated / a,0,1,1", {"period": "month"}, "needs dates"),
        ("episode,time,reward,terminated / a,0,1,0", {"period": 1, "until": 1e12}, "1e\\+12 steps"),
        ("x,next_x,reward / 1,2,1 / 2,,1", {}, "Row 3 has no next state"),
    ],
)
def test_a_guess_or_a_contradiction_is_refused(read, text, options, words):
    with pytest.raises(sparsetd.InputError, match=words):
        read(text, **options)


def test_done_beside_a_time_limit_is_no_termination(read):
    text = "x,reward,done,truncated / 1,1,0,0 / 2,1,1,1 / 3,1,0,0 / 4,1,1,0"
    assert moves(read(text, episode="endings")) == [(1, 2, 1), (3, 4, 1), (4, None, 1)]


def test_periods_sum_rewards_fill_silence_and_carry_measurements_forward(read):
    text = (
        "episode,time,x,reward / a,20240105,1,10 / a,20240105,2,5 / a,20240320,,7 / "
        "a,20240710,9,99 / b,20240229,4,1"
    )
    options = {"ending": "truncated", "period": "month", "reward_timing": "arriving"}
    data = read(text, until="2024-04-30", **options)
    assert moves(data) == [(2, 2, 0), (2, 2, 7), (2, 2, 0), (4, 4, 0), (4, 4, 0)]
    assert data.layout.reading.rows.after_until == 1
    assert moves(read(text, until="2024-05-20", **options)) == moves(data)  # May is not whole.
    spend = read(text, until=20240430, features="reward", **options)
    assert moves(spend) == [(15, 0, 0), (0, 7, 7), (7, 0, 0), (1, 0, 0), (0, 0, 0)]


def test_a_death_after_until_is_not_known_yet(read):
    text = "episode,time,x,reward,terminated / a,0,1,1,0 / a,5,1,1,1 / b,0,2,1,0 / b,1,2,1,1"
    assert moves(read(text, period=1, until=2)) == [(1, 1, 1), (1, 1, 0), (2, 2, 1), (2, None, 1)]


@pytest.mark.slow
def test_a_censored_survival_log_recovers_the_mean_lifetime():
    rng, n = np.random.default_rng(0), 20_000
    frail = rng.random(n) < 0.5
    lifetime, watched = rng.exponential(np.where(frail, 600, 1800)), rng.uniform(200, 2000, n)
    followed, rows = np.minimum(lifetime, watched), []
    for i in range(n):
        visits = np.append(0, np.cumsum(rng.uniform(20, 400, 30)))
        status = 2 if lifetime[i] < watched[i] else i % 2
        rows += [(i, day, frail[i], status, followed[i]) for day in visits[visits < followed[i]]]
    log = pd.DataFrame(rows, columns=["id", "day", "frail", "status", "futime"])
    options = {"terminated": "status:2", "reward": 1, "period": 10, "until": "futime"}
    data = sparsetd.read_table(log, episode="id", time="day", **options)
    assert data.layout.feature_names == ["frail"]
    model = sparsetd.fit(data, gamma=1)
    assert followed.mean() < 700
    assert 10 * model.policy_value.estimate == pytest.approx(1200, rel=0.05)
    assert 10 * model.value({"frail": True}) == pytest.approx(600, rel=0.05)


@pytest.mark.slow
def test_icu_episodes_cut_at_ten_steps_keep_their_value(icu_sepsis):
    problem = icu_sepsis(5000)
    log = pd.DataFrame(problem.phi[:, 1:]).assign(
        episode=problem.episode, reward=problem.rewards, terminated=problem.terminated
    )
    log = log[log.groupby("episode").cumcount() < 10]
    model = sparsetd.fit(sparsetd.read_table(log), gamma=1)
    assert log.reward.sum() / 5000 < 0.6
    assert model.policy_value.estimate == pytest.approx(problem.policy_value, abs=0.02)


def test_a_missing_measurement_gets_an_indicator():
    log = without_open_steps(ward_log())[["episode", "score", "reward", "terminated"]]
    log["score"] = log.score.where(np.arange(len(log)) % 4 > 0)
    data = sparsetd.read_table(log)
    model = sparsetd.fit(data, gamma=0.9, method="lstd")
    arrays = by_hand(log, lambda row: [1, np.nan_to_num(row.score), np.isnan(row.score)])
    expected = sparsetd.fit(**arrays, gamma=0.9, method="lstd")
    assert model.feature_names == ["constant", "score", "score missing"]
    assert model.value(observations=[[2], [None]]) == pytest.approx(
        expected.value([[1, 2, 0], [1, 0, 1]])
    )
    assert "missing_values" in codes(data)


def test_row_counters_are_left_out_but_a_state_that_counts_up_is_not(read):
    log = ward_log()
    text = log.assign(line=np.arange(len(log)) + 1).sample(frac=1, random_state=0).to_csv()
    assert read(text).layout.feature_names == ["score", "pulse", "fever", "ward"]
    walk = pd.DataFrame({"position": np.arange(50), "reward": 1})
    data = sparsetd.read_table(walk, episode="none", ending="terminated")
    assert data.layout.feature_names == ["position"]


@pytest.mark.parametrize(
    "rows", ["1,30,2,1 / 1,30,0,1", "1,30,0,1 / 1,30,2,1", "1,9,2,1 / 1,30,,1"]
)
def test_an_outcome_is_found_beside_a_visit_on_the_same_day_or_before_blanks(read, rows):
    text = f"episode,time,status,x / 1,0,0,1 / {rows}"
    data = read(text, terminated="status:2", reward=1, period=30)
    assert moves(data) == [(1, 1, 1), (1, None, 1)]


def test_a_periods_state_does_not_foresee_its_rewards(read):
    text = "episode,time,flare,reward / a,0,0,0 / a,10,1,100 / a,60,0,0"
    assert moves(read(text, period=30, ending="truncated")) == [(0, 1, 100), (1, 0, 0)]


@pytest.mark.parametrize("until", ["2024-03", "202403", "2024Q1", "March 2024"])
def test_until_takes_in_the_whole_month_that_it_names(read, until):
    text = "episode,time,x,reward / a,2024-02-01T00:00:00+01:00,1,1 / a,2024-03-20T00:00+01:00,2,5"
    options = {"period": "month", "ending": "truncated", "reward_timing": "arriving"}
    assert moves(read(text, until=until, **options)) == [(1, 2, 5)]


@pytest.mark.parametrize(
    "names",
    ["current_state,next_state", "state,nextState", "obs_0,obs_next_0", "s,s_prime", "s_t,s_t+1"],
)
def test_next_states_are_known_by_their_usual_names(read, names):
    assert moves(read(f"{names},reward / 1,2,5")) == [(1, 2, 5)]


def test_shuffled_transitions_are_not_terminated_by_their_place_in_the_file(read):
    text = "episode,step,state,next_state,reward / 1,2,2,3,1 / 1,0,0,1,0 / 1,1,1,2,0"
    with pytest.raises(sparsetd.InputError, match=r"Row 3 does not start.*time=COLUMN"):
        read(text, ending="terminated")
    assert moves(read(text, ending="terminated", time="step")) == [
        (0, 1, 0),
        (1, 2, 0),
        (2, None, 1),
    ]
