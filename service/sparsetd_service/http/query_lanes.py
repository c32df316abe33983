"""Where a value query runs, so that none waits for a client or for a far larger query."""

import bisect
import contextlib
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import anyio
from starlette.concurrency import run_in_threadpool

from sparsetd.errors import TooLargeError
from sparsetd_service.jobs.pool import WorkerPool
from sparsetd_service.jobs.process import WorkerDiedError
from sparsetd_service.settings import Settings

_LANE_LIMITS = (50_000, 5_000_000, 200_000_000)
"""The most work in each lane but the last, in numbers computed: about 1 ms, 0.1 s and 4 s.

The first lane is the event loop, since a thread would add a tenth to such a query."""
_SMALL_BODY_BYTES = 1 << 20
"""So much of any body stays in memory, whatever the others take."""


@dataclass
class Body:
    """A body that has arrived: its first pieces in memory, and any others in a file."""

    pieces: list[bytes] = field(default_factory=list)
    rest: IO[bytes] | None = None
    n_bytes: int = 0

    def take(self) -> bytes:
        """The whole body, which this then no longer holds."""
        pieces, self.pieces = self.pieces, []
        if self.rest:
            self.rest.seek(0)
            pieces.append(self.rest.read())
        return b"".join(pieces)


class QueryLanes:
    """Receives the bodies of value queries, and runs each among queries of a similar size.

    It belongs to the event loop's thread.
    """

    def __init__(self, pool: WorkerPool, settings: Settings, folder: Path) -> None:
        self._pool = pool
        self._lanes = [anyio.CapacityLimiter(settings.workers) for _ in _LANE_LIMITS]
        self._n_free_bytes = settings.workers * settings.max_query_size
        self._folder = folder

    @contextlib.asynccontextmanager
    async def received(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[Body]:
        """A whole body. Once all bodies together fill their memory, the rest goes to disk."""
        body = Body()
        n_bytes_held = 0
        try:
            async for chunk in chunks:
                body.n_bytes += len(chunk)
                has_room = body.n_bytes <= _SMALL_BODY_BYTES or len(chunk) <= self._n_free_bytes
                if has_room and body.rest is None:
                    body.pieces.append(chunk)
                    n_bytes_held += len(chunk)
                    self._n_free_bytes -= len(chunk)
                else:
                    body.rest = body.rest or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                    await run_in_threadpool(body.rest.write, chunk)
            yield body
        finally:
            self._n_free_bytes += n_bytes_held
            if body.rest:
                body.rest.close()

    async def run[Result](self, work: int, answer: Callable[[], Result]) -> Result:
        """Call `answer`, which computes about `work` numbers."""
        lane = bisect.bisect_left(_LANE_LIMITS, work)
        if lane == 0:
            return answer()
        return await anyio.to_thread.run_sync(answer, limiter=self._lanes[lane - 1])

    def in_worker[Result](self, answer: Callable[..., Result], *arguments: Any) -> Result:
        """`answer(*arguments)` from another process, for a lane's thread to wait for."""
        try:
            with self._pool.borrow("large") as worker:
                result: Result = worker.run(_call, answer, arguments)
                return result
        except MemoryError, WorkerDiedError:
            raise TooLargeError(
                "The query ran out of memory, or its worker was killed; send it as npy, or fewer "
                "rows at a time."
            ) from None


def _call[Result](answer: Callable[..., Result], arguments: Any, progress: object) -> Result:
    return answer(*arguments)
