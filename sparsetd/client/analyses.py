"""Asking the server for the analyses and predictions of a model. It imports no NumPy."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

import orjson

from sparsetd.api.outputs import output_format, replacing, require_table, warn_of
from sparsetd.client.resources import Resource
from sparsetd.client.transport import Transport
from sparsetd.client.uploads import table_body, with_joined_key
from sparsetd.errors import Diagnostic, InputError

_POLL_SECONDS = 5
"""Short requests outlive no proxy's patience."""
_UNFINISHED = 202
_JOBS = ("calibration", "backtest", "segments")


@dataclass(frozen=True)
class Scoring:
    """The arguments of `predict`, beside its table."""

    rows: str
    dataset: str | Mapping[str, Any] | None
    retry: bool
    table_options: dict[str, Any]


@dataclass(frozen=True)
class Analyses:
    """Those of the model at `path`."""

    transport: Transport
    path: str

    def result(self, route: str, **parameters: Any) -> Resource:
        """The answer of a route, however long it takes if it is a job's."""
        path = self.path
        if route in _JOBS:
            parameters["wait"] = _POLL_SECONDS
        while True:
            response = self.transport.send("GET", f"{path}/{route}", params=parameters)
            answer = Resource(orjson.loads(response.content))
            if response.status_code != _UNFINISHED:
                return answer
            path = f"/models/{answer.model_id}"  # A name may get a newer model meanwhile.
            parameters.pop("retry", None)

    def save_predictions(self, path: str | os.PathLike[str], table: Any, scoring: Scoring) -> None:
        table_format = output_format(path, table)
        with replacing(path) as file:
            diagnostics = self.write_predictions(file, table_format, table, scoring)
        warn_of(diagnostics)

    def write_predictions(
        self, file: BinaryIO, table_format: str, table: Any, scoring: Scoring
    ) -> list[Diagnostic]:
        """Stream into `file` the predictions for `table`, or else for a stored dataset."""
        if isinstance(table, Resource):
            raise InputError("This is no table; give a stored dataset as dataset=….")
        require_table(table, scoring.table_options)
        dataset = scoring.dataset
        parameters = {"rows": scoring.rows, **with_joined_key(scoring.table_options)}
        body = None
        if table is None:
            parameters["dataset_id"] = dataset["id"] if isinstance(dataset, Mapping) else dataset
            parameters["retry"] = scoring.retry
        elif dataset is None:
            body = table_body(table, lambda fraction: None)
        else:
            raise InputError("Give a table or a dataset to score, not both.")
        route = f"{self.path}/predictions.{table_format}"
        response = self.transport.send("POST" if body else "GET", route, body, parameters, file)
        notes = orjson.loads(response.headers.get("sparsetd-diagnostics-json", "[]"))
        return [Diagnostic(**note) for note in notes]
