"""The episodes in the files of Minari and d3rlpy, as the arrays of an upload.

An observation may be a dictionary or a tuple of arrays. Each array is a *component*, named by its
path, as in `arm.angle`. An observation that is a single array has one component, named "".
"""

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Array
from sparsetd.errors import InputError, MalformedError
from sparsetd.readers import d3rlpy_layouts
from sparsetd.readers.formats import minari_folder

_JPEG_START = (0xFF, 0xD8, 0xFF)
_JPEG_END = (0xFF, 0xD9)


@dataclass(frozen=True)
class _Episode:
    number: int
    observations: dict[str, Array]
    """A matrix for each component, with one row more than there are transitions."""
    actions: Array
    rewards: Array
    terminated: bool
    discrete_components: Collection[str] = ()
    """The components whose numbers are labels of states, not quantities."""

    @property
    def widths(self) -> dict[str, int]:
        return {name: matrix.shape[1] for name, matrix in self.observations.items()}

    @property
    def has_discrete_actions(self) -> bool:
        """Whether the action of each step is one whole number, which can serve as a label."""
        return self.actions.size == len(self.rewards) and bool((self.actions % 1 == 0).all())


def load_minari(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a Minari dataset as keyword arguments for `sparsetd.fit`.

    `path` is the dataset's folder, or its main_data.hdf5. Its storage is HDF5, Arrow or Parquet.
    """
    path = Path(path)
    if path.is_dir():
        folder = minari_folder(path) or path
        path = folder / "main_data.hdf5"
        if not path.is_file() and (folder / "metadata.json").is_file():
            return _load_minari_arrow(folder)
    with _open_hdf5(path) as file:
        return _transition_arrays(_minari_hdf5_episodes(file))


def load_d3rlpy(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a d3rlpy replay buffer as keyword arguments for `sparsetd.fit`.

    `path` is a file that d3rlpy 2's `ReplayBuffer.dump` or d3rlpy 1's `MDPDataset.dump` wrote.
    """
    with _open_hdf5(path) as file:
        return _transition_arrays(_d3rlpy_episodes(file))


def load_episodes(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a Minari dataset or a d3rlpy replay buffer, telling them apart by their contents."""
    if Path(path).is_dir():
        return load_minari(path)
    with _open_hdf5(path) as file:
        is_d3rlpy = "num_episodes" in file or "terminals" in file
        episodes = _d3rlpy_episodes(file) if is_d3rlpy else _minari_hdf5_episodes(file)
        return _transition_arrays(episodes)


@contextlib.contextmanager
def _open_hdf5(path: str | os.PathLike[str]) -> Iterator[Any]:
    try:
        import h5py
    except ImportError:
        raise InputError("Minari and d3rlpy files need h5py: pip install h5py.") from None
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    with _reporting_damage(path), h5py.File(path, "r") as file:
        yield file


@contextlib.contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turn a failure while a dataset is read into a `MalformedError`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise MalformedError(
            f"{path.name} is no Minari or d3rlpy file: {str(error)[:200]}."
        ) from None


def _load_minari_arrow(folder: Path) -> dict[str, Any]:
    from sparsetd.readers.minari_arrow import episode_groups  # HDF5 does not wait for Arrow.

    with _reporting_damage(folder):
        metadata = json.loads((folder / "metadata.json").read_bytes())
        if metadata.get("data_format") not in ("arrow", "parquet"):
            raise InputError(f"There is no file {folder / 'main_data.hdf5'}.")
        space = _observation_space(metadata)
        groups = episode_groups(folder, metadata["data_format"], space)
        return _transition_arrays(_minari_episodes(groups, space))


def _minari_hdf5_episodes(file: Any) -> Iterator[_Episode]:
    """Minari keeps its metadata beside the file, and before release 0.5 in it."""
    metadata_path = Path(file.filename).with_name("metadata.json")
    metadata = json.loads(metadata_path.read_bytes()) if metadata_path.is_file() else file.attrs
    group_names = [name for name in file if re.fullmatch(r"episode_\d+", name)]
    numbers = sorted(int(name.removeprefix("episode_")) for name in group_names)
    groups = ((number, file[f"episode_{number}"]) for number in numbers)
    return _minari_episodes(groups, _observation_space(metadata))


def _minari_episodes(
    groups: Iterable[tuple[int, Any]], space: dict[str, Any] | None
) -> Iterator[_Episode]:
    for number, group in groups:
        _require_fields(number, group, ("observations", "actions", "rewards", "terminations"))
        rewards = np.ravel(group["rewards"])
        terminations = np.ravel(group["terminations"])
        observations = dict(_components(group["observations"]))
        _require_length(number, observations, n_needed=len(rewards) + 1, n_steps=len(rewards))
        if terminations[:-1].any():
            raise InputError(
                f"Episode {number} is terminated at step {terminations.argmax()} but goes on."
            )
        yield _Episode(
            number=number,
            observations=observations,
            discrete_components=list(_discrete_components(group["observations"], space)),
            actions=_read_actions(group["actions"]),
            rewards=rewards,
            terminated=bool(terminations[-1:].any()),
        )


def _observation_space(metadata: Any) -> dict[str, Any] | None:
    """The Gymnasium space in a Minari dataset's metadata."""
    return json.loads(metadata["observation_space"]) if "observation_space" in metadata else None


def _discrete_components(node: Any, space: dict[str, Any] | None, name: str = "") -> Iterator[str]:
    """The names of the components under `node` whose space is Discrete or MultiDiscrete."""
    if _is_group(node):
        for key in node:
            subspace = _subspace(space, key) if space else None
            yield from _discrete_components(node[key], subspace, _child_name(name, key))
    elif space is None:
        if node.ndim == 1 and node.dtype.kind in "iu":  # A Box has an axis of its own.
            yield name
    elif space["type"] in ("Discrete", "MultiDiscrete"):
        yield name


def _subspace(space: dict[str, Any], key: str) -> Any:
    index = int(key.removeprefix("_index_")) if space["type"] == "Tuple" else key
    return space["subspaces"][index]


def _d3rlpy_episodes(file: Any) -> Iterator[_Episode]:
    """d3rlpy keeps no final observation, so the next state of an episode's last step is NaN."""
    for number, group in enumerate(d3rlpy_layouts.episode_groups(file)):
        _require_fields(number, group, d3rlpy_layouts.FIELDS)
        rewards = np.ravel(group["rewards"])
        terminated = bool(group["terminated"][()])
        observations = dict(_components(group["observations"]))
        _require_length(number, observations, n_needed=len(rewards), n_steps=len(rewards))
        for name, matrix in observations.items():
            blank_row = np.full_like(matrix[-1:], np.nan, np.float32)
            observations[name] = np.concatenate([matrix, blank_row])
        yield _Episode(
            number=number,
            observations=observations,
            actions=_read_actions(group["actions"]),
            rewards=rewards,
            terminated=terminated,
        )


def _require_fields(number: int, group: Any, fields: Iterable[str]) -> None:
    for field in fields:
        if field not in group:
            raise InputError(f"Episode {number} has no {field}; remove it or write it again.")


def _require_length(
    number: int, observations: dict[str, Array], n_needed: int, n_steps: int
) -> None:
    for matrix in observations.values():
        if len(matrix) != n_needed:
            raise InputError(
                f"Episode {number} has {len(matrix)} observations where its {n_steps} steps need "
                f"{n_needed}; remove it or write it again."
            )


def _is_group(node: Any) -> bool:
    return hasattr(node, "keys")


def _child_name(parent: str, key: str) -> str:
    return f"{parent}.{key}" if parent else key


def _components(node: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    """The name of each component under `node`, and its values flattened to one row a step."""
    if _is_group(node):
        for key in sorted(node):
            yield from _components(node[key], _child_name(name, key))
        return
    values = node[()]
    if values.dtype.kind not in "biuf" or _is_jpeg(values):
        raise InputError(
            "The observations are text or encoded images; only numbers can be read. Minari stores "
            "raw pixels with jpeg_encoding=False."
        )
    yield name, values.reshape(len(values), int(np.prod(values.shape[1:])))


def _is_jpeg(values: Array) -> bool:
    """Whether the rows are JPEG frames, which form a plain matrix if all have one length."""
    if values.dtype != np.uint8 or values.ndim != 2 or not len(values):
        return False
    return tuple(values[0, :3]) == _JPEG_START and tuple(values[0, -2:]) == _JPEG_END


def _read_actions(node: Any) -> Array:
    """An episode's actions; empty if each is a dictionary or a tuple."""
    return np.empty((0, 0)) if _is_group(node) else np.asarray(node)


def _column_names(component: str, width: int) -> list[str]:
    if not component:
        return [f"x{j}" for j in range(width)]
    return [f"{component}[{j}]" for j in range(width)] if width > 1 else [component]


def _transition_arrays(all_episodes: Iterable[_Episode]) -> dict[str, Any]:
    """The episodes end to end, with one row for each transition."""
    episodes = [episode for episode in all_episodes if len(episode.rewards)]
    if not episodes:
        raise InputError("The file holds no episode with a transition; is it of the other kind?")
    widths = episodes[0].widths
    for episode in episodes:
        if episode.widths != widths:
            raise InputError(f"Episode {episode.number} has observations of another shape.")

    trajectories = [np.hstack(list(episode.observations.values())) for episode in episodes]
    lengths = [len(episode.rewards) for episode in episodes]
    terminated = np.zeros(sum(lengths), bool)
    terminated[np.cumsum(lengths) - 1] = [episode.terminated for episode in episodes]
    next_observations = np.concatenate([trajectory[1:] for trajectory in trajectories])
    next_observations[terminated] = 0
    arrays = {
        "observations": np.concatenate([trajectory[:-1] for trajectory in trajectories]),
        "next_observations": next_observations,
        "rewards": np.concatenate([episode.rewards for episode in episodes]),
        "terminated": terminated,
        "episode": np.repeat([episode.number for episode in episodes], lengths),
    }

    names = {component: _column_names(component, width) for component, width in widths.items()}
    if list(widths) != [""]:
        arrays["feature_names"] = np.concatenate(list(names.values()))
    discrete = episodes[0].discrete_components
    if discrete:
        arrays["categorical"] = np.concatenate([names[component] for component in discrete])
    # Other actions are left out. State values can still be fitted, since they need none.
    if all(episode.has_discrete_actions for episode in episodes):
        actions = np.concatenate([episode.actions.ravel() for episode in episodes])
        arrays["actions"] = actions.astype(int)
    return arrays
