"""The purchase models, timed from a file: python purchase_race.py problem.npz result.npz."""

import statistics
import sys
import time

import numpy as np
import pandas as pd
from purchase_models import bg_nbd, boosted

TARGET_MONTHS = 4


def read(path):
    log = pd.read_csv(path, parse_dates=["date"])
    return log.rename(columns={"customer_id": "customer", "dollar_value": "dollars"})


def timed(function, repeats):
    """The median seconds of `function`, and its last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


if __name__ == "__main__":
    problem = {name: value.item() for name, value in np.load(sys.argv[1]).items()}
    path = problem["path"]
    horizon = problem["horizon"]
    pipelines = {
        "lifetimes": lambda: bg_nbd(read(path), problem["last_day"], horizon),
        "lightgbm": lambda: boosted(read(path), horizon, TARGET_MONTHS),
    }
    results = {}
    for name, pipeline in pipelines.items():
        results[f"{name}_seconds"], results[name] = timed(pipeline, problem["repeats"])
    np.savez(sys.argv[2], **results)
