"""A server with extra kinds of analysis, whose tasks wait, fail or write as their request says."""

import os
import sys
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
import pyarrow as pa

from sparsetd import FitError, InputError
from sparsetd._utils.threads import thread_count
from sparsetd_schemas.analyses import AnalysisQuery
from sparsetd_service.jobs.analyses.kinds import Kind
from tests.support.cluster import eventually
from tests.support.server import Server

ROOT = Path(__file__).parents[2]
_LEAKED = []


class Probe:
    """The files through which a test counts the runs of a task, and lets them go on."""

    def __init__(self, folder, held=False, **parameters):
        folder.mkdir()
        self.folder = folder
        self.parameters = {"folder": str(folder), **parameters}
        (folder / "runs").touch()
        if not held:
            self.release()

    def release(self):
        (self.folder / "go").touch()

    def runs(self):
        """The process id of each run so far."""
        return list(map(int, (self.folder / "runs").read_text().split()))

    def until_running(self):
        return eventually(self.runs, 30)[-1]

    def until_killed(self):
        eventually(lambda: not psutil.pid_exists(self.runs()[-1]), 30)


class ProbeQuery(AnalysisQuery):
    folder: str
    then: str = "succeed"
    size: int = 1
    dataset_id: str | None = None


def analyse(subject, progress):
    folder = Path(subject.parameters["folder"])
    with (folder / "runs").open("a") as runs:
        print(os.getpid(), file=runs)
    while not (folder / "go").exists():
        progress(0.5)
        if subject.parameters["then"] != "spin":
            time.sleep(0.01)
    match subject.parameters["then"]:
        case "fail":
            raise FitError("No solution.")
        case "refuse":
            raise InputError("No such column.")
        case "leak":
            _LEAKED.append(np.ones(25_000_000))
        case "use":
            needed = np.ones(25_000_000)
            time.sleep(0.3)
            return {"total": needed.sum()}
        case "count threads":
            return {"passes": thread_count(), "arrow": pa.cpu_count()}
        case "swell":
            hoard = np.ones(60_000_000)
            time.sleep(60)
            return {"total": hoard.sum()}
    return {"weights": subject.function.weights, "unknown": np.nan}


def score(subject, path, *inputs_and_progress):
    *inputs, progress = inputs_and_progress
    n_rows = sum(batch.n for batch in subject.dataset.open().batches)
    text = b"".join(body.read_bytes() for body in inputs) or f"{n_rows},".encode()
    path.write_bytes(text * subject.parameters["size"])
    analyse(subject, progress)


def add_routes():
    # Imported here since a worker, which imports this module for its tasks, has no use for them.
    from fastapi import Query, Request
    from sqlalchemy import Engine, event
    from starlette.concurrency import run_in_threadpool

    from sparsetd_service.context import Service
    from sparsetd_service.http.analyses import analysis_response, file_response, while_connected
    from sparsetd_service.routes.analyses import router

    analysis = Kind("probe", analyse)
    scoring = Kind("scoring", score)

    statements = []
    event.listen(Engine, "before_cursor_execute", lambda *_: statements.append(None))

    @router.get("/statements")
    async def count_statements(model_id: str):
        return len(statements)

    @router.get("/probe")
    async def read_probe(model_id: str, query: Annotated[ProbeQuery, Query()], service: Service):
        return await analysis_response(service.results, analysis, model_id, query)

    @router.get("/scoring")
    async def read_scoring(model_id: str, query: Annotated[ProbeQuery, Query()], service: Service):
        scored = await service.scorings.cached(
            scoring, model_id, query.parameters(), dataset_id=query.dataset_id, retry=query.retry
        )
        return file_response(scored, "text/csv")

    @router.post("/scoring")
    async def score_body(
        model_id: str, request: Request, query: Annotated[ProbeQuery, Query()], service: Service
    ):
        async with service.uploads.staging() as body:
            body.write_bytes(await request.body())
            work = service.scorings.once(scoring, model_id, query.parameters(), body)
            return file_response(await while_connected(request, work), "text/csv")

    @router.post("/given-name")
    async def add_given_name(model_id: str, name: str, service: Service):
        arrays = {"given_names": np.frombuffer(f'["{name}"]'.encode(), np.uint8)}
        await run_in_threadpool(service.store.models.add_arrays, model_id, arrays)

    @router.get("/given-name")
    async def read_given_names(model_id: str, service: Service):
        return (await service.functions.get(model_id)).given_names


def serve():
    from sparsetd_service.cli.main import app

    add_routes()
    app(sys.argv[2:])


def probe_server(data_dir, **settings):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    start = "from tests.support.probes import serve; serve()"
    return Server(
        data_dir, prefix=["env", f"PYTHONPATH={path}", sys.executable, "-c", start], **settings
    )
