"""How much of the machine this process may use, which in a container its cgroups decide.

A cgroup's limit binds all groups below it, so the limit in force is the least on the way from the
process's own group up to the root. Versions 1 and 2 may both be mounted; see cgroups(7).
"""

import contextlib
import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROC = Path("/proc/self")
_UNIFIED = ""
"""Version 2 has one hierarchy, for which /proc/self/cgroup names no controller."""


@functools.cache
def usable_cores() -> int:
    """The cores of the process's affinity, or its CPU quota rounded up if that is less."""
    n_cores = os.process_cpu_count() or 1
    quotas = [_cpu_quota(folder) for folder in _cgroup_folders("cpu")]
    return math.ceil(min([n_cores, *quotas]))


def memory_limit() -> float:
    """The bytes past which the process's cgroups kill or throttle it; infinite if none do."""
    limits = [
        _positive_number(_read(folder / name))
        for folder in _cgroup_folders("memory")
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
    ]
    return min(limits, default=math.inf)


def _cpu_quota(folder: Path) -> float:
    """The cores' worth of time that one cgroup allows: its quota over its period."""
    quota, _, period = _read(folder / "cpu.max").partition(" ")
    if not quota:
        quota = _read(folder / "cpu.cfs_quota_us")
        period = _read(folder / "cpu.cfs_period_us")
    if math.isinf(_positive_number(period)):
        return math.inf
    return _positive_number(quota) / _positive_number(period)


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """The folders of the process's cgroups, and of their visible ancestors, for a controller."""
    groups = _own_groups()
    for hierarchy, mounted_group, mount_point in _cgroup_mounts(controller):
        group = groups.get(hierarchy)
        # A mount shows only the groups below its root, and ".." leads out of a namespace.
        if group and group.is_relative_to(mounted_group) and ".." not in group.parts:
            relative = group.relative_to(mounted_group)
            yield from (mount_point / each for each in (relative, *relative.parents))


def _own_groups() -> dict[str, PurePosixPath]:
    """The process's cgroup by controller, from lines such as `4:cpu,cpuacct:/docker/1f2e`."""
    lines = re.findall(r"^\d+:([^:\n]*):(.*)$", _read(_PROC / "cgroup"), re.MULTILINE)
    return {
        controller: PurePosixPath(group)
        for controllers, group in lines
        for controller in controllers.split(",")
    }


def _cgroup_mounts(controller: str) -> Iterator[tuple[str, str, Path]]:
    """The hierarchy, root group and mount point of each mount that may hold a controller."""
    # The fields of a line are in proc_pid_mountinfo(5).
    pattern = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$"
    mounts = re.findall(pattern, _read(_PROC / "mountinfo"), re.MULTILINE)
    for root, mount_point, file_system, options in mounts:
        hierarchy = _UNIFIED if file_system == "cgroup2" else controller
        if hierarchy == _UNIFIED or controller in options.split(","):
            yield hierarchy, _unescape(root), Path(_unescape(mount_point))


def _unescape(path: str) -> str:
    """A path of mountinfo, which writes spaces and backslashes as octal escapes."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)


def _positive_number(text: str) -> float:
    """The number in a cgroup's file. "max", -1 and a missing file all mean that there is none."""
    return int(text) if text.isdecimal() and int(text) else math.inf


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(path.read_bytes()).strip()
    return ""
