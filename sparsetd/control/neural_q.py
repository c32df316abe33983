"""Neural fitted Q iteration (Riedmiller, 2005), with scikit-learn's multilayer perceptron.

The network reads x(s) and an indicator of the action. Its targets are clipped to the returns that
the rewards allow, and standardized. There is no fixed point to certify.
"""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Matrix, reciprocal, row_slices
from sparsetd._utils.threads import blas
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.fitted_q import bellman_target_sums
from sparsetd.control.policy import Policy
from sparsetd.control.q_fit import QFit
from sparsetd.control.training_set import TrainingSet
from sparsetd.errors import Diagnostic, FitError
from sparsetd.predict.network import Network

DEFAULT_HIDDEN = [32, 32]

_MIN_ITERATIONS = 20
_MAX_ITERATIONS = 100
_NEGLIGIBLE_DISCOUNT = 1e-3
"""Each iteration looks one step further, so within those limits they run until γᵗ is this small."""

_CONVERGED_CHANGE = 1e-4
"""Iteration stops early if the targets move by less than this many standard deviations."""

_MAX_FULL_BATCH_PAIRS = 2000
"""Up to this many pairs are fitted by L-BFGS, and more by a pass of Adam in each iteration."""

_MAX_DENSE_INPUTS = 200
"""Sparse features up to this width are faster to train on as a dense matrix."""

_FAR_CLIPPED = 0.1
_MAX_FAR_CLIPPED_FRACTION = 0.25
"""The fit has diverged if this fraction of its targets is clipped by that much of the bound."""


def neural_fitted_q(training: TrainingSet, policy: Policy | None) -> QFit:
    """Fit a network to Q of `policy`, or else of the greedy policy."""
    mdp = training.mdp
    data = training.data
    features = data.states.features
    regressor = _Regressor(mdp)
    low, high = data.problem.statistics.returns.value_range(data.gamma)
    q = np.full((len(data.states), data.n_actions), np.clip(0, low, high), float)
    previous_targets: Floats = np.zeros(len(mdp.pairs))
    with warnings.catch_warnings(action="ignore"), blas().limit(limits=1):
        for iteration in range(_n_iterations(data.gamma)):
            unclipped_targets = bellman_target_sums(training, policy, q) / mdp.counts
            targets = np.clip(unclipped_targets, low, high)
            network = regressor.fit(targets)
            q = np.vstack([network.q(features[rows]) for rows in row_slices(len(q), 64)])
            rms_change = np.sqrt(np.mean((targets - previous_targets) ** 2))
            change = float(rms_change / regressor.target_scale.deviation)
            previous_targets = targets
            if change < _CONVERGED_CHANGE and iteration >= _MIN_ITERATIONS:
                break
    bound = max(abs(low), abs(high))
    clipped_fraction = np.mean(np.abs(unclipped_targets - targets) > _FAR_CLIPPED * bound)
    if clipped_fraction > _MAX_FAR_CLIPPED_FRACTION or not np.isfinite(q).all():
        raise FitError(
            f"Fitted Q diverged: {clipped_fraction:.0%} of the network's targets lie far past what "
            "the rewards allow. Use a smaller gamma, fewer hidden units, or the linear regressor."
        )
    message = (
        "A network has no fixed point to certify, so kkt_residual is null. Its last round "
        f"changed the targets by {100 * change:.2g}% of their spread. Judge it by policy_value."
    )
    return QFit(q, network, [Diagnostic("not_certified", message)])


def _n_iterations(gamma: float) -> int:
    if gamma == 0:
        return _MIN_ITERATIONS
    if gamma == 1:
        return _MAX_ITERATIONS
    horizon = math.log(_NEGLIGIBLE_DISCOUNT) / math.log(gamma)
    return int(np.clip(horizon, _MIN_ITERATIONS, _MAX_ITERATIONS))


