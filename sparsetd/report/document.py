"""A model's report: one HTML page that loads nothing and runs no script."""

from dataclasses import asdict
from typing import Any

from sparsetd.predict.effects import find_effects
from sparsetd.predict.value_function import ValueFunction
from sparsetd.report.model_charts import Row, Rows, calibration_chart, path_chart, validation_chart
from sparsetd.report.templating import environment
from sparsetd.report.units import Units
from sparsetd.report.wording import discount_sentences, leading_columns, value_sentences

N_FEATURES = 40
"""No part of a report shows more than this many of the most important features."""

_TEMPLATES = environment()


def model_values(
    *,
    model: Row,
    dataset: Row | None,
    function: ValueFunction,
    features: Rows,
    path: Rows,
    bound: Row,
    units: Units,
) -> dict[str, Any]:
    """What report.html shows of a model, from the JSON of the API. A deleted dataset is None."""
    background = function.background  # A model of release 0.2.0 may have none.
    effects = find_effects(function, background) if background else []
    sentences = [
        *value_sentences(model, units),
        *discount_sentences(model["settings"]["gamma"], units),
    ]
    return {
        "model": model,
        "dataset": dataset,
        "sentences": sentences,
        "units": units,
        "drivers": leading_columns(model, map(asdict, effects)),
        "features": [feature for feature in features if feature["importance"]],
        "n_weights": function.reported_weights.size,
        "path_chart": path_chart(path, features, function),
        "validation_chart": validation_chart(path),
        "bound": bound,
        "actions": action_shares(function),
    }


def render_report(values: Row, calibration: Row) -> str:
    """The report of a model, from its `model_values` and its calibration."""
    return _TEMPLATES.get_template("report.html").render(
        values,
        is_report=True,
        calibration=calibration,
        calibration_chart=calibration_chart(calibration["bins"]),
    )


def action_shares(function: ValueFunction) -> dict[str, Any]:
    """Each action's share under the logged policy and the model's. State values have none."""
    if not (function.actions and function.labels):
        return {"actions": [], "agreement": None}
    provenance = function.actions.provenance
    rows = zip(function.labels, provenance.logged, provenance.chosen, strict=True)
    shares = [
        {"action": action, "logged": logged_share, "policy": policy_share}
        for action, logged_share, policy_share in rows
    ]
    return {"actions": shares, "agreement": provenance.agreement}
