"""A model in a few lines, for a terminal or a notebook. The arguments are the JSON of the API."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sparsetd.errors import listing
from sparsetd.report import wording
from sparsetd.report.display import Fact, Json, Summary
from sparsetd.report.units import Units

if TYPE_CHECKING:
    from sparsetd.predict.value_function import ValueFunction

N_PRINTED_FEATURES = 5
"""The features that a printed model shows. The command line, which prints once, shows more."""
_N_COMMAND_FEATURES = 12
_N_LISTED_NAMES = 8


def model_summary(
    model: Json, features: Sequence[Json], units: Units, effects: Iterable[Json] = ()
) -> Summary:
    """The summary of a fit, finished or not, that shows these of its `features`."""
    if model["status"] != "succeeded":
        sentence = model["error"] or f"The fit is {model['status']}."
        return Summary([sentence], facts=[("Model", model["id"])])
    return Summary(
        sentences=[
            *wording.value_sentences(model, units),
            *wording.discount_sentences(model["settings"]["gamma"], units),
            *_driver_sentences(wording.leading_columns(model, effects)),
        ],
        facts=[_model_fact(model)],
        features=features,
        n_more_features=model["n_selected"] - len(features),
        notes=_notes(model["diagnostics"]),
    )


def command_summary(result: Json) -> Summary:
    """What `sparsetd fit` prints, from what it would print with --json."""
    dataset = result["dataset"]
    model = result["model"]
    features = result["features"][:_N_COMMAND_FEATURES]
    summary = model_summary(model, features, Units(**result["units"]), result["effects"])
    return replace(
        summary,
        notes=_notes([*dataset["diagnostics"], *model["diagnostics"]]),
        facts=[*_dataset_facts(dataset), *summary.facts],
    )


def function_summary(function: ValueFunction, units: Units) -> Summary:
    """The summary of a saved model, which has no record of its fit."""
    subject = "actions" if function.labels else "states"
    sentence = f"A saved model of the values of {subject}."
    if measure := units.measure():
        sentence += f" They are {measure}."
    basis = function.basis
    names = [column.name for column in basis.inputs.used] if basis else function.names
    facts = [("Columns" if basis else "Features", listing(names, _N_LISTED_NAMES) or "none")]
    if function.labels:
        facts.append(("Actions", listing(function.labels, _N_LISTED_NAMES)))
    weights = function.reported_weights
    in_use = f"{(weights != 0).sum():,} of {weights.size:,} weights in use"
    return Summary([sentence], facts=[*facts, ("Model", in_use if weights.size else "a network")])


def _driver_sentences(columns: Sequence[str]) -> Iterator[str]:
    if columns:
        yield f"What matters most: {listing(columns)}."


def _notes(diagnostics: Sequence[Json]) -> list[str]:
    # The first sentence of the summary has already said why there is no value.
    messages = [note["message"] for note in diagnostics if note["code"] != "no_policy_value"]
    return list(dict.fromkeys(messages))  # A model may repeat what its dataset says.


def _dataset_facts(dataset: Json) -> Iterator[Fact]:
    counts = (
        f"{dataset['n_transitions']:,} transitions in {dataset['n_episodes']:,} episodes, "
        f"{dataset['n_terminated']:,} of them terminated"
    )
    yield "Dataset", _after_id(dataset, counts)
    row_counts = dataset["rows"]
    if row_counts:
        breakdown = [
            f"{count:,} {use.replace('_', ' ')}"
            for use, count in row_counts.items()
            if count and use != "total"
        ]
        yield "Rows", f"{row_counts['total']:,}: {', '.join(breakdown)}"
    if dataset["n_filled_periods"]:
        yield "Periods", f"{dataset['n_filled_periods']:,} silent ones filled in"
    columns_by_role = defaultdict(list)
    for column, role in (dataset["roles"] or {}).items():
        columns_by_role[role.replace("_", " ")].append(column)
    heading = "Columns"
    for role, columns in columns_by_role.items():
        yield heading, f"{role}: {listing(columns, _N_LISTED_NAMES)}"
        heading = ""


def _model_fact(model: Json) -> Fact:
    settings = model["settings"]
    parts = [
        wording.METHOD_NAMES[settings["method"]],
        f"{wording.basis_name(settings)} basis",
        f"gamma {settings['gamma']:g}",
        *(f"{name} {settings[name]:g}" for name in ("horizon", "trace") if settings.get(name)),
        f"lambda {settings['lambda']:.4g}",
    ]
    return "Model", _after_id(model, ", ".join(parts))


def _after_id(record: Json, text: str) -> str:
    """`text` after the record's id, which only a server gives."""
    return f"{record['id']}: {text}" if record["id"] else text
