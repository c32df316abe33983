"""The charts of a model, from the answers of the API. Each is None if there is nothing to draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.predict.value_function import ValueFunction
from sparsetd.report.charts import Chart, Series
from sparsetd.report.numbers import format_number
from sparsetd.report.wording import feature_title

Row = Mapping[str, Any]
Rows = Sequence[Row]

_N_DRAWN_FEATURES = 30
_N_NAMED_FEATURES = 6
_MAX_SCORE_RATIO = 3
"""Candidates that overfit by more would flatten the part of the curve that matters."""
_PENALTY_NAMES = {1: "Lasso-TD", 0: "Ridge"}


def path_chart(path: Rows, features: Rows, function: ValueFunction) -> Chart | None:
    """The regularisation path of the most important features, at the chosen α."""
    chosen = _chosen_point(path)
    points = _curve_through(chosen, path)
    if points:
        alpha = points[0]["alpha"]
        unrelaxed = [point for point in _penalised(path) if not point["relax"]]
        points = [point for point in unrelaxed if point["alpha"] == alpha] or points
    if function.actions and function.actions.provenance.greedy:
        # The chosen point has the weights of the learned policy, and the others of the logged one.
        points = [point for point in points if not point["chosen"]]
    features = [feature for feature in features if feature["importance"]][:_N_DRAWN_FEATURES]
    if len(points) < 2 or not features:
        return None
    weights = _standardised_weights(points, features, function)
    lambdas = [point["lambda"] for point in points]
    series = []
    for rank, feature in enumerate(features):
        curve = list(zip(lambdas, weights[:, rank].tolist(), strict=True))
        if rank < _N_NAMED_FEATURES:
            series.append(Series(feature_title(feature), curve, css_class=f"c{rank}"))
        else:
            series.append(Series("", curve, css_class="faint"))
    return Chart.along_path(
        "The weights along the path",
        series,
        y_title="Weight × standard deviation",
        chosen_lambda=chosen["lambda"],
    )


def validation_chart(path: Rows) -> Chart | None:
    """The score against λ: a curve for each α at the chosen `relax`, and LSTD as a level line."""
    chosen = _chosen_point(path)
    chosen_curve = _curve_through(chosen, path)
    if len(chosen_curve) < 2 or chosen["score"] is None:
        return None
    strongest = chosen_curve[0]
    max_score = _MAX_SCORE_RATIO * max(strongest["score"], chosen["score"])
    points = [
        point
        for point in _penalised(path)
        if point["relax"] == strongest["relax"] and point["score"] <= max_score
    ]
    series = []
    for rank, alpha in enumerate(sorted({point["alpha"] for point in points}, reverse=True)):
        name = _PENALTY_NAMES.get(alpha, f"Elastic net, α = {format_number(alpha, 2)}")
        curve = [(point["lambda"], point["score"]) for point in points if point["alpha"] == alpha]
        series.append(Series(name, curve, css_class=f"c{rank}"))
    lambdas = [point["lambda"] for point in points]
    for point in path:
        if not point["lambda"] and point["score"] <= max_score:
            level_line = [(min(lambdas), point["score"]), (max(lambdas), point["score"])]
            series.append(Series("No penalty", level_line, css_class="guide"))
    if chosen["lambda"]:
        dot = (chosen["lambda"], chosen["score"])
        series.append(Series("", [dot], css_class="chosen", dots=True))
    return Chart.along_path(
        "The score of each penalty",
        series,
        y_title="Score, lower is better",
        chosen_lambda=chosen["lambda"],
    )


def calibration_chart(bins: Rows) -> Chart | None:
    """A calibration plot: each bin's mean observed return against its mean prediction."""
    if not bins:
        return None
    points = [(bin_["predicted"], bin_["observed"]) for bin_ in bins]
    low = min(map(min, points))
    high = max(map(max, points))
    diagonal = Series("Perfect agreement", [(low, low), (high, high)], css_class="guide")
    observed = Series(
        "A tenth of the states, ± 2 standard errors",
        points,
        css_class="c0",
        dots=True,
        half_widths=[2 * (bin_["standard_error"] or 0) for bin_ in bins],
    )
    return Chart.linear(
        "Predicted value against return",
        [diagonal, observed],
        x_title="Predicted value",
        y_title="Return that followed",
    )


def _standardised_weights(points: Rows, features: Rows, function: ValueFunction) -> Floats:
    """Weight × standard deviation, with a row for each point and a column for each feature."""
    # A point indexes the weights of all actions as one vector, with a block for each action.
    blocks = [
        0 if feature["action"] is None else function.labels.index(feature["action"])
        for feature in features
    ]
    indices = np.array(blocks) * len(function.weights) + [feature["index"] for feature in features]
    weights = np.array(
        [(point["indices"] == indices[:, None]) @ point["weights"] for point in points]
    )
    deviations = [feature["importance"] / abs(feature["weight"]) for feature in features]
    weights *= deviations
    return weights


def _chosen_point(path: Rows) -> Row:
    """The point that the fit took. A network has no path, and counts as unpenalised."""
    return next((point for point in path if point["chosen"]), {"lambda": 0, "score": None})


def _penalised(path: Rows) -> Rows:
    return [point for point in path if point["lambda"]]


def _curve_through(chosen: Row, path: Rows) -> Rows:
    """The penalised points with the chosen α and `relax`. LSTD counts as on the first curve."""
    penalised = _penalised(path)
    if not penalised:
        return []
    reference = chosen if chosen["lambda"] else penalised[0]
    return [
        point
        for point in penalised
        if point["alpha"] == reference["alpha"] and point["relax"] == reference["relax"]
    ]
