"""Containers and Macs, as their files and libraries describe them."""

import os
import struct
import threading
from types import SimpleNamespace

import psutil
import pytest
from threadpoolctl import ThreadpoolController

from sparsetd._utils import machine, threads
from sparsetd_service.jobs import memory
from sparsetd_service.settings import Settings
from tests.support.cgroups import imitate_cgroups
from tests.support.probes import Probe, probe_server
from tests.support.problems import complete_episodes
from tests.support.server import expect

GIB = 1 << 30
V2 = [("", "/", "cgroup2", "rw,nsdelegate")]
V1_UNLIMITED = 9223372036854771712


def v1(root):
    return [
        ("cpuset", root, "cgroup", "rw,cpuset"),
        ("cpu,cpuacct", root, "cgroup", "rw,cpu,cpuacct"),
        ("memory", root, "cgroup", "rw,memory"),
        ("unified", "/", "cgroup2", "rw"),
    ]


@pytest.fixture
def host(monkeypatch):
    """A machine of 64 GiB, of whose cores the process may run on 16."""
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * GIB))
    machine.usable_cores.cache_clear()
    yield
    machine.usable_cores.cache_clear()


CONTAINERS = {
    "v2 in a namespace": ("0::/", V2, {"cpu.max": "150000 100000", "memory.max": 4 * GIB}, 2, 4),
    "v2 unlimited": ("0::/", V2, {"cpu.max": "max 100000", "memory.max": "max"}, 16, 64),
    "v2 above the machine": ("0::/", V2, {"cpu.max": "9000 100", "memory.max": 99 * GIB}, 16, 64),
    "v2 throttled": ("0::/", V2, {"memory.high": 2 * GIB, "memory.max": 4 * GIB}, 16, 2),
    "v2 nested": (
        "0::/pods/a:b/app",
        V2,
        {
            "pods/cpu.max": "800000 100000",
            "pods/memory.max": 8 * GIB,
            "pods/a:b/cpu.max": "150000 50000",
            "pods/a:b/app/cpu.max": "max 100000",
            "pods/a:b/app/memory.max": 16 * GIB,
            "pods/other/memory.max": GIB,
        },
        3,
        8,
    ),
    "v2 outside its namespace": ("0::/../other", V2, {"memory.max": GIB}, 16, 64),
    "v1 in Docker": (
        "5:cpuset:/docker/1f\n4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n0::/",
        v1("/docker/1f"),
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 20000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": GIB,
        },
        1,
        1,
    ),
    "v1 nested": (
        "4:memory:/a/b\n3:cpu,cpuacct:/c",
        v1("/"),
        {
            "cpu,cpuacct/c/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/c/cpu.cfs_period_us": 100000,
            "memory/a/memory.limit_in_bytes": 12 * GIB,
            "memory/a/b/memory.limit_in_bytes": V1_UNLIMITED,
        },
        16,
        12,
    ),
    "unreadable": ("?\n0::/", V2, {"cpu.max": "5 0", "memory.max": "lots"}, 16, 64),
    "no cgroups": ("", [], {}, 16, 64),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_defaults_follow_the_cgroup(host, monkeypatch, tmp_path, name):
    *layout, n_cores, n_gib = CONTAINERS[name]
    monkeypatch.setattr(machine, "_PROC", imitate_cgroups(tmp_path, *layout))
    settings = Settings()
    assert machine.usable_cores() == n_cores
    assert settings.workers == min(n_cores, 4)
    assert settings.max_fit_memory == 0.75 * n_gib * GIB


@pytest.mark.slow
def test_a_server_keeps_to_its_container(monkeypatch, tmp_path):
    limits = {"cpu.max": "100000 100000", "memory.max": 400 << 20}
    proc = imitate_cgroups(tmp_path, "0::/", V2, limits)
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib\nfrom sparsetd._utils import machine\n"
        f"machine._PROC = pathlib.Path({str(proc)!r})"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    with probe_server(tmp_path / "store", workers="") as server:
        model = server.fit(server.upload(complete_episodes(100, 10).arrays()), gamma=0.9)

        def ask(then):
            params = Probe(tmp_path / then, then=then).parameters
            return expect(200, server.get(f"/models/{model['id']}/probe", params=params))

        assert ask("count threads") == {"passes": 1, "arrow": 1}
        assert "300.0MiB" in ask("swell")["reason"]


@pytest.fixture
def accelerate(host, monkeypatch, tmp_path):
    """threadpoolctl finds no BLAS, and there is no /proc."""
    nothing = ThreadpoolController().select(internal_api="accelerate")
    monkeypatch.setattr(threads, "blas", lambda: nothing)
    monkeypatch.setattr(machine, "_PROC", tmp_path / "absent")
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)


def test_passes_run_side_by_side_with_accelerate(accelerate):
    together = threading.Barrier(4, timeout=10)

    def meet_the_others(_):
        together.wait()
        return threads.thread_count()

    assert threads.thread_map(meet_the_others, range(4)) == [1] * 4
    assert threads.thread_count() == 16


def test_limits_on_threads_hold_with_accelerate(accelerate, monkeypatch):
    with threads.limit_threads(3):
        assert threads.thread_count() == 3
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "2")
    assert threads.thread_count() == 2


@pytest.mark.parametrize(("status", "expected"), [(0, GIB), (-1, 9 * GIB)])
def test_mapped_files_are_not_memory_on_macos(monkeypatch, status, expected):
    def proc_pid_rusage(pid, flavor, reference):
        assert (pid, flavor) == (42, 0)
        # A uuid and ten counters, of which the seventh is resident and the eighth the footprint.
        usage = struct.pack("16s10Q", b"uuid", 1, 2, 3, 4, 5, 6, 9 * GIB, GIB, 7, 8)
        memoryview(reference._obj).cast("B")[:] = usage
        return status

    library = SimpleNamespace(proc_pid_rusage=proc_pid_rusage)
    monkeypatch.setattr(memory, "_c_library", lambda: library)
    usage = SimpleNamespace(rss=9 * GIB, vms=400 * GIB, pfaults=0, pageins=0)
    assert memory.private_bytes(SimpleNamespace(pid=42, memory_info=lambda: usage)) == expected
    memory.release_free_memory()  # That library has no malloc_trim.
