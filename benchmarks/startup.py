"""New processes, from their start to their first answer, beside importing scikit-learn."""

import os
import subprocess
import sys

from benchmarks.measure import race, race_header, timed
from tests.support.server import COMMAND

FIRST_FIT = """
import numpy as np, sparsetd
phi = np.random.default_rng(0).normal(size=(201, 10))
model = sparsetd.fit(phi[:-1], phi[1:], phi[:-1, 0] + phi[1:, 1], gamma=0.5)
assert model.weights[0] > 0.5
"""
# An installed package has its bytecode.
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def _seconds(*command):
    subprocess.check_output(command, env=ENV)
    return timed(lambda: subprocess.check_output(command, env=ENV), 5)[0]


def run():
    race_header()
    theirs = _seconds(sys.executable, "-c", "import sklearn.linear_model")
    for work, command in (
        ("`import sparsetd` and a default fit of 200 × 10", (sys.executable, "-c", FIRST_FIT)),
        ("`sparsetd --help`", (COMMAND, "--help")),
    ):
        race(work, "`import sklearn.linear_model`", theirs, _seconds(*command), 1)
