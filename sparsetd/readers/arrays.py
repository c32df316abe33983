"""The arrays of an upload, as features or as raw observations, into `Data`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsetd.data import checks
from sparsetd.data.batches import batch_metadata
from sparsetd.data.continuation import continue_episodes
from sparsetd.data.episodes import Episodes, find_episodes
from sparsetd.data.ids import ROUNDED, missing_ids, rounded_ids
from sparsetd.data.labels import Codebook
from sparsetd.data.layout import Column, Data, Layout
from sparsetd.data.observations import aligned, categorical_names, parse_observations
from sparsetd.data.transitions import Transitions, zero_rows
from sparsetd.data.visits import with_missing
from sparsetd.errors import InputError, quoted
from sparsetd.readers.decisions import DECISION_FIELDS, read_decisions

_FEATURE_FIELDS = ("phi", "phi_next")
_OBSERVATION_FIELDS = ("observations", "next_observations")
STATE_FIELDS = (_FEATURE_FIELDS, _OBSERVATION_FIELDS)
"""The two ways to send the states and the next states."""
ROW_FIELDS = (
    *_FEATURE_FIELDS,
    *_OBSERVATION_FIELDS,
    "rewards",
    "terminated",
    "episode",
    *DECISION_FIELDS,
)
"""The fields with an entry for each transition."""
FIELDS = (*ROW_FIELDS, "feature_names", "action_labels", "categorical")


@dataclass(frozen=True)
class _States:
    """The states and next states of an upload as numbers, which are yet to be checked."""

    states: Any
    next_states: Any
    names: Sequence[str] | None
    columns: list[Column] | None = None
    """Given if reading the observations has settled what kind each column is."""


def read_arrays(fields: Mapping[str, Any], earlier: Data | None = None) -> Data:
    """The arrays as the next batch after `earlier`, with the layout of the whole dataset."""
    fields = {name: value for name, value in fields.items() if value is not None}
    observed = _has_observations(fields)
    if earlier:
        _require_same_form(observed, earlier.layout)
    layout = earlier.layout if earlier else Layout(as_written=True)
    upload = _observed_states(fields, layout.columns) if observed else _feature_states(fields)
    batch = checked_transitions(
        upload.states,
        upload.next_states,
        rewards=fields["rewards"],
        terminated=fields.get("terminated"),
        episode=fields.get("episode"),
        earlier=earlier.batches if earlier else (),
        observed=observed,
    )
    _require_real_ids(batch.episodes)

    names = None if upload.names is None else checks.feature_names(upload.names, batch.k)
    if earlier:
        _require_same_names(names, layout.names(batch.k))
        names = layout.feature_names
    columns = None
    if observed:
        names = names or [f"x{j}" for j in range(batch.k)]
        columns = upload.columns or layout.columns or [Column(name=name) for name in names]
        columns = with_missing(columns, batch)

    codebook = Codebook(layout.actions or (), layout.as_written)
    decisions = read_decisions(fields, batch.n, codebook)
    if earlier and (layout.actions is None) != (decisions is None):
        raise InputError("actions must be in every batch of a dataset, or in none.")
    actions = codebook.labels if decisions else None
    layout = layout.model_copy(
        update={"feature_names": names, "columns": columns, "actions": actions}
    )
    return Data([replace(batch, decisions=decisions)], layout)


def checked_transitions(
    phi: Any,
    phi_next: Any,
    rewards: Any,
    terminated: Any = None,
    episode: Any = None,
    *,
    earlier: Sequence[Transitions] = (),
    loose: bool = False,
    observed: bool = False,
) -> Transitions:
    """Check the arrays and number their episodes, carrying on from the `earlier` batches.

    `loose` saves the search for episodes by making each row one. `observed` states are raw:
    they may have blanks, and one of all zeros is a state like any other.
    """
    field, next_field = _OBSERVATION_FIELDS if observed else _FEATURE_FIELDS
    phi = checks.feature_matrix(field, phi, blanks=observed)
    phi_next = checks.feature_matrix(next_field, phi_next, blanks=observed)
    n, k = phi.shape
    if phi_next.shape != phi.shape:
        raise InputError(
            f"{next_field} has {phi_next.shape[0]} rows and {phi_next.shape[1]} columns but "
            f"{field} has {n} and {k}; the two must have the same shape."
        )
    if earlier:
        _require_same_width(field, k, batch_metadata(earlier, 0).k)
    if sp.issparse(phi) != sp.issparse(phi_next):
        phi = sp.csr_array(phi, dtype=float)
        phi_next = sp.csr_array(phi_next, dtype=float)
    rewards = checks.number_column("rewards", rewards, n)
    if terminated is None:
        terminated = np.zeros(n, bool) if observed else zero_rows(phi_next)
    terminated = checks.flag_column("terminated", terminated, n)
    ids = None if episode is None else checks.label_column("episode", episode, n)
    episodes = Episodes.loose(n) if loose else find_episodes(phi, phi_next, terminated, ids)
    episodes = continue_episodes(episodes, phi, earlier)
    return Transitions(
        phi=phi, phi_next=phi_next, rewards=rewards, terminated=terminated, episodes=episodes
    )


def categorical_columns(fields: Mapping[str, Any]) -> list[str]:
    """The observations' columns that hold labels, by the user's word or by a frame's types."""
    listed = [str(name) for name in np.ravel(fields.get("categorical", ()))]
    return [*listed, *categorical_names(fields.get("observations"))]


