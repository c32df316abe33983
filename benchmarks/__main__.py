"""Prints each benchmark as a Markdown table: python -m benchmarks [name ...]."""

import importlib
import platform
import sys

import numpy
import scipy
from threadpoolctl import threadpool_info

SPEED = (
    "default_fit",
    "tables",
    "logs",
    "lspi",
    "features",
    "startup",
    "service",
    "scale",
    "paths",
    "predictions",
    "feeds",
    "pages",
    "cluster",
)
ACCURACY = (
    "hard_cases",
    "selection",
    "coverage",
    "logged_value",
    "segments",
    "state_values",
    "untuned",
    "policy_gains",
    "untuned_policies",
    "policies",
)
SECTIONS = SPEED + ACCURACY


def main(names):
    if unknown := set(names) - set(SECTIONS):
        sys.exit(f"No benchmark {unknown.pop()}; choose among {', '.join(SECTIONS)}.")
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    print(
        f"Python {platform.python_version()}, NumPy {numpy.__version__}, SciPy "
        f"{scipy.__version__}, {blas['num_threads']} BLAS threads ({blas.get('architecture')} "
        "kernel)"
    )
    for name in names or SECTIONS:
        print(f"\n## {name}\n")
        importlib.import_module(f"benchmarks.{name}").run()


if __name__ == "__main__":
    main(sys.argv[1:])
