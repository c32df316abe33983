"""Runs `sparsetd ARGUMENTS`, or a script, with the limits that Python has on Windows.

It lacks the Unix modules and functions, makes no symbolic links, and neither deletes nor renames a
file that is open or mapped. Our own code may not rely on the default encoding.
"""

import contextlib
import importlib
import mmap
import os
import runpy
import signal
import sys
import warnings
from pathlib import Path

os.supports_dir_fd.clear()  # Then shutil deletes by path.

# These pick their Linux code as they are imported, and sys.platform stays as it is.
for name in "asyncio", "numpy", "psutil":
    importlib.import_module(name)

UNIX_MODULES = "fcntl grp pty pwd readline resource syslog termios tty uvloop"
UNIX_NAMES = {
    os: "O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK chown fchown fdatasync fork getegid geteuid "
    "getgid getloadavg getpgid getpriority getuid killpg mkfifo nice posix_fadvise posix_fallocate "
    "pread preadv pwrite register_at_fork sched_getaffinity sendfile setpriority setsid statvfs "
    "sync sysconf uname wait",
    mmap: "MADV_DONTNEED MADV_SEQUENTIAL MADV_WILLNEED MAP_ANONYMOUS MAP_PRIVATE MAP_SHARED "
    "PROT_READ PROT_WRITE",
    signal: "SIGALRM SIGCHLD SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR1 SIGUSR2 alarm pthread_sigmask "
    "setitimer",
}


def files_in_use():
    mappings = Path("/proc/self/maps").read_text("utf-8").splitlines()
    paths = {line.split(maxsplit=5)[-1] for line in mappings}
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            paths.add(os.readlink(descriptor))
    return paths


def refuse_what_windows_does(event, arguments):
    if event == "os.symlink":
        raise OSError("A required privilege is not held by the client")
    if event in ("os.remove", "os.rename"):
        for path in arguments[: 1 if event == "os.remove" else 2]:
            if os.path.realpath(os.fsdecode(path)) in files_in_use():
                raise PermissionError(f"{path} is being used by another process")


sys.modules.update(dict.fromkeys(UNIX_MODULES.split()))
# Only the tests' Selenium brings trio, but httpx would import it, and it would run its Linux code.
sys.modules["trio"] = None
for module, names in UNIX_NAMES.items():
    for name in names.split():
        delattr(module, name)
sys.addaudithook(refuse_what_windows_does)
warnings.simplefilter("ignore", EncodingWarning)
warnings.filterwarnings("error", category=EncodingWarning, module="sparsetd.*")

del sys.argv[0]
if sys.argv[0] == "sparsetd":
    from sparsetd_service.cli.main import app

    app(prog_name="sparsetd")
else:
    runpy.run_path(sys.argv[0], run_name="__main__")
