"""A model's report: one HTML page that loads nothing and runs no script.

Its slow parts are *sections*. Each has a template of its name, which shows the JSON of an analysis
or the `reason` why there is none. The service's page fetches them later.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from sparsetd.inference.calibration_slope import MIN_JUDGED_ROWS
from sparsetd.predict.effects import Effect, find_effects
from sparsetd.predict.value_function import ValueFunction
from sparsetd.report import wording
from sparsetd.report.model_charts import Row, Rows, path_chart, validation_chart
from sparsetd.report.summary import function_summary
from sparsetd.report.templating import environment
from sparsetd.report.units import Units

N_FEATURES = 40
"""No part of a report shows more than this many of the most important features."""
REPORT_WAIT_SECONDS = 60
"""How long a report waits for its sections by default."""
UNFINISHED = "This was not ready in time. Ask for the report again, with a longer wait."
FAILED = "This could not be worked out."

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
    sections = kept_sections(function)
    effects = sections["effects"]["effects"] if sections else []
    return {
        "model": model,
        "settings": model["settings"],
        "dataset": dataset,
        "units": units,
        "sections": sections,
        "effects": effects,
        "sentences": list(wording.value_sentences(model, units)),
        "discount": list(wording.discount_sentences(model["settings"]["gamma"], units)),
        "is_untested": bool(dataset and dataset["n_transitions"] < MIN_JUDGED_ROWS),
        "drivers": wording.leading_columns(model, map(asdict, effects)),
        "features": [feature for feature in features if feature["importance"]],
        "n_weights": function.reported_weights.size,
        "path_chart": path_chart(path, features, function),
        "validation_chart": validation_chart(path),
        "bound": bound,
        "actions": action_shares(function),
    }


def kept_sections(function: ValueFunction) -> dict[str, Row]:
    """The sections that need no data. A model of release 0.2.0 may have none."""
    if function.profile is None:
        return {}
    rule = function.profile.rule
    return {
        "effects": {"effects": effects_of(function)},
        "rule": rule.model_dump() if rule else {"reason": "The policy has no short description."},
    }


def effects_of(function: ValueFunction) -> list[Effect]:
    """A model's effects; none for one that keeps nothing of its data."""
    return find_effects(function, function.background) if function.background else []


def render_report(values: Row, sections: Mapping[str, Row]) -> str:
    """The report of a model, from its `model_values` and the sections that those lack."""
    template = _TEMPLATES.get_template("report.html")
    return template.render(values, sections={**values["sections"], **sections})


def render_saved_report(function: ValueFunction, units: Units, title: str | None) -> str:
    """The report of a saved model, which has neither data nor a record of its fit."""
    lacking = {"reason": "A file of release 0.2.0 does not hold this. Download the model again."}
    return _TEMPLATES.get_template("saved_report.html").render(
        name=title or "A saved model",
        summary=function_summary(function, units),
        settings=function.profile.options if function.profile else {},
        units=units,
        sections=kept_sections(function) or {"effects": lacking, "rule": lacking},
        actions=action_shares(function),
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
