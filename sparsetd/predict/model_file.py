"""A value function as named arrays, for the database and for downloaded files.

Models of every release are read, so a name here never changes.
"""

from collections.abc import Mapping

import numpy as np
from pydantic import TypeAdapter

from sparsetd._utils.arrays import Array, Floats
from sparsetd.bases.basis import Basis
from sparsetd.predict.action_values import ActionValues
from sparsetd.predict.background import Background
from sparsetd.predict.network import Network
from sparsetd.predict.partition import BehaviourTree, TabularPartition
from sparsetd.predict.profile import Profile
from sparsetd.predict.provenance import Provenance
from sparsetd.predict.steps import Steps
from sparsetd.predict.support import Support
from sparsetd.predict.value_function import ValueFunction

_NAMES = TypeAdapter(list[str])


def to_arrays(function: ValueFunction) -> dict[str, Array]:
    """Everything in `function`, under the names that a model file gives it."""
    arrays: dict[str, Array] = {
        "weights": function.weights,
        "low": function.low,
        "high": function.high,
        "spread_columns": function.covariance_columns,
        "spread": function.covariance_factor,
    }
    if function.actions:
        arrays |= action_arrays(function.actions)
    if function.basis:
        arrays["basis"] = _byte_array(function.basis.model_dump_json().encode())
    if function.value_range:
        arrays["value_range"] = np.array(function.value_range)
    if function.possible_range:
        arrays["possible_range"] = np.array(function.possible_range)
    if function.steps:
        arrays["steps"] = _byte_array(function.steps.model_dump_json().encode())
    arrays |= profile_arrays(function)
    if function.given_names:
        arrays["given_names"] = _byte_array(_NAMES.dump_json(function.given_names))
    return arrays


def from_arrays(stored: Mapping[str, Array]) -> ValueFunction:
    """The value function that `to_arrays` stored. It keeps no reference to `stored`."""
    arrays = {name: np.array(stored[name]) for name in stored}
    basis = None
    if "basis" in arrays:
        basis = Basis.model_validate_json(arrays["basis"].tobytes())
    given_names = None
    if "given_names" in arrays:
        given_names = _NAMES.validate_json(arrays["given_names"].tobytes())
    profile = None
    if "profile" in arrays:
        profile = Profile.model_validate_json(arrays["profile"].tobytes())
    return ValueFunction(
        profile=profile,
        background=Background.from_arrays(arrays),
        weights=arrays["weights"],
        low=arrays["low"],
        high=arrays["high"],
        covariance_columns=arrays["spread_columns"],
        covariance_factor=arrays["spread"],
        basis=basis,
        given_names=given_names,
        value_range=_read_range(arrays, "value_range"),
        possible_range=_read_range(arrays, "possible_range"),
        steps=Steps.model_validate_json(arrays["steps"].tobytes()) if "steps" in arrays else None,
        actions=_read_actions(arrays) if "provenance" in arrays else None,
    )


def profile_arrays(function: ValueFunction) -> dict[str, Array]:
    """The arrays in which a model keeps what it needs of its dataset."""
    if not (function.profile and function.background):
        return {}
    profile = _byte_array(function.profile.model_dump_json().encode())
    return {"profile": profile, **function.background.to_arrays()}


def action_arrays(values: ActionValues) -> dict[str, Array]:
    """The arrays that action values add to a model's file."""
    return {
        "provenance": _byte_array(values.provenance.model_dump_json(exclude_unset=True).encode()),
        **_regressor_arrays(values.model),
        **_partition_arrays(values.cells),
        "support.counts": values.support.counts,
        "support.least": values.support.min_support,
        "support.tolerance": values.support.tolerance,
        "support.delays": values.support.delays,
    }


def _read_range(arrays: Mapping[str, Array], name: str) -> tuple[float, float] | None:
    return tuple(arrays[name].tolist()) if name in arrays else None


def _read_actions(arrays: Mapping[str, Array]) -> ActionValues:
    return ActionValues(
        provenance=Provenance.model_validate_json(arrays["provenance"].tobytes()),
        model=_read_regressor(arrays),
        cells=_read_partition(arrays),
        support=Support(
            counts=arrays["support.counts"],
            min_support=arrays["support.least"],
            tolerance=arrays["support.tolerance"],
            delays=arrays["support.delays"],
        ),
    )


def _regressor_arrays(regressor: Floats | Network) -> dict[str, Array]:
    if not isinstance(regressor, Network):
        return {"action_weights": regressor}
    return {
        "network.first": regressor.input_weights,
        "network.offsets": regressor.action_biases,
        **{f"network.layers.{number}": layer for number, layer in enumerate(regressor.layers)},
    }


def _read_regressor(arrays: Mapping[str, Array]) -> Floats | Network:
    if "action_weights" in arrays:
        return arrays["action_weights"]
    n_layers = sum(name.startswith("network.layers.") for name in arrays)
    return Network(
        input_weights=arrays["network.first"],
        action_biases=arrays["network.offsets"],
        layers=[arrays[f"network.layers.{number}"] for number in range(n_layers)],
    )


def _partition_arrays(partition: TabularPartition | BehaviourTree) -> dict[str, Array]:
    if isinstance(partition, TabularPartition):
        return {
            "table.direction": partition.direction,
            "table.keys": partition.keys,
            "table.tolerance": partition.tolerance,
        }
    return {
        "tree.directions": partition.directions,
        "tree.tests": partition.direction_of_node,
        "tree.limits": partition.thresholds,
        "tree.children": partition.children,
    }


def _read_partition(arrays: Mapping[str, Array]) -> TabularPartition | BehaviourTree:
    if "table.keys" in arrays:
        return TabularPartition(
            direction=arrays["table.direction"],
            keys=arrays["table.keys"],
            tolerance=arrays["table.tolerance"],
        )
    return BehaviourTree(
        directions=arrays["tree.directions"],
        direction_of_node=arrays["tree.tests"],
        thresholds=arrays["tree.limits"],
        children=arrays["tree.children"],
    )


def _byte_array(text: bytes) -> Array:
    return np.frombuffer(text, np.uint8)
