"""The options of a fit that are text only on a command line."""

import contextlib
import json
from typing import Any


def parse_fit_options(options: dict[str, Any]) -> dict[str, Any]:
    """The options with those that are text only on a command line as `POST /fit` takes them."""
    parsed = dict(options)
    if options.get("lambda_"):
        text = options["lambda_"]
        parsed["lambda_"] = _parse_value(f"[{text}]" if "," in text else text)
    if options.get("basis"):
        parsed["basis"] = _parse_value(options["basis"])
    if options.get("hidden"):
        parsed["hidden"] = _parse_value(f"[{options['hidden']}]")
    if options.get("unpenalized"):
        parsed["unpenalized"] = _parse_names(options["unpenalized"])
    for name in "policy", "baseline":
        if name in options:
            parsed[name] = _parse_policy(options[name])
    return parsed


def _parse_names(texts: list[str]) -> list[Any]:
    """Names with commas between them, or in a JSON list, since a built feature's may hold one."""
    names: list[Any] = []
    for text in texts:
        value = _parse_value(text)
        names += value if isinstance(value, list) else text.split(",")
    return names


def _parse_policy(text: str) -> Any:
    """A policy from KIND:NAME, as in action:left, or else from JSON or a bare word."""
    kind, colon, name = text.partition(":")
    if colon and kind.isidentifier():
        return {kind: name}
    return _parse_value(text)


def _parse_value(text: str) -> Any:
    """A number if the text is one, else what it means as JSON, else the text itself."""
    for parse in float, json.loads:
        with contextlib.suppress(ValueError):
            return parse(text)
    return text
