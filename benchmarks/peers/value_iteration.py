"""Fitted value iteration with LightGBM: python value_iteration.py problem.npz result.npz."""

import sys

import lightgbm
import numpy as np

N_TREES = 40
LEFT_OF_START = 0.01
"""The backups go on until the start, which is the best constant, has this weight."""


def values(problem, leaves, rows_in_leaf, random_splits):
    """Equal states are one weighted row, which gives the same squared loss at less cost."""
    states, state_of_row, counts = np.unique(
        problem["states"], axis=0, return_inverse=True, return_counts=True
    )
    next_states, next_of_row = np.unique(problem["next_states"], axis=0, return_inverse=True)
    discounts = problem["gamma"] * ~problem["terminated"]
    parameters = {
        "num_leaves": leaves,
        "min_sum_hessian_in_leaf": rows_in_leaf,
        "extra_trees": bool(random_splits),
        "min_data_in_leaf": 0,
        "min_data_in_bin": 1,
        "learning_rate": 0.25,
        "num_threads": 1,
        "force_col_wise": True,
        "verbose": -1,
    }
    labels = problem["labels"].tolist()
    data = lightgbm.Dataset(states, weight=counts, categorical_feature=labels, params=parameters)
    next_values = problem["rewards"].mean() / (1 - discounts.mean())
    for _ in range(int(np.log(LEFT_OF_START) / np.log(problem["gamma"])) + 1):
        targets = problem["rewards"] + discounts * next_values
        data.set_label(np.bincount(state_of_row, targets) / counts)
        model = lightgbm.train(parameters, data, N_TREES, keep_training_booster=True)
        next_values = model.predict(next_states, num_threads=1)[next_of_row]
    return model.predict(problem["queries"], num_threads=1)


if __name__ == "__main__":
    problem = dict(np.load(sys.argv[1]))
    np.savez(sys.argv[2], values=[values(problem, *trees) for trees in problem["trees"].tolist()])
