"""Keeps web pages in the user's browser away from a service on the user's machine.

A page can post a form to any address, which a foreign Origin gives away. It can also point its own
domain at this address and then read the answers, which a foreign Host gives away.
"""

from __future__ import annotations

import functools
import ipaddress

from starlette.types import ASGIApp, Receive, Scope, Send

from service.problems import problem


class BrowserGuard:
    def __init__(self, app: ASGIApp, allowed_hosts: str) -> None:
        self._app = app
        self._names = frozenset(name.strip().lower() for name in allowed_hosts.split(","))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            headers = dict(scope["headers"])
            host, origin = headers.get(b"host"), headers.get(b"origin")
            if host and not _is_allowed(host, self._names):
                app = problem(
                    403,
                    "This Host is not one of the server's names; add it to SPARSETD_ALLOWED_HOSTS.",
                )
            elif origin and origin.partition(b"://")[2] != host:
                app = problem(403, "Requests from web pages of another origin are not accepted.")
        await app(scope, receive, send)


@functools.lru_cache(maxsize=64)
def _is_allowed(host: bytes, names: frozenset[str]) -> bool:
    text = host.decode("latin-1").lower()
    name = text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0]
    try:
        ipaddress.ip_address(name)  # No page can take an address for its own domain.
    except ValueError:
        return name in names or name == "localhost" or "*" in names
    return True
