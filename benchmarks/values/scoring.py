"""A model's values of the steps of another log, and their error."""

import numpy as np


def step_values(model, log, episodes, steps):
    """The value of each of `steps` of `episodes` in `log`, given the episode's earlier rows."""
    predictions = (
        model.predict(log, rows="all").astype({"episode": str}).set_index(["episode", "step"])
    )
    wanted = list(zip(map(str, episodes), steps, strict=True))
    return predictions["value"].loc[wanted].to_numpy()


def rmse(values, truth):
    return float(np.sqrt(np.mean((values - truth) ** 2)))
