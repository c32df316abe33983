"""A model's answer in plain words, for the terminal and the pages.

The arguments are the JSON of the API. An `estimate` has the fields of `ValueEstimate`.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from sparsetd.report.units import Units

METHOD_NAMES = {
    "lstd": "LSTD",
    "lasso_td": "Lasso-TD",
    "elastic_net_td": "Elastic-Net-TD",
    "fitted_q": "fitted Q",
    "q_learning": "Q-learning",
}
_POLICY_NAMES = {"action": "always {}", "model_id": "that of model {}", "column": "column {}"}

_N_LEADING_COLUMNS = 3
_MIN_MENTIONED_SHARE = 0.01
"""Less of a value than this may be extrapolated without a word."""


def format_number(value: float | None, digits: int = 4) -> str:
    """A number to `digits` significant digits, with an exponent only if it is tiny or huge."""
    if value is None:
        return "–"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value + 0:.{digits - 1}g}"  # Adding 0 turns −0.0 into 0.0.
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def format_estimate(estimate: Mapping[str, Any]) -> list[str]:
    """An estimate and the ends of any interval, to the second digit of the interval's width."""
    if not estimate["interval"]:
        return [format_number(estimate["estimate"])]
    low, high = estimate["interval"]
    values = [estimate["estimate"], low, high]
    width = high - low
    if not 1e-7 < width < 1e12:
        return [format_number(value) for value in values]
    decimals = max(1 - math.floor(math.log10(width)), 0)
    return [f"{round(value, decimals) + 0.0:,.{decimals}f}" for value in values]


def feature_title(feature: Mapping[str, Any]) -> str:
    """A selected feature's name, with its action in brackets if it has one."""
    if feature["action"] is None:
        return str(feature["name"])
    return f"{feature['name']} [{feature['action']}]"


def basis_name(settings: Mapping[str, Any]) -> str:
    """The kind of basis in a model's settings."""
    basis = settings.get("basis") or "default"
    return str(basis if isinstance(basis, str) else basis["kind"])


def policy_name(policy: Any) -> str:
    """The setting `policy` or `baseline` in a few words."""
    if isinstance(policy, Mapping):
        ((kind, name),) = policy.items()
        return _POLICY_NAMES.get(kind, "columns of probabilities").format(name)
    return "learned" if policy == "optimal" else "logged"


def leading_columns(model: Mapping[str, Any], effects: Iterable[Mapping[str, Any]]) -> list[str]:
    """The few columns that move the value most; none if the model predicts nothing."""
    if any(note["code"] == "no_better_than_constant" for note in model["diagnostics"]):
        return []
    return [each["column"] for each in islice(effects, _N_LEADING_COLUMNS) if each["importance"]]


def value_sentences(model: Mapping[str, Any], units: Units) -> Iterator[str]:
    """Sentences that give the policy's value and, if it has a baseline, the comparison."""
    value = model["policy_value"]
    policy = model["settings"].get("policy")
    delta = model["settings"]["delta"]
    subject = "An episode's first state" if value["over"] == "first_states" else "A visited state"
    unit = units.of_value(discounted=model["settings"]["gamma"] < 1)
    unit = f" {unit}" if unit else ""
    horizon = model["settings"].get("horizon")
    span = f" over {units.steps(horizon)}" if horizon else ""
    if policy in (None, "logged"):
        yield _estimate_sentence(f"{subject} is worth", value, delta, f"{unit} on average{span}")
        if (value["extrapolated"] or 0) >= _MIN_MENTIONED_SHARE:
            yield (
                f"About {value['extrapolated']:.0%} of that is extrapolated: it lies beyond the "
                "steps that were observed."
            )
        return
    kind = "learned" if policy == "optimal" else "given"
    opening = f"Under the {kind} policy, {subject.lower()} is worth"
    yield _estimate_sentence(opening, value, delta, f"{unit} on average{span}")
    yield _estimate_sentence("Under the baseline it is worth", value["baseline"], delta)
    if value["difference"]["estimate"] is not None:
        yield _estimate_sentence("The difference is", value["difference"], delta)


def discount_sentences(gamma: float, units: Units) -> Iterator[str]:
    """Any discount γ in the log's unit of time, with its half-life of log(½) / log(γ) steps."""
    if gamma == 0:
        yield f"Only the first {units.step} counts."
    elif gamma < 1:
        half_life = math.log(0.5) / math.log(gamma) * units.step_length
        yield (
            f"Each {units.step} counts {gamma:.10g} times the one before, so a reward counts half "
            f"after {units.duration(format_number(half_life, 2))}."
        )


def _estimate_sentence(
    opening: str, estimate: Mapping[str, Any], delta: float, suffix: str = ""
) -> str:
    if estimate["estimate"] is None:
        return f"{opening} an unknown amount. {estimate['reason']}"
    point, *interval = format_estimate(estimate)
    statement = f"{opening} {point}{suffix}"
    if not interval:
        return f"{statement}. There is no interval: {estimate['reason']}"
    low, high = interval
    return f"{statement} ({100 * (1 - delta):g}% interval {low} to {high})."
