"""The default fit on simulated and real logs that it was not tuned on."""

import functools
from functools import partial

import numpy as np

import sparsetd
from benchmarks.measure import header, over_seeds, row
from benchmarks.peers.outside import run_peer
from benchmarks.values import real
from benchmarks.values.scoring import rmse, step_values
from benchmarks.values.untuned import SCENARIOS

DRAWS = range(20)
JUDGED_DRAWS = 3
N_FOLDS = 5
_ROLES = ["episode", "time", "reward", "terminated"]


@functools.cache
def _held_out(name):
    """Complete episodes, and those of their rows whose `ret` is what the fit is asked for."""
    scenario = SCENARIOS[name]
    has_horizon = "horizon" in scenario.fit
    log = scenario.complete(0, 8000 if has_horizon else 2000)
    return log.drop(columns="ret"), log[log["time"] == 0] if has_horizon else log


def _relative_error(name, model):
    log, judged = _held_out(name)
    values = step_values(model, log, judged["episode"], judged["time"])
    return rmse(values, judged["ret"].to_numpy()) / judged["ret"].std()


def draw(name, seed):
    """The estimate, its interval, and for some draws the errors of the default and of `linear`."""
    scenario = SCENARIOS[name]
    data = sparsetd.read_table(scenario.log(seed))
    model = sparsetd.fit(data, **scenario.fit)
    errors = [np.nan, np.nan]
    if seed < JUDGED_DRAWS:
        linear = sparsetd.fit(data, **scenario.fit, basis="linear", trace=0)
        errors = [_relative_error(name, each) for each in (model, linear)]
    found = model.policy_value
    return [found.estimate, *(found.interval or (np.nan, np.nan)), *errors]


def simulated():
    errors = ("RMSE over a constant's", "The same for `linear`")
    header("Simulated log", "Truth", "Mean estimate", "Covered", "Withheld", *errors)
    for name, scenario in SCENARIOS.items():
        estimates, low, high, ours, linear = np.array(over_seeds(partial(draw, name), DRAWS)).T
        n_covered = np.count_nonzero((low <= scenario.truth) & (scenario.truth <= high))
        row(
            f"`{name}`",
            f"{scenario.truth:.4g}",
            f"{estimates.mean():.4g}",
            f"{n_covered} of {len(DRAWS)}",
            np.isnan(low).sum(),
            f"{np.nanmean(ours):.3f}",
            f"{np.nanmean(linear):.3f}",
        )


def _cross_validated(log, predict):
    """What `predict(training log, held-out log)` says of each episode's first step, in order."""
    episodes = np.unique(log["episode"])
    folds = np.random.default_rng(0).permutation(len(episodes)) % N_FOLDS
    values = np.empty(len(episodes))
    for fold in range(N_FOLDS):
        is_held_out = log["episode"].isin(episodes[folds == fold])
        values[folds == fold] = predict(log[~is_held_out], log[is_held_out])
    return values


def _first_values(training, held_out, **options):
    model = sparsetd.fit(sparsetd.read_table(training), **options)
    first = held_out[held_out["time"] == 0]
    return step_values(model, held_out, first["episode"], first["time"])


def _cox_values(training, held_out, logged):
    """Minus the risk under a Cox model on the first measurements, with the logs of `logged`."""

    def covariates(log):
        columns = log[log["time"] == 0].drop(columns=_ROLES)
        columns[logged] = np.log1p(columns[logged])
        for name in columns.select_dtypes(exclude="number"):
            for label in sorted(training[name].unique())[1:]:
                columns[f"{name}={label}"] = 1.0 * (columns[name] == label)
        return columns.select_dtypes("number").astype(float)

    fitted = covariates(training)
    means = fitted.mean()[fitted.std() > 0]
    by_episode = training.groupby("episode")
    result = run_peer(
        "cox",
        covariates=fitted[means.index].fillna(means).to_numpy(),
        patient=np.arange(len(fitted)),
        start=np.zeros(len(fitted)),
        stop=by_episode["reward"].sum().to_numpy(),
        event=by_episode["terminated"].any().to_numpy(),
    )
    centred = (covariates(held_out)[means.index] - means).fillna(0)
    return -centred.to_numpy() @ result["coefficients"]


def _concordance(log, values):
    by_episode = log.groupby("episode")
    lived = by_episode["reward"].sum().to_numpy()
    died = by_episode["terminated"].any().to_numpy()
    comparable = lived[died, None] < lived
    return 0.5 + 0.5 * np.sign(values - values[died, None])[comparable].mean()


def _life_table(log, horizon):
    by_step = log.groupby("time")
    survival = np.append(1, np.cumprod(1 - by_step["terminated"].mean().to_numpy(float)))
    return survival[:horizon] @ by_step["reward"].mean().to_numpy()[:horizon]


def clinical():
    scores = ("C-index", "`linear`", "Cox, given logs")
    header("Real log", "Horizon", "Life table", "`policy_value`", "Least value", *scores)
    for log_of, horizon, logged in (
        (real.liver_visits, 16, ["bili", "chol", "alk_phos", "ast", "protime"]),
        (real.breast_cancer, 10, ["nodes", "pgr", "er"]),
    ):
        log = log_of()
        model = sparsetd.fit(sparsetd.read_table(log), horizon=horizon)
        predictors = (
            partial(_first_values, horizon=horizon),
            partial(_first_values, horizon=horizon, basis="linear", trace=0),
            partial(_cox_values, logged=logged),
        )
        row(
            f"`{log_of.__name__}`",
            horizon,
            f"{_life_table(log, horizon):.2f}",
            "{:.2f} [{:.2f}, {:.2f}]".format(
                model.policy_value.estimate, *model.policy_value.interval
            ),
            f"{model.predict(rows='all')['value'].to_numpy().min():.2f}",
            *(f"{_concordance(log, _cross_validated(log, each)):.3f}" for each in predictors),
        )


def spending():
    header("Real log", "Fit", "RMSE over a constant's", "Total")

    def report(name, fit, values, spent):
        error = rmse(values, spent) / spent.std()
        row(f"`{name}`", fit, f"{error:.3f}", f"{values.sum() / spent.sum():.2f}")

    # The second half of a year from the first, given only each household's weekly spend.
    log = real.grocery_households()
    earlier = log.loc[log["week"] <= 26, _ROLES]
    later = (log["reward"] * (log["week"] > 26)).groupby(log["episode"]).sum()
    spent = later[np.unique(earlier["episode"])].to_numpy()
    values = sparsetd.fit(sparsetd.read_table(earlier), horizon=26).predict()["value"].to_numpy()
    report("grocery_households", "default", values, spent)
    so_far = 26 * earlier.groupby("episode")["reward"].mean().to_numpy()
    report("grocery_households", "the mean so far goes on", so_far, spent)

    # Held-out people's first three years.
    log = real.medical_spending()
    years = log[log["time"] < 3].groupby("episode")["reward"]
    has_all = (years.size() == 3).to_numpy()
    for fit, options in ("default", {}), ("`linear`", {"basis": "linear", "trace": 0}):
        values = _cross_validated(log, partial(_first_values, horizon=3, **options))
        report("medical_spending", fit, values[has_all], years.sum().to_numpy()[has_all])


def run():
    for table in simulated, clinical, spending:
        table()
        print()
