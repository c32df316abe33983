"""PostgreSQL, SeaweedFS and Dask, started on loopback."""

import contextlib
import functools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DASK = str(Path(sys.executable).with_name("dask"))
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def eventually(check, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
        except Exception:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, f"{check} never came true"
        time.sleep(0.05)


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), **QUIET, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Engine(contextlib.AbstractContextManager):
    """A server process that can be taken away and brought back, with its data and its port."""

    def __init__(self, address, command, probe, stop_signal, **options):
        self.address = address
        self._launch = functools.partial(
            subprocess.Popen, list(map(str, command)), **QUIET, **options
        )
        self._probe = probe
        self._stop_signal = stop_signal

    def __enter__(self):
        self._process = self._launch()
        try:
            eventually(lambda: self._probe() or True)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.send_signal(self._stop_signal)
        self._process.wait()

    @contextlib.contextmanager
    def outage(self):
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()


@contextlib.contextmanager
def postgres():
    """Yields an engine whose address is a URL, to which a database's name is to be added."""
    import psycopg

    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs, (port,) = Path(found).resolve().parent, free_ports(1)
    user = "postgres" if os.getuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        own = {"user": user, "cwd": folder}
        setup = [programs / "initdb", "-D", "data", "-U", "test", "-E", "UTF8", "-A", "trust", "-N"]
        subprocess.run(setup, check=True, **QUIET, **own)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
        url = f"postgresql://test@127.0.0.1:{port}"

        def probe():
            psycopg.connect(f"{url}/postgres").close()

        with Engine(url, command, probe, signal.SIGINT, **own) as engine:
            yield engine


@contextlib.contextmanager
def s3():
    """Yields an engine whose address is the environment that leads to the bucket `sparsetd`."""
    import s3fs

    ports = iter(free_ports(8))
    flags = {
        f"{part}.port{kind}": next(ports)
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    key = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "secret"}
    address = f"http://127.0.0.1:{flags['s3.port']}"
    flags |= {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "s3.port.iceberg": 0,
    }
    flags |= {"master.volumeSizeLimitMB": 256, "volume.max": 64, "volume.minFreeSpace": "100MiB"}
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "weed",
            "server",
            "-s3",
            f"-dir={folder}",
            *(f"-{x}={y}" for x, y in flags.items()),
        ]
        variables = key | {"AWS_ENDPOINT_URL": address, "AWS_EC2_METADATA_DISABLED": "true"}

        def probe():
            socket.create_connection(("127.0.0.1", flags["s3.port"])).close()
            files = s3fs.S3FileSystem(key="test", secret="secret", endpoint_url=address)
            files.makedirs("sparsetd", exist_ok=True)
            files.pipe_file("sparsetd/ready", b"1")

        own = {"env": os.environ | key, "cwd": folder}
        with Engine(variables, command, probe, signal.SIGKILL, **own) as engine:
            yield engine


class Dask(contextlib.ExitStack):
    """A scheduler, with one-thread worker processes."""

    def __init__(self):
        super().__init__()
        self.address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
        self._local = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        port = self.address.rpartition(":")[2]
        self.enter_context(running([DASK, "scheduler", *self._local, "--port", port]))
        self.workers = []

    def grow_to(self, count):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        command = [
            DASK,
            "worker",
            self.address,
            *self._local,
            "--nthreads",
            1,
            "--no-nanny",
            "--memory-limit",
            0,
        ]
        while len(self.workers) < count:
            env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            self.workers.append(self.enter_context(running(command, env=env)))
        with self.client() as client:
            eventually(lambda: len(client.nthreads()) == count)

    def client(self):
        import distributed

        return distributed.Client(self.address, timeout=60, set_as_default=False)
