"""Prints each benchmark as a Markdown table: python -m benchmarks [name ...]."""

import importlib
import platform
import sys

import numpy
import scipy
from threadpoolctl import threadpool_info

SECTIONS = (
    "paths",
    "service",
    "tables",
    "predictions",
    "feeds",
    "scale",
    "sizes",
    "hard_cases",
    "selection",
    "coverage",
    "segments",
    "logged_value",
    "state_values",
    "untuned",
    "policies",
    "policy_gains",
    "untuned_policies",
    "lspi",
    "pages",
    "cluster",
)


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
