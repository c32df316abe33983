"""What a model answers and how it was fitted, in the words of lists and comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sparsetd.errors import listing
from sparsetd.options.fit import FitOptions
from sparsetd.report.numbers import format_level, format_number
from sparsetd.report.units import Units
from sparsetd.report.wording import METHOD_NAMES, basis_name, policy_name

Settings = Mapping[str, Any]

_ASKED_SETTINGS = ("gamma", "horizon", "policy", "baseline", "delta", "n_batches")
_NAMED_SETTINGS = (*_ASKED_SETTINGS, "method", "basis", "features", "ignore")
"""Those that have words of their own. The others go by their names in the API."""
_ALL_COLUMNS = "all columns"
_MAX_COLUMNS_LISTED = 6


@dataclass(frozen=True)
class Fact:
    """One setting of a model."""

    title: str
    text: str
    phrase: str
    """The setting in words that need no title."""
    consequence: str | None = None
    """What it means for a comparison if models differ in it; None if it is only a means."""


def question(settings: Settings, units: Units) -> str:
    """What a model answers, as in "paid over 12 months" or "best action for paid"."""
    amount = units.reward or ("time until the end" if units.counts_steps else "total reward")
    policy = settings.get("policy")
    if policy == "optimal":
        return f"best action for {amount}"
    if isinstance(policy, Mapping):
        return f"{amount} under the policy “{policy_name(policy)}”"
    if horizon := settings.get("horizon"):
        return f"{amount} over {units.steps(horizon)}"
    return f"{amount} in the long run" if settings["gamma"] else f"{amount} in one {units.step}"


def batches_seen(settings: Settings, n_batches: int) -> str:
    """Which of a dataset's `n_batches` a model saw, as in "all 3" or "the first 2 of 3"."""
    n_seen = settings.get("n_batches") or n_batches
    if n_seen >= n_batches:
        return f"all {n_batches:,}" if n_batches > 1 else "the only one"
    return f"the first {n_seen:,} of {n_batches:,}" if n_seen > 1 else f"the first of {n_batches:,}"


def asked_facts(settings: Settings, units: Units, n_batches: int) -> list[Fact]:
    """What a model was asked, and of which data."""
    horizon = settings.get("horizon")
    span = units.steps(horizon) if horizon else "no limit"
    rate = _discount(settings["gamma"], units)
    policy = policy_name(settings.get("policy"))
    baseline = policy_name(settings.get("baseline"))
    batches = batches_seen(settings, n_batches)
    level = _level(settings)
    other_question = "so their values answer different questions"
    return [
        Fact("Policy", policy, f"policy: {policy}", f"value different policies, {other_question}"),
        Fact(
            "Horizon",
            span,
            f"over {span}" if horizon else "no horizon",
            f"have different horizons, {other_question}",
        ),
        Fact("Discount", rate, rate, f"have different discounts, {other_question}"),
        Fact(
            "Baseline",
            baseline,
            f"baseline: {baseline}",
            "have different baselines, so their gains are measured from different starts",
        ),
        Fact(
            "Batches seen",
            batches,
            f"batches: {batches}",
            "saw different batches, so their values describe different data",
        ),
        Fact(
            "Interval level",
            level,
            f"{level} interval",
            "have intervals at different levels, and a higher level alone makes one wider",
        ),
    ]


def method_facts(options: Settings) -> list[Fact]:
    """How a model was fitted, from the options as they were asked for."""
    method = METHOD_NAMES[options["method"]]
    basis = basis_name(options)
    columns = _columns(options)
    facts = [
        Fact("Columns", columns, columns),
        Fact("Method", method, method),
        Fact("Basis", basis, f"{basis} basis"),
    ]
    others = {name: value for name, value in options.items() if name not in _NAMED_SETTINGS}
    if isinstance(options.get("basis"), Mapping):
        others |= {name: value for name, value in options["basis"].items() if name != "kind"}
    for name, value in others.items():
        if value is not None:
            shown = format_level(value) if isinstance(value, bool) else value
            text = listing(shown if isinstance(shown, list) else [shown])
            facts.append(Fact(name, text, f"{name} {text}"))
    return facts


def particulars(settings: Settings, units: Units) -> list[str]:
    """Phrases that tell a model from others of the same question. Defaults go without saying."""
    phrases = []
    if 0 < settings["gamma"] < 1:
        phrases.append(_discount(settings["gamma"], units))
    if isinstance(settings.get("baseline"), Mapping):
        phrases.append(f"against “{policy_name(settings['baseline'])}”")
    if (columns := _columns(settings)) != _ALL_COLUMNS:
        phrases.append(columns)
    if settings["delta"] != FitOptions.model_fields["delta"].default:
        phrases.append(f"{_level(settings)} interval")
    return [*phrases, f"{METHOD_NAMES[settings['method']]}, {basis_name(settings)} basis"]


def headings(names: Sequence[str | None], facts: Sequence[Sequence[Fact]]) -> list[str]:
    """A distinct heading for each model: its name, and the first facts that set it apart."""
    parts = [[name] if name else [] for name in names]
    phrases = [{fact.title: fact.phrase for fact in each} for each in facts]
    for title in dict.fromkeys(title for each in phrases for title in each):
        before = [tuple(part) for part in parts]
        for i, part in enumerate(parts):
            rivals = [j for j, other in enumerate(before) if not part or other == before[i]]
            phrase = phrases[i].get(title)
            if any(phrases[j].get(title) != phrase for j in rivals):
                part.append(phrase or f"default {title}")
    texts = [", ".join(part) or "same settings" for part in parts]
    return [
        text if texts.count(text) == 1 else f"{text} (fit {number})"
        for number, text in enumerate(texts, 1)
    ]


def _discount(gamma: float, units: Units) -> str:
    """The discount as a rate, as in "discounted 10% per month"."""
    if gamma == 1:
        return "not discounted"
    return f"discounted {format_number(100 * (1 - gamma))}% per {units.step}"


def _level(settings: Settings) -> str:
    return f"{100 * (1 - settings['delta']):.12g}%"


def _columns(settings: Settings) -> str:
    """The columns that a fit was given, as in "without age, plan"."""
    phrases = [
        f"{word} {listing(settings[name], _MAX_COLUMNS_LISTED)}"
        for name, word in (("features", "only"), ("ignore", "without"))
        if settings.get(name)
    ]
    return "; ".join(phrases) or _ALL_COLUMNS
