"""The features that belong to a whole period, and not to one of its rows."""

from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, row_slices
from sparsetd.data.layout import Role
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.steps import Log, Steps
from sparsetd.readers.tables.scratch import Scratch


def summed_features(scan: Scan, roles: Roles) -> list[int]:
    """The positions in a state of the columns that are `summed`."""
    features = [feature for feature, j in enumerate(roles.features) if j in roles.summed]
    for feature in features:
        if scan.columns[feature].kind == "category":
            raise InputError(
                f"summed lists {quoted(scan.columns[feature].name)}, which holds labels; only "
                "numbers and flags add up.",
                cause=f"Column {quoted(scan.columns[feature].name)} holds labels, which cannot be "
                "added up.",
            )
    return features


def period_sums(
    states: Floats, features: list[int], rows: Steps, bins: Indices, n_bins: int
) -> dict[int, Floats]:
    """For each of `features`, its sum over the `rows` in each bin. A blank adds nothing."""
    return {
        feature: np.bincount(bins, np.nan_to_num(states[rows.state_index, feature]), n_bins)
        for feature in features
    }


def with_period_features(
    log: Log, states: Floats, roles: Roles, sums: dict[int, Floats], scratch: Scratch
) -> tuple[Log, Floats]:
    """Put the `sums` into the states. A reward or a time that is a feature becomes the period's.

    Each step of the resampled log then needs a row of its own in the matrix of states.
    """
    steps = log.steps
    values_by_role: dict[Role, Floats] = {"reward": steps.reward, "time": steps.time}
    values_by_feature = sums | {
        roles.features.index(j): values_by_role[role]
        for role, j in roles.columns.items()
        if j in roles.features and role not in roles.operands
    }
    if not values_by_feature:
        return log, states

    # After the steps' own states come those that a later batch would carry forward.
    last_steps = np.flatnonzero(steps.is_last)
    of_step = np.append(np.arange(len(steps)), last_steps)
    sources = np.append(steps.state_index, steps.latest_index[last_steps])

    def period_states(rows: slice) -> Floats:
        block = states[sources[rows]]
        for feature, values in values_by_feature.items():
            block[:, feature] = values[of_step[rows]]
        return block

    n_features = states.shape[1]
    scratch.require_room(states.itemsize * len(sources) * n_features)
    new_states = scratch.stack(map(period_states, row_slices(len(sources), n_features)))
    new_states = new_states.reshape(len(sources), n_features)
    latest = np.arange(len(steps))
    latest[last_steps] = len(steps) + np.arange(len(last_steps))
    new_steps = replace(steps, state_index=np.arange(len(steps)), latest_index=latest)
    return replace(log, steps=new_steps), new_states
