"""`Client`: upload, fit and query a running service."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from sparsetd._utils.keywords import with_signature
from sparsetd.client import signatures
from sparsetd.client.analyses import Analyses, Scoring
from sparsetd.client.errors import FailedFitError, ServiceError
from sparsetd.client.progress import Progress, reporter
from sparsetd.client.resources import Resource
from sparsetd.client.transport import Body, Transport, Verify
from sparsetd.client.uploads import Uploader
from sparsetd.errors import InputError

if TYPE_CHECKING:
    from sparsetd.client.models import RemoteModel

DEFAULT_URL = "http://127.0.0.1:8000"
_POLL_SECONDS = 0.5
_PAGE_SIZE = 1000
_UNFINISHED = ("queued", "running")

Reference = str | Mapping[str, Any]
"""A dataset or a model, or its id, or a model's name."""


class Client:
    """A connection to a sparsetd server, by default that of SPARSETD_URL and SPARSETD_API_KEY.

    Errors carry the server's message: `InputError` for bad input, `FitError` for a failed fit.
    Both are also a `ServiceError`. A request that meets a network error or a busy server is sent
    again, up to `retries` times, and still takes effect only once. Arrays are uploaded in batches
    of about `batch_bytes`.

    An https server's certificate is checked as httpx does, which heeds SSL_CERT_FILE. `verify` may
    instead be a file or folder of authorities, an `ssl.SSLContext`, or False for no check.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        progress: Progress = None,
        retries: int = 4,
        timeout: float = 600,
        batch_bytes: int = 128 << 20,
        verify: Verify = True,
    ) -> None:
        self._transport = Transport(
            url or os.environ.get("SPARSETD_URL") or DEFAULT_URL,
            api_key=api_key or os.environ.get("SPARSETD_API_KEY"),
            retries=retries,
            timeout=timeout,
            verify=verify,
        )
        self._progress = progress
        self._batch_bytes = batch_bytes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    @with_signature(signatures.upload)
    def upload(
        self, data: Any = None, *arrays: Any, name: str | None = None, **fields: Any
    ) -> Resource:
        """Create a dataset.

        `data` is a file or a frame, with the options of a table. Or else give the arrays
        of an upload: by name, as a dict, or as `phi, phi_next, rewards`.
        """
        with reporter(self._progress, "Uploading") as report:
            uploader = Uploader(
                self._transport, dataset_id=None, batch_bytes=self._batch_bytes, report=report
            )
            return uploader.send(data, arrays, fields, name)

    def append(self, dataset: Reference, data: Any = None, *arrays: Any, **fields: Any) -> Resource:
        """Add rows, given as for `upload`, to a dataset. Returns the dataset as it then is."""
        with reporter(self._progress, "Uploading") as report:
            uploader = Uploader(
                self._transport,
                dataset_id=_quoted_id(dataset),
                batch_bytes=self._batch_bytes,
                report=report,
            )
            return uploader.send(data, arrays, fields)

    @with_signature(signatures.fit)
    def fit(
        self, dataset: Reference, *, wait: bool = True, name: str | None = None, **options: Any
    ) -> RemoteModel:
        """Fit a model with the options of `POST /fit`, and by default wait until it succeeds.

        Interrupting the wait with Ctrl-C cancels the fit. A `name` stands for the newest model that
        has it, wherever an id does.
        """
        return self._remote_model(self.fit_record(dataset, wait=wait, name=name, **options))

    def fit_record(self, dataset: Reference, *, wait: bool = True, **options: Any) -> Resource:
        """Like `fit`, but returns only the model's fields, which spares importing NumPy."""
        request = {
            name.removesuffix("_"): value for name, value in options.items() if value is not None
        }
        for name in "policy", "baseline":
            policy = request.get(name)
            if isinstance(policy, Mapping) and "id" in policy:  # It is an earlier model.
                request[name] = {"model_id": policy["id"]}
        body = Body.json(request | {"dataset_id": _quoted_id(dataset)})
        seconds = _POLL_SECONDS if wait else 0.0
        record = Resource(self._transport.json("POST", "/fit", body, wait=seconds))
        try:
            return self._wait_for_success(record) if wait else record
        except KeyboardInterrupt:
            with contextlib.suppress(ServiceError):
                self.cancel(record)
            raise

    def wait(self, model: Reference) -> RemoteModel:
        """The model, once it has succeeded. Raises `FitError` if it fails or is cancelled."""
        record = self.get(f"/models/{_quoted_id(model)}")
        return self._remote_model(self._wait_for_success(record))

    def cancel(self, model: Reference) -> Resource:
        """Cancel a fit that is queued or running."""
        return Resource(self._transport.json("POST", f"/models/{_quoted_id(model)}/cancel"))

    def dataset(self, dataset: Reference) -> Resource:
        """A dataset as it is now."""
        return self.get(f"/datasets/{_quoted_id(dataset)}")

    def model(self, model: Reference) -> RemoteModel:
        """A model as it is now, finished or not."""
        return self._remote_model(self.get(f"/models/{_quoted_id(model)}"))

    def datasets(self) -> list[Resource]:
        """All datasets, newest first."""
        return list(self._all_items("/datasets"))

    def models(
        self, dataset: Reference | None = None, *, name: str | None = None
    ) -> list[RemoteModel]:
        """All models, or those of one dataset or of one name, newest first."""
        dataset_id = None if dataset is None else _quoted_id(dataset)
        records = self._all_items("/models", dataset_id=dataset_id, name=name)
        return [self._remote_model(record) for record in records]

    def delete(self, resource: Reference) -> None:
        """Remove a dataset or a model."""
        resource_id = _quoted_id(resource)
        collection = "datasets" if resource_id.startswith("ds_") else "models"
        self._transport.send("DELETE", f"/{collection}/{resource_id}")

    def ask(self, model: Reference, route: str, **parameters: Any) -> Resource:
        """The answer of a GET route under a model. An analysis is waited for."""
        return self._analyses(model).result(route, **parameters)

    def write_predictions(
        self,
        model: Reference,
        table: Any = None,
        *,
        to: str | os.PathLike[str],
        rows: str = "last",
        dataset: Reference | None = None,
        retry: bool = False,
        **options: Any,
    ) -> None:
        """`RemoteModel.predict` into a file, which spares importing NumPy."""
        self._analyses(model).save_predictions(to, table, Scoring(rows, dataset, retry, options))

    def get(self, path: str, **params: Any) -> Resource:
        """The answer of any GET route."""
        return Resource(self._transport.json("GET", path, **params))

    def get_bytes(self, path: str, **params: Any) -> bytes:
        """The answer of a GET route that gives a file."""
        return self._transport.send("GET", path, params=params).content

    def _analyses(self, model: Reference) -> Analyses:
        return Analyses(self._transport, f"/models/{_quoted_id(model)}")

    def _remote_model(self, record: Resource) -> RemoteModel:
        # Imported here so that `sparsetd fit` does not wait for NumPy and SciPy.
        from sparsetd.client.models import RemoteModel

        return RemoteModel(record, self._transport)

    def _all_items(self, path: str, **params: Any) -> Iterator[Resource]:
        """The items of every page of a list."""
        cursor = None
        while True:
            page = self.get(path, limit=_PAGE_SIZE, cursor=cursor, **params)
            yield from map(Resource, page["items"])
            cursor = page["next_cursor"]
            if cursor is None:
                return

    def _wait_for_success(self, record: Resource) -> Resource:
        if record.status in _UNFINISHED:
            with reporter(self._progress, "Fitting") as report:
                while record.status in _UNFINISHED:
                    report(record.progress)
                    record = self.get(f"/models/{record.id}", wait=_POLL_SECONDS)
                report(record.progress)
        elif callable(self._progress):  # A quick fit gets no bar, but a function is still told.
            self._progress(record.progress)
        if record.status != "succeeded":
            detail = record.error or "The fit was cancelled."
            raise FailedFitError(detail, status=422, model_id=record.id)
        return record


def _quoted_id(reference: Reference) -> str:
    """The id of a dataset or a model, made safe for the path of a URL."""
    text = reference if isinstance(reference, str) else reference["id"]
    if text in ("", ".", ".."):  # In a path these would lead to another route.
        raise InputError(f"{text!r} is no id or name of a model or a dataset.")
    return quote(text, safe="")
