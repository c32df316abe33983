"""Requests that are sent again when the network or the server stumbles, but take effect once."""

import datetime
import ipaddress
import os
import ssl
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

import httpx
import orjson

from sparsetd.client.errors import FailedFitError, RefusedError, ServiceError
from sparsetd.data.labels import label
from sparsetd.errors import Choice, InputError, Question, quoted
from sparsetd.readers.formats import JSON

_TRANSIENT_STATUSES = (408, 429, 502, 503, 504)
_BAD_INPUT_STATUSES = (400, 413, 415, 422)
_FIRST_PAUSE_SECONDS = 0.25
_MAX_PAUSE_SECONDS = 30.0

Verify = bool | str | os.PathLike[str] | ssl.SSLContext
"""Whether to check a server's certificate, or the authorities to check it against."""


@dataclass(frozen=True)
class Body:
    """A request's body, which can be sent more than once."""

    media_type: str
    content: Callable[[], bytes | Iterable[bytes]]
    """Makes the bytes afresh for each attempt."""

    @classmethod
    def json(cls, value: Any) -> Body:
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        try:
            text = orjson.dumps(value, default=_json_default, option=options)
        except TypeError as error:
            raise InputError(f"This cannot be sent as JSON: {error}.") from None
        return cls(JSON, lambda: text)


class Transport:
    """HTTP with exponential back-off. All attempts at a body carry one Idempotency-Key."""

    def __init__(
        self, url: str, *, api_key: str | None, retries: int, timeout: float, verify: Verify
    ) -> None:
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise InputError("The API key must be printable ASCII.")
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._retries = retries
        try:
            address = httpx.URL(self.url)
            # Plain HTTP has no certificate, and loading the authorities outlasts a small fit.
            authorities = False if address.scheme == "http" else _load_authorities(verify)
            # Given a transport, httpx uses no proxy. Data for this machine must not go through one.
            direct = None
            if _is_loopback(address.host):
                direct = httpx.HTTPTransport(verify=authorities)
            self._http = httpx.Client(
                base_url=address,
                headers={"Authorization": f"Bearer {api_key.strip()}"} if api_key else None,
                timeout=httpx.Timeout(timeout, connect=10),
                verify=authorities,
                transport=direct,
            )
        except httpx.InvalidURL as error:
            raise InputError(f"{url[:100]!r} is not a URL: {error}.") from None
        except OSError as error:
            raise InputError(
                f"The certificates that verify or SSL_CERT_FILE names cannot be read: {error}."
            ) from None

    def json(self, method: str, path: str, body: Body | None = None, **params: Any) -> Any:
        """Send a request, and parse its answer."""
        return orjson.loads(self.send(method, path, body, params).content)

    def send(
        self,
        method: str,
        path: str,
        body: Body | None = None,
        params: Mapping[str, Any] | None = None,
        into: BinaryIO | None = None,
    ) -> httpx.Response:
        """The successful response to a request, whose content may be streamed `into` a file.

        A parameter that is None is left out.
        """
        headers = {}
        if body:
            headers = {"Content-Type": body.media_type, "Idempotency-Key": uuid.uuid4().hex}
        params = {name: value for name, value in (params or {}).items() if value is not None}
        for attempt in range(self._retries + 1):
            pause = _FIRST_PAUSE_SECONDS * 2**attempt
            is_last = attempt == self._retries
            try:
                content = body.content() if body else None
                with self._http.stream(
                    method, path, params=params, content=content, headers=headers
                ) as response:
                    _receive(response, into)
            except UnicodeEncodeError as error:
                raise InputError(f"{quoted(error.object)} is not valid Unicode text.") from None
            except httpx.TransportError as error:
                self._raise_if_final(error, is_last)
            else:
                # If an earlier attempt did the deleting, nothing is left to find.
                already_deleted = attempt > 0 and method == "DELETE" and response.status_code == 404
                if response.is_success or already_deleted:
                    return response
                if is_last or response.status_code not in _TRANSIENT_STATUSES:
                    raise _service_error(response)
                retry_after = response.headers.get("retry-after", "")
                if retry_after.isdigit():
                    pause = float(retry_after)
            time.sleep(min(pause, _MAX_PAUSE_SECONDS))
        raise InputError("retries must be at least 0.")

    def close(self) -> None:
        self._http.close()

    def _raise_if_final(self, error: httpx.TransportError, is_last_attempt: bool) -> None:
        """Raise `ServiceError` unless another attempt is left and might help."""
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise ServiceError(
                f"The certificate of {self.url} is not trusted: {error}. Name the file of its "
                "authority with verify or SSL_CERT_FILE."
            ) from None
        if is_last_attempt or isinstance(error, httpx.UnsupportedProtocol):
            raise ServiceError(
                f"No answer from {self.url}: {error}. Start a server with `sparsetd serve`, or "
                "check the URL."
            ) from None


def _receive(response: httpx.Response, into: BinaryIO | None) -> None:
    if into is None or not response.is_success:
        response.read()
        return
    into.seek(0)  # An earlier attempt may have broken off.
    into.truncate()
    into.writelines(response.iter_bytes())


def _load_authorities(verify: Verify) -> bool | ssl.SSLContext:
    if isinstance(verify, bool | ssl.SSLContext):
        return verify
    if os.path.isdir(verify):
        return ssl.create_default_context(capath=verify)
    # An empty name would quietly stand for the system's authorities.
    return ssl.create_default_context(cafile=os.path.abspath(verify))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _service_error(response: httpx.Response) -> ServiceError:
    """The exception that stands for an error response."""
    status = response.status_code
    try:
        problem = response.json()
        detail = str(problem["detail"])
        model_id = problem.get("model_id")
        cause = problem.get("cause")
        questions = [_question(each) for each in problem.get("questions", ())]
    except ValueError, KeyError, TypeError:
        return ServiceError(
            f"{response.url.host} answered {status}, and not as sparsetd does.", status
        )
    if model_id:
        return FailedFitError(detail, status, model_id)
    error_type = RefusedError if status in _BAD_INPUT_STATUSES else ServiceError
    return error_type(detail, status, cause=cause, questions=questions)


def _question(fields: dict[str, Any]) -> Question:
    choices = [Choice(choice["value"], choice["label"]) for choice in fields["choices"]]
    return Question(fields["field"], fields["prompt"], choices, fields["is_open"])


def _json_default(value: Any) -> Any:
    """A value of NumPy or pandas that orjson does not know, as one that it does."""
    if isinstance(value, datetime.timedelta | bytes):
        return label(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(type(value).__name__)
