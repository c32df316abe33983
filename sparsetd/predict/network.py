"""A small neural network of ReLU layers for Q, kept as plain arrays."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Matrix, dense


@dataclass(frozen=True)
class Network:
    """A multilayer perceptron for Q(s, a), whose input is φ(s) and an indicator of a.

    The first layer is `input_weights`·φ + `action_biases[a]`. Each later one is max(h, 0)·W + b.
    """

    input_weights: Floats
    """The weights of the first layer on φ, a row for each unit."""
    action_biases: Floats
    """The biases of the first layer, a row for each action."""
    layers: list[Floats]
    """The later layers: a row for each input, then the biases. The last has one output."""

    def q(self, phi: Matrix) -> Floats:
        """Q(s, a), with a row for each state and a column for each action."""
        state_term = dense(phi @ self.input_weights.T)
        q = np.empty((phi.shape[0], len(self.action_biases)))
        for action, biases in enumerate(self.action_biases):
            activations = state_term + biases
            for layer in self.layers:
                activations = np.maximum(activations, 0) @ layer[:-1] + layer[-1]
            q[:, action] = activations[:, 0]
        return q
