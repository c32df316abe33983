"""Prints each benchmark as a Markdown table: python -m benchmarks [name ...]."""

import platform
import sys

import numpy
import scipy
from threadpoolctl import threadpool_info

from benchmarks import hard_cases, paths, scale, service, sizes

SECTIONS = {"paths": paths, "service": service, "scale": scale, "sizes": sizes, "hard": hard_cases}

if unknown := set(sys.argv[1:]) - SECTIONS.keys():
    sys.exit(f"No benchmark {unknown.pop()}; choose among {', '.join(SECTIONS)}.")
blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
print(
    f"Python {platform.python_version()}, NumPy {numpy.__version__}, SciPy {scipy.__version__}, "
    f"{blas['num_threads']} BLAS threads ({blas.get('architecture')} kernel)"
)
for name in sys.argv[1:] or SECTIONS:
    print(f"\n## {name}\n")
    SECTIONS[name].run()
