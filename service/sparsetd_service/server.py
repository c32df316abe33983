"""Starting the server: settings, socket, store, then uvicorn."""

import asyncio
import contextlib
import ipaddress
import math
import signal
import socket
import sys
import tempfile
from typing import Any, cast

import uvicorn
from pydantic import ValidationError

from sparsetd._utils.threads import limit_threads
from sparsetd._utils.validation import describe_errors
from sparsetd_service.app import create_app
from sparsetd_service.http.connections import Connections
from sparsetd_service.http.guard import Guard
from sparsetd_service.http.paths import Paths
from sparsetd_service.http.recorder import Recorder
from sparsetd_service.monitoring import logs
from sparsetd_service.monitoring.metrics import Metrics
from sparsetd_service.settings import Settings
from sparsetd_service.startup import raise_open_file_limit
from sparsetd_storage.errors import StoreError
from sparsetd_storage.store import Store


class StartError(RuntimeError):
    """The server cannot start. The message names the remedy."""


class _Server(uvicorn.Server):
    """uvicorn, which on shutdown lets the running fits drain while it finishes its requests."""

    def __init__(self, settings: Settings, store: Store) -> None:
        metrics = Metrics()
        self._app = create_app(settings, store, metrics)
        self._connections = Connections(settings.max_idle_seconds, raise_open_file_limit())
        config = uvicorn.Config(
            Paths(Recorder(Guard(self._app, settings), metrics), settings.root_path),
            http=cast(type[asyncio.Protocol], self._connections),
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=math.ceil(settings.drain_seconds) + 2,
            proxy_headers=False,
            server_header=False,
            ws="none",
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._sweeping = asyncio.create_task(self._connections.sweep_forever())

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        logs.event("draining")
        self._app.state.context.drain(must_stop_now=lambda: self.force_exit)
        await super().shutdown(sockets)


def run_server(options: dict[str, Any]) -> None:
    """Serve until a signal says to stop. `options` override the environment's settings."""
    try:
        settings = Settings(**options)
        listener = _listen(settings)
        database_url = settings.database_url.get_secret_value() if settings.database_url else None
        store = Store(settings.data_dir, database_url, settings.array_url)
    except ValidationError as error:
        raise StartError(f"bad setting: {describe_errors(error.errors())}") from None
    except StoreError as error:
        raise StartError(str(error)) from None
    # A database thread should hand the interpreter back to the event loop quickly.
    sys.setswitchinterval(0.0005)
    tempfile.tempdir = str(store.incoming.absolute())  # Starlette spools the file of a form there.
    logs.start_logging(settings.log_level)
    if store.n_unrecorded_batches:
        logs.warning(
            f"{store.n_unrecorded_batches} batch files are unknown to the database, and left as "
            "they are"
        )
    server = _Server(settings, store)
    # uvicorn raises the signal again when it has drained, which would turn a clean exit into 143.
    signal.signal(signal.SIGTERM, server.handle_exit)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    port = listener.getsockname()[1]
    print(f"Serving http://{host}:{port} from {settings.data_dir}", flush=True)
    # This process only answers queries, and idle BLAS threads would spin on the workers' cores.
    with limit_threads(1), contextlib.suppress(KeyboardInterrupt):
        server.run([listener])


def _listen(settings: Settings) -> socket.socket:
    """The server's socket. An address beyond loopback is refused unless something guards it."""
    host = settings.host
    port = settings.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        *_, socket_address = socket.getaddrinfo(host or "0.0.0.0", port, family)[0]
        address = socket_address[0]
        is_loopback = ipaddress.ip_address(address).is_loopback
        if not (is_loopback or settings.api_key or settings.port_is_guarded):
            raise StartError(
                f"anyone who can reach {host} could read and delete everything. Set "
                "SPARSETD_API_KEY, or SPARSETD_PORT_IS_GUARDED=true if something else keeps them "
                "out."
            )
        return socket.create_server((address, port), family=family)
    except OSError as error:
        raise StartError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another --host or --port."
        ) from None
