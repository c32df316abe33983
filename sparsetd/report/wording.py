"""A model's answer in plain words, for the terminal and the pages.

The arguments are the JSON of the API. An `estimate` has the fields of `ValueEstimate`.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from sparsetd.report.numbers import format_estimate, format_number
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
_MIN_YEARLY_WEIGHT = 0.01
"""Where a year leaves less of a reward, the yearly rate would be thousands of per cent."""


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
    """Sentences that give the policy's value and, if it has a baseline, the gain as the last."""
    value = model["policy_value"]
    settings = model["settings"]
    policy = settings.get("policy")
    delta = settings["delta"]
    is_new = value["over"] == "first_states"
    subject = f"new {units.episode}" if is_new else "state in the data"
    verb = "lasts" if units.counts_steps and is_new else "is worth"
    unit = f" {units.of_value(discounted=settings['gamma'] < 1)}".rstrip()
    span = ""
    if horizon := settings.get("horizon"):
        span = f" of the first {horizon:,}" if verb == "lasts" else f" over {units.steps(horizon)}"
    suffix = f"{unit}{span} on average"
    if policy in (None, "logged"):
        yield _estimate_sentence(f"A {subject} {verb}", value, delta, suffix)
        if (value["extrapolated"] or 0) >= _MIN_MENTIONED_SHARE:
            yield (
                f"About {value['extrapolated']:.0%} of that is extrapolated: it lies beyond the "
                "steps that were observed."
            )
        return
    kind = "learned" if policy == "optimal" else "given"
    yield _estimate_sentence(f"Under the {kind} policy, a {subject} {verb}", value, delta, suffix)
    is_logged = settings.get("baseline") in (None, "logged")
    baseline = "With the logged decisions" if is_logged else "Under the baseline"
    yield _estimate_sentence(f"{baseline}, that is", value["baseline"], delta)
    per_episode = f" per {units.episode}" if is_new else ""
    yield _gain_sentence(value, delta, unit + per_episode)


def discount_sentences(gamma: float, units: Units) -> Iterator[str]:
    """Any discount γ in the log's unit of time, and per year where that unit is known.

    The half-life is log(½) / log(γ) steps. With n steps a year, the yearly rate is γ⁻ⁿ − 1.
    """
    if gamma == 0:
        yield f"Only the first {units.step} counts."
    if not 0 < gamma < 1:
        return
    half_life = math.log(0.5) / math.log(gamma) * units.step_length
    yield (
        f"Each {units.step} counts {_format_gamma(gamma)} times the one before, so a reward counts "
        f"half after {units.duration(format_number(half_life, 2))}."
    )
    if units.steps_per_year is None:
        return
    weight = gamma**units.steps_per_year
    if weight < _MIN_YEARLY_WEIGHT:
        yield "A reward a year away counts for almost nothing."
    else:
        yield f"That is a discount rate of {format_number(100 * (1 / weight - 1), 3)}% a year."


def _format_gamma(gamma: float) -> str:
    """γ with the decimals that give 1 − γ three digits, as in 0.9 and 0.99209."""
    return format_number(gamma, 2 - math.floor(math.log10(1 - gamma)))


def _gain_sentence(value: Mapping[str, Any], delta: float, suffix: str) -> str:
    """A gain is shown only by an interval that lies wholly above 0."""
    gain = value["difference"]
    said = (value["reason"], value["baseline"]["reason"])
    reason = "" if gain["reason"] in (None, *said) else f" {gain['reason']}"
    if gain["estimate"] is None:
        return f"No gain is shown, since the difference cannot be measured.{reason}"
    if not gain["interval"]:
        difference = format_number(gain["estimate"])
        return f"No gain is shown: the difference of {difference}{suffix} has no interval.{reason}"
    low, high = gain["interval"]
    if low > 0:
        opening = "The policy gains"
    elif high < 0:
        opening = "The policy does worse: the difference is"
    else:
        opening = "No gain is shown, since the interval includes 0: the difference is"
    return _estimate_sentence(opening, gain, delta, suffix)


def _estimate_sentence(
    opening: str, estimate: Mapping[str, Any], delta: float, suffix: str = ""
) -> str:
    if estimate["estimate"] is None:
        unknown = "an unknown time" if opening.endswith("lasts") else "an unknown amount"
        return f"{opening} {unknown}. {estimate['reason']}"
    point, *interval = format_estimate(estimate)
    statement = f"{opening} {point}{suffix}"
    if not interval:
        return f"{statement}. There is no interval: {estimate['reason']}"
    low, high = interval
    return f"{statement} ({100 * (1 - delta):g}% interval {low} to {high})."
