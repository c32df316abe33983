"""The end of observation, and times that would fill a log with silence."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sparsetd
from tests.support import worlds
from tests.support.batches import read_batches

SUBSCRIPTIONS = pd.read_csv(Path(__file__).parents[3] / "examples" / "subscriptions.csv")
ROLES = {"episode": "customer", "time": "month", "reward": "paid", "terminated": "cancelled"}
MONTHLY = {"period": "month", "ending": "truncated"}


def purchases(n=300):
    """Each customer buys on January 1, and on a few other days of 2024."""
    rng = np.random.default_rng(0)
    customer = np.append(np.arange(n), rng.integers(n, size=3 * n))
    day = np.append(np.zeros(n, int), rng.integers(366, size=3 * n))
    day[-1] = 365
    dates = np.datetime64("2024-01-01") + day.astype("m8[D]")
    return pd.DataFrame({"episode": customer, "time": dates.astype(str), "reward": 30.0})


def fit(table, gamma=0.9, **options):
    return sparsetd.fit(sparsetd.read_table(table, **options), gamma=gamma, method="lstd")


def value(table, gamma=0.9, **options):
    return fit(table, gamma, **options).policy_value.estimate


def pooled_value(table, **options):
    """The value of a log with no features, to which every step that was read counts alike."""
    return fit(table, **options).weights[0]


@pytest.mark.parametrize("timing", ["leaving", "arriving"])
def test_silence_after_the_last_row_must_be_explained(timing):
    with pytest.raises(
        sparsetd.InputError, match=r"stop before.*row \d+.*until=end.*until=last_row"
    ):
        value(purchases(), reward_timing=timing, **MONTHLY)


def test_each_way_of_stating_the_end():
    log = purchases()
    per_month = 30 * 4 / 12
    for until in "end", "END", "2024-12", "2024-12-31", "seen":
        table = log.assign(seen="2024-12-31") if until == "seen" else log
        assert pooled_value(table, until=until, **MONTHLY) == pytest.approx(per_month / 0.1)
    months = pd.to_datetime(log.time).dt.month.groupby(log.episode).max()
    expected = log.reward.sum() / months.sum() / 0.1
    assert pooled_value(log, until="last_row", **MONTHLY) == pytest.approx(expected)


@pytest.mark.parametrize("until", [None, "end", "last_row", "2024-12", "month"])
def test_a_period_changes_nothing_in_a_log_that_has_a_row_for_each(until):
    plain = value(SUBSCRIPTIONS, **ROLES)
    table = SUBSCRIPTIONS.assign(seen=SUBSCRIPTIONS.month) if until == "month" else SUBSCRIPTIONS
    until = "seen" if until == "month" else until
    assert value(table, period="month", until=until, **ROLES) == pytest.approx(plain)


def test_endings_do_not_count_in_a_period_that_nobody_is_seen_to_survive():
    log = worlds.SUBSCRIBERS.log(2000, (3, 3)).drop(columns="premium").assign(reward=1)
    churn = log.terminated[log.time < 2].mean()
    log["time"] = 10 * log.time + 1
    found = pooled_value(log, period=10, until=23, reward="reward")
    assert found == pytest.approx(1 / (1 - 0.9 * (1 - churn)))


def test_long_periods_do_not_shorten_a_censored_lifetime():
    rng, n = np.random.default_rng(0), 20_000
    lifetime, watched = rng.exponential(5, n), rng.uniform(0.5, 3.5, n)
    table = {"episode": np.arange(n), "time": np.zeros(n), "terminated": lifetime < watched}
    table["seen"] = np.minimum(lifetime, watched)
    periods = 1 / (1 - np.exp(-1 / 5))
    assert value(table, 1, reward=1, period=1, until="seen") == pytest.approx(periods, rel=0.06)


def billed(n=3000):
    """Bills of 10 on the first of January to May 2024. A fifth of them are the last."""
    rng = np.random.default_rng(0)
    joined = rng.integers(2, size=n)
    lifetime = rng.geometric(0.2, n)
    customer, age = np.nonzero(np.arange(5) < np.minimum(lifetime, 5 - joined)[:, None])
    month = np.datetime64("2024-01") + (joined[customer] + age).astype("m8[M]")
    log = pd.DataFrame({"episode": customer, "time": month.astype("M8[s]"), "reward": 10.0})
    return log.assign(terminated=age == lifetime[customer] - 1)


def exported(log, date, notice=0):
    """The rows up to a date. `seen` is that date, or else `notice` days after the last bill."""
    log = log[log.time <= date]
    by_customer = log.groupby("episode")
    cancelled = by_customer.time.transform("max") + pd.Timedelta(days=notice)
    has_left = by_customer.terminated.transform("any")
    return log.assign(seen=cancelled.where(has_left, pd.Timestamp(date)))


@pytest.mark.parametrize("timing", ["leaving", "arriving"])
@pytest.mark.parametrize(("period", "notice"), [("month", 0), ("month", 25), (31, 0)])
def test_an_export_date_in_a_column_holds_for_those_who_left_too(period, notice, timing):
    log = exported(billed(), "2024-04-15", notice)
    options = {"period": period, "reward_timing": timing}
    expected = value(log, until="2024-04-15", ignore="seen", **options)
    assert value(log, until="seen", **options) == pytest.approx(expected)


@pytest.mark.parametrize("split", ["by time", "by customer"])
def test_endings_that_a_batch_held_back_count_once_its_survivors_go_on(split, tmp_path):
    whole = exported(billed(), "2024-05-15")
    parts = [exported(whole, "2024-03-15"), whole[whole.time > "2024-03-15"]]
    if split == "by customer":
        parts = [whole[whole.episode < 1000], whole[whole.episode >= 1000]]
    data = read_batches(tmp_path, parts, period="month", until="seen")
    model = sparsetd.fit(data, gamma=0.9, method="lstd")
    assert model.policy_value.estimate == pytest.approx(value(whole, period="month", until="seen"))


@pytest.mark.parametrize("ends", [np.linspace(0.3, 4, 999), [1.7, 3.2]], ids=["spread", "two"])
@pytest.mark.parametrize("accrues", [False, True], ids=["paid in advance", "accruing"])
def test_ends_of_observation_inside_periods_bias_neither_churn_nor_rewards(ends, accrues):
    rng, n = np.random.default_rng(0), 20_000
    lifetime, watched = rng.exponential(4, n), rng.choice(ends, n)
    seen = np.minimum(lifetime, watched)
    grid = np.arange(0, 4, 0.25 if accrues else 1)
    who, k = np.nonzero(grid < seen[:, None])
    log = {"episode": who, "time": grid[k], "reward": np.ones(len(who)), "seen": seen[who]}
    log["left"] = (lifetime < watched)[who].astype(int)
    per_period = np.exp(-grid[grid < 1] / 4).sum()
    found = value(log, period=1, until="seen", terminated="left:1")
    assert found == pytest.approx(per_period / (1 - 0.9 * np.exp(-1 / 4)), rel=0.02)


def test_one_episode_that_is_cut_off_does_not_stop_the_log_for_the_rest():
    table = {"episode": range(50), "time": [0] * 50, "seen": [11.2, *[11.9] * 49]}
    table["terminated"] = np.arange(50) > 0
    (batch,) = sparsetd.read_table(table, reward=1, period=1, until="seen").batches
    assert batch.terminated.sum() == 49


def typo(year):
    return SUBSCRIPTIONS.assign(month=[f"{year}-01", *SUBSCRIPTIONS.month[1:]])


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (typo(1924), ROLES | {"until": "2024-12"}, "Row 0: the time 1924-01-01 lies far"),
        (typo(2014), ROLES | {"until": "end"}, "Row 0: the time 2014-01-01 lies far"),
        (typo(1924)[:9], ROLES | {"until": "last_row"}, "Row 0: the time 1924-01-01 lies far"),
        (purchases(), {"until": "2042-12-31"}, "no episode has a row.*after 2024-12-31"),
        (purchases(), {"until": "2025-12-31"}, "no episode has a row.*until=end"),
        (purchases(2), {"until": "2204-12-31"}, "no episode has a row"),
        (purchases().assign(seen="9999-12-31"), {"until": "seen"}, "Rows .*until is 9999-12-31"),
        (
            purchases().assign(seen=lambda t: np.where(t.episode % 2, "2099-01-01", "2024-12-31")),
            {"until": "seen", "ending": "terminated"},
            "Rows .*until is 2099-01-01",
        ),
        (
            purchases().assign(seen=lambda t: np.where(t.episode % 2, "", "2024-12-31")),
            {"until": "seen"},
            "until is blank",
        ),
        (purchases(), {"until": "NA"}, "neither a column"),
    ],
)
def test_a_slip_in_a_time_is_refused(table, options, words):
    with pytest.raises(sparsetd.InputError, match=words):
        sparsetd.read_table(table, **MONTHLY | options)


def with_times(log, rows, time):
    return log.assign(time=log.time.mask(np.isin(np.arange(len(log)), rows), time))


def with_ends(log, *ends):
    return log.assign(seen=np.array(ends)[log.episode % len(ends)])


LOG = purchases()
EARLY, DECEMBER = LOG[LOG.time < "2024-12"], LOG[LOG.time >= "2024-12"].reset_index(drop=True)


def in_year(year):
    return DECEMBER.assign(time=DECEMBER.time.str.replace("2024", str(year)))


@pytest.mark.parametrize(
    ("table", "until", "words"),
    [
        (with_times(LOG, [405], "2029-11-03"), "end", "Row 405: the time 2029-11-03"),
        (with_times(LOG, [405], "2025-11-03"), "end", "Row 405: the time 2025-11-03"),
        (with_times(LOG, range(400, 440), "1970-01-01"), "end", "Rows 400, 401.*1970-01-01"),
        (with_times(LOG, range(400, 900), "1970-01-01"), "last_row", "Rows 400, 401.*1970-01-01"),
        (with_times(with_times(LOG, [7], "2019-01-01"), [9], "2030-01-01"), "end", "Row 9"),
        (pd.concat([LOG, in_year(2025)[:8]]), "end", "Rows 1200, 1201"),
        (with_ends(LOG, "2099-12-31", "2100-01-01"), "seen", "Rows .*until is 2099-12-31"),
        (with_ends(LOG, "2029-12-31"), "seen", "Rows .*until is 2029-12-31"),
        (with_ends(LOG, "1900-01-01", "2029-12-31"), "seen", "Rows .*until is 2029-12-31"),
    ],
)
def test_a_stray_silence_is_refused(table, until, words):
    with pytest.raises(sparsetd.InputError, match=f"{words}.*If truly nothing happened"):
        sparsetd.read_table(table, until=until, **MONTHLY)


@pytest.mark.parametrize(
    ("batch", "untils", "words"),
    [
        (with_times(DECEMBER[:2], [1], "2042-12-05"), ["end", "end"], "Row 1: the time 2042"),
        (in_year(2042), ["end", "end"], "Rows 0, 1.*the time 2042"),
        (in_year(2025), ["end", "end"], "Rows 0, 1.*the time 2025"),
        (in_year(2014).assign(episode=999), ["end", "end"], "Rows 0, 1.*the time 2014"),
        (DECEMBER.drop_duplicates("episode"), ["2024-11", "2025-12"], r"2025-12-31.*row \d+"),
    ],
)
def test_a_batch_is_judged_with_those_before_it(batch, untils, words, tmp_path):
    data = read_batches(tmp_path, [EARLY], until=untils[0], **MONTHLY)
    with pytest.raises(sparsetd.InputError, match=words):
        read_batches(tmp_path, [batch], data, until=untils[1])


def test_nines_for_a_survivor_are_refused():
    days = np.random.default_rng(0).exponential(300, 200).round()
    table = {"episode": range(200), "time": [0] * 200, "terminated": days < 900}
    with pytest.raises(sparsetd.InputError, match="until is 9999"):
        value(table | {"seen": np.where(days < 900, days, 9999)}, reward=1, period=30, until="seen")


def test_rows_that_pay_nothing_vouch_for_a_silence():
    months = [f"2025-{month:02}-01" for month in range(1, 13)]
    log = pd.concat([LOG, pd.DataFrame({"episode": 0, "time": months, "reward": 0.0})])
    assert pooled_value(log, until="2025-12", **MONTHLY) == pytest.approx(30 * 4 / 24 / 0.1)


def on_days(days, n_episodes=100):
    dates = np.datetime64("2022-01-01") + np.array(days, int).astype("m8[D]")
    episode = np.random.default_rng(0).integers(n_episodes, size=len(dates))
    return pd.DataFrame({"episode": episode, "time": dates.astype(str), "reward": 1.0})


SUMMER = np.repeat(np.arange(150, 240), 6)
ORDINARY = {
    "a cohort fades": ([on_days(np.random.default_rng(0).exponential(20, 9000))], "2024-12"),
    "a second season opens": ([on_days(SUMMER), on_days(365 + SUMMER[:6])], "end"),
    "a third opens slowly": ([on_days([*SUMMER, *365 + SUMMER]), on_days([880])], "end"),
    "the year outlasts the season": ([on_days([*SUMMER, *365 + SUMMER])], "2023-12"),
    "a holiday": ([on_days(SUMMER), on_days([260])], "end"),
    "waves five years apart": ([on_days([*SUMMER, *1826 + SUMMER[::3]])], "end"),
    "a toy": ([on_days([0, 1, 2, 3, 4, 5, 300], 2)], "2024-12"),
}


@pytest.mark.parametrize("case", ORDINARY)
def test_an_ordinary_silence_is_filled_in(case, tmp_path):
    tables, until = ORDINARY[case]
    data = read_batches(tmp_path, tables, until=until, period="day", ending="truncated")
    assert data.layout.reading.n_filled


def test_a_long_life_without_a_gap_is_no_slip():
    lengths = np.append(48, np.random.default_rng(0).geometric(0.5, 3000).clip(max=6))
    episode, time = np.nonzero(np.arange(48) < lengths[:, None])
    found = value({"episode": episode, "time": time}, 1, reward=1, period=1, ending="terminated")
    assert found == pytest.approx(lengths.mean())


def test_follow_up_may_outlast_the_visits():
    seen = np.append([150, 200, 290], np.full(197, 365))
    episode, week = np.nonzero(np.ones((200, 9)))
    log = {"episode": episode, "time": 7 * week, "seen": seen[episode], "died": episode < 3}
    sparsetd.read_table(log, reward=1, period=7, until="seen", terminated="died:true")


def test_two_waves_of_visits_and_a_long_survivor_are_no_slips():
    waves = {"episode": np.arange(100) // 2, "time": np.arange(100) % 2 * 700 + np.arange(100) % 7}
    sparsetd.read_table(waves, reward=1, period=30, ending="terminated")
    seen = np.random.default_rng(0).lognormal(5, 1, 500)
    survival = {"episode": np.arange(500), "time": np.zeros(500), "seen": seen}
    sparsetd.read_table(survival, reward=1, period=30, until="seen", ending="terminated")
