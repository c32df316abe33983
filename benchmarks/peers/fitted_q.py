"""Fitted Q iteration with LightGBM: python fitted_q.py problem.npz result.npz.

After each number of `rounds` it reports the seconds so far, and on the greedy policy: its action in
each of the states `asked`, or without those its true value on CartPole.
"""

import sys
import time
from pathlib import Path

import lightgbm
import numpy as np

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.gains import physics

N_TREES = 30
N_ROLLOUTS = 200


class Regression:
    """Equal inputs are one weighted row, which gives the same squared loss at less cost."""

    def __init__(self, inputs, labels, n_threads, leaves, rows_in_leaf, n_trees=N_TREES):
        inputs, self.row, self.counts = np.unique(
            inputs, axis=0, return_inverse=True, return_counts=True
        )
        self.n_trees = n_trees
        self.parameters = {
            "num_leaves": leaves,
            "min_sum_hessian_in_leaf": rows_in_leaf,
            "learning_rate": 0.3,
            # The defaults would lump rare states together, and shrink the others.
            "min_data_in_leaf": 0,
            "min_data_in_bin": 1,
            "min_data_per_group": 1,
            "cat_smooth": 0,
            "cat_l2": 0,
            "max_cat_threshold": 512,
            "max_bin": 512 if labels else 255,
            "num_threads": n_threads,
            "force_col_wise": True,
            "verbose": -1,
        }
        self.data = lightgbm.Dataset(
            inputs, weight=self.counts, categorical_feature=labels, params=self.parameters
        )

    def fit(self, targets):
        self.data.set_label(np.bincount(self.row, targets) / self.counts)
        self.model = lightgbm.train(
            self.parameters, self.data, self.n_trees, keep_training_booster=True
        )

    def predict(self, inputs):
        return self.model.predict(inputs, num_threads=self.parameters["num_threads"])


class QFunction:
    """A model for each action, or one `shared` model that has the action as an input."""

    def __init__(self, states, actions, is_numbered, n_threads, shared, *trees):
        self.actions, self.shared = np.unique(actions), shared
        labels = [0] if is_numbered else []
        if shared:
            inputs, labels = np.column_stack([states, actions]), [*labels, states.shape[1]]
            self.parts = [(slice(None), Regression(inputs, labels, n_threads, *trees))]
        else:
            groups = [actions == action for action in self.actions]
            self.parts = [
                (rows, Regression(states[rows], labels, n_threads, *trees)) for rows in groups
            ]

    def fit(self, targets):
        for rows, part in self.parts:
            part.fit(targets[rows])

    def __call__(self, states):
        if not self.shared:
            return np.array([part.predict(states) for _, part in self.parts])
        inputs = (np.column_stack([states, np.full(len(states), each)]) for each in self.actions)
        return np.array([self.parts[0][1].predict(each) for each in inputs])


def report(q, asked):
    if len(asked):
        return q(asked).argmax(axis=0)

    def policy(columns, t):
        return q(np.column_stack(list(columns.values()))).argmax(axis=0)

    return physics.CARTPOLE.returns(policy, N_ROLLOUTS, physics.STEPS).mean()


def reports(problem):
    start = time.perf_counter()
    rounds = problem["rounds"].tolist()
    settings = bool(problem["is_numbered"]), int(problem["n_threads"]), *problem["model"].tolist()
    q = QFunction(problem["states"], problem["actions"], *settings)
    next_states, next_of_row = np.unique(problem["next_states"], axis=0, return_inverse=True)
    discounts, next_values = problem["gamma"] * ~problem["terminated"], 0.0
    for done in range(1, max(rounds) + 1):
        q.fit(problem["rewards"] + discounts * next_values)
        next_values = q(next_states).max(axis=0)[next_of_row]
        if done in rounds:
            seconds = time.perf_counter() - start
            yield seconds, report(q, problem["asked"])
            start = time.perf_counter() - seconds


if __name__ == "__main__":
    seconds, policies = zip(*reports(dict(np.load(sys.argv[1]))), strict=True)
    np.savez(sys.argv[2], seconds=seconds, reports=policies)
