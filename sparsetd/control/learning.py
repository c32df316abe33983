"""Two ways to learn a policy from one training set: to the optimum, or by one cautious step.

Every further round of policy iteration trusts the features further from the data. One step of
improvement on the logged policy rests on that policy's own values alone, and is often the better
choice offline (Brandfonbrener et al., 2021).
"""

from dataclasses import dataclass

from sparsetd.control.evidence import Evidence
from sparsetd.control.methods import fit_by_lstdq, fit_q
from sparsetd.control.policy import Policy
from sparsetd.control.q_fit import QFit
from sparsetd.control.training_set import TrainingSet
from sparsetd.errors import FitError
from sparsetd.estimation.fixed_point import Hyperparameters


@dataclass(frozen=True)
class GreedyFit:
    """Action values, and the training set whose support their greedy policy keeps to."""

    training: TrainingSet
    q_fit: QFit
    is_cautious: bool = False

    @property
    def policy(self) -> Policy:
        """The greedy policy, which like a saved model has no action where a table has no rows."""
        training = self.training
        policy = training.constraint.greedy_policy(self.q_fit.q)
        return training.task.representation.estimable_part(policy, training.behaviour.covers)


def learn(
    training: TrainingSet, hyperparameters: Hyperparameters, lspi_tolerance: float = 0
) -> list[GreedyFit | FitError]:
    """The optimal fit or the reason why there is none, and then the cautious fit if it applies.

    It does under the basis auto, where the user has left the model to us.
    """
    problem = training.data.problem
    is_default_support = problem.options.min_support is None
    may_be_cautious = problem.auto is not None and not problem.options.iterates_values
    logged = None
    evidence = None
    if not problem.options.iterates_values:
        logged = fit_q(training, training.logged_policy, hyperparameters)
    if training.data.labels and (may_be_cautious or (is_default_support and _has_rare(training))):
        evidence = _evidence(training, logged, hyperparameters)

    bold = training
    if evidence and is_default_support:
        bold = training.supported_by(evidence.counts_with_clear_gains(training.task.min_support))
    fits: list[GreedyFit | FitError] = []
    try:
        fits.append(GreedyFit(bold, fit_q(bold, None, hyperparameters, lspi_tolerance, logged)))
    except FitError as error:
        fits.append(error)
    if may_be_cautious and logged and evidence:
        cautious = training.supported_by(evidence.cautious_counts(may_add=is_default_support))
        fits.append(GreedyFit(cautious, logged, is_cautious=True))
    return fits


def _has_rare(training: TrainingSet) -> bool:
    """Whether some action lacks support in a cell, but has the rows to show a clear gain there."""
    support = training.constraint.support
    is_rare = support.counts < support.threshold(support.counts.max(axis=1, keepdims=True))
    return bool((is_rare & (support.counts >= training.task.representation.min_telling_rows)).any())


def _evidence(
    training: TrainingSet, logged: QFit | None, hyperparameters: Hyperparameters
) -> Evidence | None:
    """None if it takes a fit of the logged policy that has no solution."""
    if logged is None:
        try:
            logged = fit_by_lstdq(training, training.logged_policy, hyperparameters)
        except FitError:
            return None
    return Evidence.of(training, logged.q)
