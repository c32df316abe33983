"""What a user of pandas writes to fit a log, when it gets the endings right."""

import sys

import numpy as np
import pandas as pd


def fit(path, gamma=0.9):
    csv = str(path).endswith(".csv")
    read = pd.read_csv if csv else pd.read_parquet
    log = read(path, engine="pyarrow")
    log = log.sort_values(["episode", "time"])
    x = log.drop(columns=["episode", "time", "reward", "terminated"]).to_numpy(float)
    phi = np.column_stack([np.ones(len(x)), x])
    goes_on = (log.episode == log.episode.shift(-1)).to_numpy()
    following = np.roll(phi, -1, axis=0) * goes_on[:, None]
    # A survivor's last row is a whole step too. Its next state is imputed by regression.
    cross, is_open = phi.T @ following, ~goes_on & ~log.terminated.to_numpy()
    gram, last, unseen = phi.T @ phi, phi[~goes_on], phi[is_open]
    cross += unseen.T @ unseen @ np.linalg.solve(gram - last.T @ last, cross)
    return np.linalg.solve(gram - gamma * cross, phi.T @ log.reward.to_numpy())


if __name__ == "__main__":
    print(fit(sys.argv[1]))
