import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def uv():
    """Runs uv, and returns what it printed."""

    def run(*arguments, cwd=None):
        command = [sys.executable, "-m", "uv", "--quiet", *arguments]
        return subprocess.run(
            command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    return run
