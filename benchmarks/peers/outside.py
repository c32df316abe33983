"""Runs a peer whose packages are in an environment of their own, which `make bench` installs."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

PYTHON = Path(__file__).parents[2] / ".venv-peers" / "bin" / "python"


def run_peer(name, **arrays):
    """The arrays that `python NAME.py problem.npz result.npz` makes of `arrays`."""
    with tempfile.TemporaryDirectory() as folder:
        problem = Path(folder, "problem.npz")
        result = Path(folder, "result.npz")
        np.savez(problem, **arrays)
        script = Path(__file__).with_name(f"{name}.py")
        subprocess.run([PYTHON, script, problem, result], check=True)
        with np.load(result) as file:
            return dict(file)
