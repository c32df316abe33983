"""The two layouts of d3rlpy's HDF5 files, as a group of arrays for each episode."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsetd.errors import InputError

FIELDS = ("observations", "actions", "rewards", "terminated")


def episode_groups(file: Any) -> Iterator[dict[str, Any]]:
    """The `FIELDS` of each episode in an open file, as far as it has them."""
    return _first_format_groups(file) if "terminals" in file else _second_format_groups(file)


def _second_format_groups(file: Any) -> Iterator[dict[str, Any]]:
    """Episode 3 has rewards_3, and if its observations are tuples, observations_3_0 and so on."""
    for number in range(int(file["num_episodes"][()])):
        group = {name: file[f"{name}_{number}"] for name in FIELDS if f"{name}_{number}" in file}
        keys = (f"observations_{number}_{j}" for j in itertools.count())
        present = itertools.takewhile(lambda key: key in file, keys)
        components = {f"_index_{j}": file[key] for j, key in enumerate(present)}  # As in Minari.
        yield group | {"observations": components} if components else group


def _first_format_groups(file: Any) -> Iterator[dict[str, Any]]:
    """All steps are end to end, with flags on the last of each episode."""
    if "discrete_action" in file and "version" not in file:
        raise InputError(
            "The file is from before d3rlpy 1.0 and does not say which step a reward belongs to; "
            "give its arrays as observations, next_observations and rewards."
        )
    steps = {name: file[name][()] for name in ("observations", "actions", "rewards")}
    terminals = np.ravel(file["terminals"]).astype(bool)
    for name, values in steps.items():
        if len(values) != len(terminals):
            raise InputError(f"The file has {len(values)} {name} but {len(terminals)} terminals.")
    is_last = terminals.copy()
    for name in "episode_terminals", "timeouts":
        if name in file:
            is_last |= np.ravel(file[name]).astype(bool)
    is_last[-1:] = True
    for start, stop in itertools.pairwise([0, *(np.flatnonzero(is_last) + 1)]):
        group = {name: values[start:stop] for name, values in steps.items()}
        yield group | {"terminated": terminals[stop - 1]}