@dataclass(frozen=True)
class _TargetScale:
    mean: float
    deviation: float

    @classmethod
    def of(cls, targets: Floats) -> _TargetScale:
        return cls(float(targets.mean()), float(targets.std() or np.abs(targets).max() or 1))


class _Regressor:
    """A perceptron on the pairs of an empirical MDP, warm-started on each new set of targets."""

    def __init__(self, mdp: EmpiricalMdp) -> None:
        from sklearn.neural_network import MLPRegressor  # It comes only with an extra.

        options = mdp.data.problem.options
        self._input_scale = _input_scale(mdp.pairs.state_features, mdp.data.n_rows)
        self._inputs = _inputs(mdp, self._input_scale)
        # Our own choice: by their counts, common pairs would leave rare ones all but unfitted.
        root_counts = np.sqrt(mdp.counts)
        self._pair_weights = root_counts / root_counts.mean()
        self._full_batch = len(mdp.pairs) <= _MAX_FULL_BATCH_PAIRS
        self._mlp = MLPRegressor(
            hidden_layer_sizes=options.hidden or DEFAULT_HIDDEN,
            solver="lbfgs" if self._full_batch else "adam",
            max_iter=25,
            tol=1e-7,
            alpha=1e-4,
            batch_size=256,
            learning_rate_init=2e-3,
            warm_start=self._full_batch,
            random_state=np.random.RandomState(options.seed % 2**32),
        )
        self._is_fitted = False
        self.target_scale = _TargetScale(mean=0.0, deviation=1.0)

    def fit(self, targets: Floats) -> Network:
        """Train further on a target for each pair, and return the network in the targets' units."""
        scale = _TargetScale.of(targets)
        if self._is_fitted:
            self._preserve_outputs(self.target_scale, scale)
        self.target_scale = scale
        standardized = (targets - scale.mean) / scale.deviation
        train = self._mlp.fit if self._full_batch else self._mlp.partial_fit
        train(self._inputs, standardized, sample_weight=self._pair_weights)
        self._is_fitted = True
        return self._network()

    def _preserve_outputs(self, old: _TargetScale, new: _TargetScale) -> None:
        """Rescale the last layer to keep Q as it is, as in Pop-Art (van Hasselt et al., 2016)."""
        self._mlp.coefs_[-1] *= old.deviation / new.deviation
        self._mlp.intercepts_[-1] *= old.deviation / new.deviation
        self._mlp.intercepts_[-1] += (old.mean - new.mean) / new.deviation

    def _network(self) -> Network:
        """The perceptron as plain arrays, with the scales of inputs and targets folded in."""
        input_weights, *weights = self._mlp.coefs_
        input_biases, *biases = self._mlp.intercepts_
        layers = [np.vstack(layer) for layer in zip(weights, biases, strict=True)]
        layers[-1] *= self.target_scale.deviation
        layers[-1][-1] += self.target_scale.mean
        n_features = len(self._input_scale)
        return Network(
            input_weights=input_weights[:n_features].T * self._input_scale,
            action_biases=input_weights[n_features:] + input_biases,
            layers=layers,
        )


def _input_scale(features: Matrix, n_rows: int) -> Floats:
    """Factors that give dense columns a root mean square of 1, and sparse ones a maximum of 1."""
    if sp.issparse(features):
        return reciprocal(abs(features).max(axis=0).toarray().ravel())
    return np.full(features.shape[1], math.sqrt(n_rows))


def _inputs(mdp: EmpiricalMdp, input_scale: Floats) -> Matrix:
    """A row for each pair: the scaled features of its state, then an indicator of its action."""
    pairs = mdp.pairs
    features = sp.csr_array(pairs.state_features[pairs.states] * input_scale)
    indicators = sp.csr_array(sp.eye_array(pairs.n_actions))[pairs.actions]
    inputs = sp.hstack([features, indicators], "csr")
    if pairs.is_sparse and pairs.block_size > _MAX_DENSE_INPUTS:
        return inputs
    return inputs.toarray()
