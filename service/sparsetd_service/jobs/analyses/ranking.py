"""The task that ranks the options of several models by one backtest."""

from collections.abc import Sequence

from sparsetd import FitOptions
from sparsetd.analysis.ranking import Ranking, rank
from sparsetd_service.jobs.analyses.kinds import Json, Kind, Subject, as_json
from sparsetd_service.jobs.messages import Progress

_WITHOUT_EFFECT = ("n_batches", "delta", "baseline", "policy", "min_support")
"""These change no forecast of a refit for the logged policy, on batches that are given."""


def common_options(options: Sequence[Json]) -> list[Json | None]:
    """Each model's options, set to the question of the one that looks least far ahead.

    None for a model of another policy than the logged one, which no backtest can judge.
    """
    parsed = [FitOptions.parse(**each) for each in options]
    logged = [each for each in parsed if each.follows_log]
    if not logged:
        return [None] * len(parsed)
    nearest = min(logged, key=lambda each: each.equivalent_gamma)
    question = {"gamma": nearest.gamma, "horizon": nearest.horizon}
    return [_with_question(each, question) if each.follows_log else None for each in parsed]


def _with_question(options: FitOptions, question: Json) -> Json:
    common = options.model_dump(exclude=set(_WITHOUT_EFFECT)) | question
    if options.policy_columns:
        common["ignore"] = [*(options.ignore or ()), *options.policy_columns]
    if options.lambda_ == "theory":  # It has no value for a horizon, so a refit tunes λ.
        common["lambda"] = None
    return common


def run_ranking(subject: Subject, progress: Progress) -> Ranking:
    contenders = [FitOptions.parse(**each) for each in subject.parameters["contenders"]]
    return rank(subject.fitted_data(), contenders, progress)


def _no_ranking(reason: str) -> Json:
    return as_json(Ranking(reason=reason))


RANKING = Kind("ranking", run_ranking, unavailable=_no_ranking)
