"""Who may use the service: whoever has the key or, without one, anyone but a web page.

A page can post a form to any address (cross-site request forgery), which a foreign Origin gives
away. It can also point its own domain at this address and then read the answers (DNS rebinding),
which a foreign Host gives away.
"""

import functools
import hmac
import ipaddress

from fastapi import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sparsetd_service.http.problems import problem_response
from sparsetd_service.pages.render import render_page
from sparsetd_service.settings import Settings


class Guard:
    """ASGI middleware that answers a request which may not pass with 401 or 403."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        listed = {entry.strip().lower() for entry in settings.allowed_hosts.split(",")} - {""}
        self._listed_addresses = frozenset(listed)
        self._host_names = frozenset(map(_without_port, [*listed, settings.host.lower()]))
        self._key = settings.api_key.get_secret_value().encode() if settings.api_key else b""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] != "lifespan":
            headers = dict(scope["headers"])
            if self._key:
                refusal = self._refuse_without_key(scope, headers)
            else:
                refusal = self._refuse_foreign_page(headers)
        if refusal is None:
            await self._app(scope, receive, send)
        else:
            await refusal(scope, receive, send)

    def _refuse_without_key(self, scope: Scope, headers: dict[bytes, bytes]) -> Response | None:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        has_key = scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._key)
        if has_key or scope["path"] == "/health":
            return None
        challenge = {"WWW-Authenticate": "Bearer"}
        if scope["method"] == "GET" and b"text/html" in headers.get(b"accept", b""):
            return render_page("locked", status=401, headers=challenge)
        detail = (
            f"The API key is {'wrong' if token else 'missing'}; send the header "
            "'Authorization: Bearer KEY', or set SPARSETD_API_KEY for the client."
        )
        return problem_response(401, detail, headers=challenge)

    def _refuse_foreign_page(self, headers: dict[bytes, bytes]) -> Response | None:
        host = headers.get(b"host")
        if host and not _is_allowed_host(host, self._host_names):
            return problem_response(
                403, "This Host is not one of the server's names; add it to SPARSETD_ALLOWED_HOSTS."
            )
        origin = headers.get(b"origin")
        if origin and not self._is_own_origin(origin, headers):
            return problem_response(
                403,
                "Requests from web pages of another origin are not accepted. If this is the "
                "server's own page behind a proxy, have the proxy pass on the Host header, with "
                "its port, and add the name to SPARSETD_ALLOWED_HOSTS.",
            )
        return None

    def _is_own_origin(self, origin: bytes, headers: dict[bytes, bytes]) -> bool:
        """Whether a page is the server's own. A proxy may have put another Host in the request."""
        address = origin.partition(b"://")[2]
        if address == headers.get(b"host"):
            return True
        # Browsers send this only to https and loopback addresses, where no rebinding gets through.
        fetch_site = headers.get(b"sec-fetch-site")
        if fetch_site:
            return fetch_site == b"same-origin"
        return address.decode("latin-1").lower() in self._listed_addresses


@functools.lru_cache(maxsize=64)
def _is_allowed_host(host_header: bytes, allowed_names: frozenset[str]) -> bool:
    host = _without_port(host_header.decode("latin-1").lower())
    try:
        ipaddress.ip_address(host)  # No page can take an address for its own domain.
    except ValueError:
        return host in allowed_names or host == "localhost" or "*" in allowed_names
    return True


def _without_port(address: str) -> str:
    if address.startswith("["):  # An IPv6 address has colons of its own.
        return address[1:].partition("]")[0]
    return address.partition(":")[0]
