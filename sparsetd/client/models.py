"""A model that lives on the server."""

import contextlib
import io
import os
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats
from sparsetd._utils.frames import like
from sparsetd.api.outputs import warn_of
from sparsetd.api.saved_model import SavedModel, load
from sparsetd.client.analyses import Analyses, Scoring
from sparsetd.client.bodies import json_rows
from sparsetd.client.resources import Resource
from sparsetd.client.transport import Body, Transport
from sparsetd.data.labels import typed_labels
from sparsetd.errors import Diagnostic
from sparsetd.predict.action_values import Recommendation
from sparsetd.predict.predictor import Queries
from sparsetd.predict.value_function import Answer, ValueFunction
from sparsetd.report.display import Summary
from sparsetd.report.summary import N_PRINTED_FEATURES, model_summary
from sparsetd.report.units import Units

_MAX_JSON_ENTRIES = 2000
"""For more than this, downloading the value function is cheaper than sending the states."""
_GUESSED_ROW_WIDTH = 20
"""The entries that a row counts for where the states are a list, which has no shape."""


class RemoteModel(Resource, Queries):
    """The fields of `GET /models/{id}`, and the queries of a model fitted in this process."""

    def __init__(self, record: Resource, transport: Transport) -> None:
        super().__init__(record)
        self._transport = transport
        self._path = f"/models/{record.id}"
        self._analyses = Analyses(transport, self._path)

    @property
    def weights(self) -> Floats:
        """One weight for each feature, in a row for each action if there are any."""
        return np.array(self._get("weights").weights)

    @property
    def actions(self) -> list[Any]:
        """The actions that have values, in sorted order."""
        return list(self._get("weights").get("actions", ()))

    @property
    def features(self) -> list[Resource]:
        """The selected features, most important first."""
        return list(self._get("features").features)

    @property
    def path(self) -> list[Resource]:
        """Every candidate that was tried."""
        return list(self._get("path").path)

    def bound(self, delta: float | None = None) -> Resource:
        """Upper limits on the estimation error that hold with probability 1 − `delta`."""
        return self._get("bound", delta=delta)

    def download(self) -> SavedModel:
        """The value function, to query or save with no server."""
        response = self._transport.send("GET", f"{self._path}/download")
        return load(io.BytesIO(response.content))

    def predict(
        self,
        table: Any = None,
        *,
        rows: Literal["last", "all"] = "last",
        to: str | os.PathLike[str] | None = None,
        dataset: str | Mapping[str, Any] | None = None,
        retry: bool = False,
        **options: Any,
    ) -> Any:
        """Each episode's value as of the end of the data, as a local model's `predict` gives it.

        Without a `table`, the episodes are those of the model's dataset or of another `dataset`.
        """
        scoring = Scoring(rows, dataset, retry, options)
        if to is not None:
            self._analyses.save_predictions(to, table, scoring)
            return None
        import pyarrow.parquet  # It is slow to import.

        file = io.BytesIO()
        warn_of(self._analyses.write_predictions(file, "parquet", table, scoring))
        return like(pyarrow.parquet.ParquetFile(file).read(), table)

    @property
    def effects(self) -> list[Resource]:
        """How the value changes with each column and with the history, most important first."""
        return list(self._get("effects").effects)

    @property
    def rule(self) -> Resource | None:
        """The policy in a few lines, and how often they agree with it; None for state values."""
        rule = self._get("rule")
        return rule if rule.rules else None

    def segments(self, by: str, *, retry: bool = False) -> Resource:
        """The policy's value for the episodes that start in each segment of the column `by`."""
        return self._analyses.result("segments", by=by, retry=retry)

    def backtest(
        self,
        *,
        cutoff: str | float | date | None = None,
        steps: int | None = None,
        retry: bool = False,
    ) -> Resource:
        """Refit on what was known at `cutoff`, and compare with the `steps` steps that followed."""
        return self._analyses.result("backtest", cutoff=cutoff, steps=steps, retry=retry)

    def calibration(self, *, retry: bool = False) -> Resource:
        """Predicted values beside the returns that followed, on held-out episodes.

        The first call refits the model five times. If there are no `bins`, `reason` says why.
        """
        return self._analyses.result("calibration", retry=retry)

    def report(
        self, path: str | os.PathLike[str] | None = None, *, wait: float | None = None
    ) -> str:
        """The model's report as one HTML page with no script, which is written to any `path`.

        It leaves out the analyses that take longer than `wait` seconds, by default 60.
        """
        html = self._transport.send("GET", f"{self._path}/report", params={"wait": wait}).text
        if path is not None:
            Path(path).write_text(html, "utf-8")
        return html

    def __repr__(self) -> str:
        """One line, which takes no request, so that a list of models prints at once."""
        model = _id_and_name(self.id, self.get("name"))
        dataset = _id_and_name(self.dataset_id, self.get("dataset_name"))
        return f"<RemoteModel {model}: {self.status}, of dataset {dataset}>"

    def __str__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()

    def _summary(self) -> Summary:
        features = []
        effects = []
        units = Units()
        if self.status == "succeeded":
            # The record alone still gives the value if the server is gone or the client closed.
            with contextlib.suppress(RuntimeError):
                features = self._get("features", limit=N_PRINTED_FEATURES).features
                units = Units(**self._get("units"))
                effects = self.effects
        return model_summary(self, features, units, effects)

    def _get(self, route: str, **params: Any) -> Resource:
        return Resource(self._transport.json("GET", f"{self._path}/{route}", **params))

    def _profiled_function(self) -> ValueFunction:
        function = self.download().function
        if function.profile is None:  # The server completes an old model when it needs to.
            self._get("effects")
            function = self.download().function
        return function

    def _answer(
        self, phi: Any, observations: Any, with_errors: bool, allowed: Any, sweeps_steps: bool
    ) -> Answer:
        states = observations if phi is None else phi
        if sp.issparse(states) or _count_entries(states) > _MAX_JSON_ENTRIES:
            function = self.download().function
            return function.answer(phi, observations, with_errors, allowed, sweeps_steps)
        request = {"phi": phi, "observations": json_rows(observations), "allowed_actions": allowed}
        answer = self._transport.json(
            "POST", f"{self._path}/value", Body.json(request), sampling_error=with_errors
        )
        errors = answer.get("sampling_errors")
        return Answer(
            values=np.array(answer["values"], float),
            sampling_errors=None if errors is None else np.array(errors, float),
            diagnostics=[Diagnostic(**fields) for fields in answer.get("diagnostics", ())],
            recommendation=_read_recommendation(answer) if "actions" in answer else None,
        )


def _id_and_name(resource_id: str, name: str | None) -> str:
    return f"{resource_id} {name!r}" if name else resource_id


def _count_entries(states: Any) -> int:
    if hasattr(states, "shape"):
        return int(np.prod(states.shape))
    return len(states or ()) * _GUESSED_ROW_WIDTH


def _read_recommendation(answer: dict[str, Any]) -> Recommendation:
    labels = typed_labels(list(answer["q"]))
    actions = answer["actions"]
    return Recommendation(
        labels=labels,
        best=np.array([0 if action is None else labels.index(action) for action in actions]),
        q=np.array(list(answer["q"].values()), float).T,
        supported=np.array(list(answer["supported"].values())).T,
        withheld=np.array([action is None for action in actions]),
    )