def _require_real_ids(episodes: Episodes) -> None:
    missing = "every row needs an episode. Fill it in, or spell a real id in another way"
    for is_invalid, problem in (missing_ids, missing), (rounded_ids, ROUNDED):
        invalid = np.flatnonzero(is_invalid(episodes.ids))
        if len(invalid):
            number = episodes.number[episodes.ends[invalid[0]]]
            first_row = int((episodes.number == number).argmax())
            episode_id = quoted(episodes.ids[invalid[0]])
            raise InputError(f"episode row {first_row} is {episode_id}; {problem}.")


def _has_observations(fields: Mapping[str, Any]) -> bool:
    """Whether the states come as observations and not as features. Refuses missing fields."""
    has_features = any(name in fields for name in _FEATURE_FIELDS)
    has_observations = any(name in fields for name in _OBSERVATION_FIELDS)
    if has_features and has_observations:
        raise InputError("Send phi and phi_next, or observations and next_observations; not both.")
    state_fields = _OBSERVATION_FIELDS if has_observations else _FEATURE_FIELDS
    for name in (*state_fields, "rewards"):
        if name not in fields:
            alternative = "" if has_features or has_observations else ", or else observations"
            raise InputError(f"{name}: this field is required{alternative}.")
    return has_observations


def _require_same_form(observed: bool, layout: Layout) -> None:
    if layout.reading and layout.reading.kind == "log":
        raise InputError("The dataset is a log, so every batch must be a table with its columns.")
    dataset_observed = layout.columns is not None
    if observed != dataset_observed:
        needed = _OBSERVATION_FIELDS if dataset_observed else _FEATURE_FIELDS
        raise InputError(f"Every batch of this dataset needs {' and '.join(needed)}.")


def _feature_states(fields: Mapping[str, Any]) -> _States:
    if "categorical" in fields:
        raise InputError("categorical names columns of observations; phi is used as it is.")
    phi = fields["phi"]
    return _States(phi, aligned(fields["phi_next"], phi), names=fields.get("feature_names"))


def _observed_states(fields: Mapping[str, Any], known: list[Column] | None) -> _States:
    """The observations as numbers. `known` has the dataset's columns, if it has earlier batches."""
    rows = fields["observations"]
    next_rows = aligned(fields["next_observations"], rows)
    names = fields.get("feature_names")
    categorical = categorical_columns(fields)
    observations = parse_observations("observations", rows)
    next_observations = parse_observations("next_observations", next_rows)
    all_numbers = not categorical and all(column.kind == "number" for column in known or ())
    if all_numbers and observations.matrix is not None and next_observations.matrix is not None:
        return _States(observations.matrix, next_observations.matrix, names=names)
    from sparsetd.readers.observations import read_observations  # Arrow is slow to import.

    states, next_states, columns = read_observations(
        observations, next_observations, names, categorical, known
    )
    return _States(states, next_states, names=[column.name for column in columns], columns=columns)


def _require_same_width(field: str, k: int, dataset_k: int) -> None:
    if k != dataset_k:
        raise InputError(
            f"{field} has {k} columns but the dataset has {dataset_k}; "
            "every batch needs the same features."
        )


def _require_same_names(names: list[str] | None, known: list[str]) -> None:
    if names is not None and names != known:
        j = next(j for j in range(len(known)) if names[j] != known[j])
        raise InputError(
            f"feature_names has {names[j]!r} at column {j} where the dataset has {known[j]!r}; "
            "every batch needs the same features in the same order."
        )
