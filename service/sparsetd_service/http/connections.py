"""HTTP connections that decline upgrades, and are closed when their client stalls."""

import asyncio
import contextlib
import socket
import sys
import time
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from sparsetd_service.http.problems import problem_response

_FILES_PER_CONNECTION = 2
"""Its socket, and the file that its body comes from or goes to."""
_OTHER_FILES = 128
"""The database, the pipes of the workers, and files that are open for a moment."""
_SWEEP_SECONDS = 1.0
_MAX_HEAD_BYTES = 1 << 20
"""httptools has no limit of its own. This is far above any URL that it can parse."""
_MAX_UNSENT_BYTES_IN_KERNEL = 128 << 10
"""The kernel would take megabytes of an answer, and a slow reader would look idle meanwhile."""
_TCP_NOTSENT_LOWAT = 0x201 if sys.platform == "darwin" else 25
"""From <netinet/tcp.h>. Portable builds of Python lack the constant."""


class Connections:
    """Makes a server's connections, and keeps stalled ones from using up its file descriptors."""

    def __init__(self, max_idle_seconds: float, max_open_files: int) -> None:
        self._max_idle_seconds = max_idle_seconds
        self._capacity = max((max_open_files - _OTHER_FILES) // _FILES_PER_CONNECTION, 1)
        self.open: set[Connection] = set()

    def __call__(self, **arguments: Any) -> Connection:
        return Connection(self, **arguments)

    def admit(self, connection: Connection) -> None:
        """Add a connection. If there is no room, the one that has stalled longest makes way."""
        self.open.add(connection)
        if len(self.open) > self._capacity:
            stalled = (each for each in self.open if each.waits_for_client)
            self._drop(min(stalled, key=lambda each: each.last_progress))

    async def sweep_forever(self) -> None:
        """Drop the connections whose client has sent or read nothing for too long."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            # A route that reads a body gets the time to answer 408 first.
            cutoff = time.monotonic() - self._max_idle_seconds - 2 * _SWEEP_SECONDS
            for connection in list(self.open):
                connection.note_progress()
                if connection.last_progress < cutoff:
                    self._drop(connection)

    def _drop(self, connection: Connection) -> None:
        self.open.remove(connection)
        connection.transport.abort()


class Connection(HttpToolsProtocol):
    """uvicorn's HTTP/1.1 protocol, which here also knows when its client last made progress.

    httptools takes what follows the headers of an `Upgrade` request for the new protocol, and so
    loses its body. Java and curl offer h2c unasked, and a server may ignore the offer (RFC 9110,
    section 7.8), so such a request is parsed again without that header.
    """

    def __init__(self, connections: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._connections = connections
        self._n_unsent_bytes = 0
        self._n_head_bytes = 0
        self.last_progress = time.monotonic()

    @property
    def waits_for_client(self) -> bool:
        """Whether it is the client's turn: to read an answer, or to send a request or its body."""
        cycle = self.cycle
        if cycle is None or cycle.response_complete or self.transport.get_write_buffer_size():
            return True
        return cycle.more_body and not (self.flow.read_paused or cycle.waiting_for_100_continue)

    def note_progress(self) -> None:
        """Restart the clock if the client has read since the last call, or it is not its turn."""
        n_unsent_bytes = self.transport.get_write_buffer_size()
        if n_unsent_bytes != self._n_unsent_bytes or not self.waits_for_client:
            self.last_progress = time.monotonic()
        self._n_unsent_bytes = n_unsent_bytes

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        with contextlib.suppress(OSError):  # Some sandboxes lack the option.
            transport.get_extra_info("socket").setsockopt(
                socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _MAX_UNSENT_BYTES_IN_KERNEL
            )
        self._connections.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.open.discard(self)
        super().connection_lost(exc)

    def resume_writing(self) -> None:
        self.last_progress = time.monotonic()
        super().resume_writing()

    def data_received(self, data: bytes | memoryview) -> None:
        self.last_progress = time.monotonic()
        self._unset_keepalive_if_required()
        while self.parser is not None:
            try:
                self.parser.feed_data(data)
                self._limit_head(len(data))
                return
            except httptools.HttpParserError:
                self._refuse(
                    400, "The request is not valid HTTP/1.1; this port speaks no TLS or HTTP/2."
                )
                return
            except httptools.HttpParserUpgrade as upgrade:
                if self.parser.get_method() == b"CONNECT":
                    self._refuse(400, "This server is not a proxy.")
                    return
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def on_headers_complete(self) -> None:
        self._n_head_bytes = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _limit_head(self, n_new_bytes: int) -> None:
        """Refuse a request whose headers are still unfinished after too many bytes."""
        is_within_head = self.cycle is None or self.cycle.scope is not self.scope
        if is_within_head:
            self._n_head_bytes += n_new_bytes
            if self._n_head_bytes > _MAX_HEAD_BYTES:
                self._refuse(431, "The URL and headers take over 1 MiB; send data in the body.")

    def _head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        request_line = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)
        headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([request_line, *headers, b"", b""])

    def _refuse(self, status: int, detail: str) -> None:
        response = problem_response(status, detail, headers={"Connection": "close"})
        headers = [b"%s: %s\r\n" % header for header in response.raw_headers]
        self.transport.write(b"".join([STATUS_LINE[status], *headers, b"\r\n", response.body]))
        self.transport.close()
