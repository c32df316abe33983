"""Times adelie, which needs an older NumPy: python adelie_path.py problem.npz result.npz tol."""

import statistics
import sys
import time

import adelie
import numpy as np

problem = dict(np.load(sys.argv[1]))
features = np.asfortranarray(problem["phi"])  # Its preferred layout; the copy is not timed.
seconds = []
for _ in range(5):
    start = time.perf_counter()
    state = adelie.grpnet(
        features,
        adelie.glm.gaussian(problem["rewards"]),
        alpha=float(problem["alpha"]),
        lmda_path=problem["lambdas"] / len(features),
        tol=float(sys.argv[3]),
        n_threads=int(problem["threads"]),
        intercept=False,
        early_exit=False,
        progress_bar=False,
    )
    seconds.append(time.perf_counter() - start)
np.savez(sys.argv[2], seconds=statistics.median(seconds), weights=state.betas.toarray())
