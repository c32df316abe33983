"""The commands that explain and test a model: effects, explain, rule, segments and backtest."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sparsetd.errors import InputError
from sparsetd_service.cli.connecting import ModelArgument, connect, is_saved
from sparsetd_service.cli.failures import reported_failures
from sparsetd_service.cli.options import AsJson, Url, Verify, given, with_table_options

if TYPE_CHECKING:
    from sparsetd.api.saved_model import SavedModel

Json = dict[str, Any]
Table = Annotated[Path | None, typer.Argument(help="For a saved model, its data.", exists=True)]
Retry = Annotated[bool, typer.Option("--retry", help="Run it again after a failure.")]


def effects(
    model: ModelArgument, as_json: AsJson = False, url: Url = None, verify: Verify = "true"
) -> None:
    """Say how the value changes with each column."""

    def ask(saved: SavedModel) -> Json:
        return {"effects": list(map(asdict, saved.effects))}

    _answer("effects", {}, ask, model, as_json, url, verify)


def explain(
    model: ModelArgument,
    state: Annotated[str, typer.Argument(help="NAME:VALUE,NAME:VALUE, or JSON.")],
    as_json: AsJson = False,
    url: Url = None,
    verify: Verify = "true",
) -> None:
    """Give one state's value, and what each column contributes to it."""

    def ask(saved: SavedModel) -> Json:
        from sparsetd_service.readers.url import read_observation  # It imports NumPy.

        found = saved.explain(observations=read_observation(state, saved.function))
        contributions = {name: part for name, part in found.contributions.items() if part}
        notes = saved.check(observations=read_observation(state, saved.function))
        return asdict(found) | {
            "contributions": contributions,
            "diagnostics": list(map(asdict, notes)),
        }

    _answer("value", {"observation": state, "explain": True}, ask, model, as_json, url, verify)


def rule(
    model: ModelArgument, as_json: AsJson = False, url: Url = None, verify: Verify = "true"
) -> None:
    """Give a policy in a few lines."""

    def ask(saved: SavedModel) -> Json:
        return saved.rule.model_dump() if saved.rule else {"rules": [], "agreement": None}

    _answer("rule", {}, ask, model, as_json, url, verify)


@with_table_options
def segments(
    model: ModelArgument,
    by: Annotated[str, typer.Option(help="A column of the first state.")],
    file: Table = None,
    retry: Retry = False,
    as_json: AsJson = False,
    url: Url = None,
    verify: Verify = "true",
    **table_options: Any,
) -> None:
    """Give the policy's value for the episodes that start in each segment of a column."""

    def ask(saved: SavedModel) -> Json:
        return asdict(saved.segments(by, file, **given(table_options)))

    has_table = bool(file or given(table_options))
    _answer("segments", {"by": by, "retry": retry}, ask, model, as_json, url, verify, has_table)


@with_table_options
def backtest(
    model: ModelArgument,
    file: Table = None,
    cutoff: Annotated[str | None, typer.Option(help="The last time that the refit knows.")] = None,
    steps: Annotated[int | None, typer.Option(help="How many steps to predict.")] = None,
    retry: Retry = False,
    as_json: AsJson = False,
    url: Url = None,
    verify: Verify = "true",
    **table_options: Any,
) -> None:
    """Refit up to an earlier time, and compare the predictions with what followed."""

    def ask(saved: SavedModel) -> Json:
        return asdict(saved.backtest(file, cutoff=cutoff, steps=steps, **given(table_options)))

    parameters = {"cutoff": cutoff, "steps": steps, "retry": retry}
    has_table = bool(file or given(table_options))
    _answer("backtest", parameters, ask, model, as_json, url, verify, has_table)


def _answer(
    route: str,
    parameters: Json,
    ask: Callable[[SavedModel], Json],
    model: str,
    as_json: bool,
    url: str | None,
    verify: str,
    has_table: bool = False,
) -> None:
    """Print what `ask` says of a saved model, or what a server's `route` answers."""
    from sparsetd.report.answers import as_text  # --help does without.

    with reported_failures():
        if is_saved(model, url):
            from sparsetd import load

            answer = ask(load(model))
        elif has_table:
            raise InputError("A model on a server uses its own dataset; leave out the table.")
        else:
            with connect(url, verify) as client:
                answer = client.ask(model, route, **parameters)
    typer.echo(json.dumps(answer, indent=2) if as_json else as_text(route, answer))
