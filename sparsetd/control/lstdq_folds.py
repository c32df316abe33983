"""K-fold cross-validation of LSTDQ, by whole episodes, for the choice of λ."""

import functools

import numpy as np

from sparsetd._utils.arrays import Floats, Matrix, dense, row_slices
from sparsetd.control.block_moments import BlockMoments, FoldMoments
from sparsetd.control.empirical_mdp import SuccessorCounts
from sparsetd.control.lstdq import Lstdq
from sparsetd.control.lstdq_design import design_of
from sparsetd.control.lstdq_problem import LstdqProblem
from sparsetd.selection.folds import N_FOLDS, Folds, HeldOutProducts
from sparsetd.selection.lambda_returns import ReturnSums, discounted_cumsum
from sparsetd.systems.base import System


class LstdqFolds(Folds):
    """`Folds` whose systems and held-out predictions are those of one policy's Q."""

    def __init__(self, problem: LstdqProblem) -> None:
        super().__init__(problem)
        self._policy = problem.policy
        self._block_standardizer = problem.standardizer
        self._mdp = problem.training.mdp
        self._fold_of_row = self._fold_of_group[self._mdp.data.groups]
        self._block_moments: list[FoldMoments] = []
        is_held_out = [self._fold_of_row == fold for fold in range(N_FOLDS)]
        moments = problem.training.task.moments
        if moments.are_compact:
            moments.cross(self._policy)  # Each fold starts from this.
            self._block_moments = [FoldMoments(moments, mask) for mask in is_held_out]
            self._held_out_mdps = [each.held_out.mdp for each in self._block_moments]
        else:
            self._held_out_mdps = [self._mdp.subset(mask) for mask in is_held_out]

    def training(self, fold: int) -> System:
        moments: BlockMoments
        if self._block_moments:
            moments = self._block_moments[fold]
        else:
            moments = BlockMoments(self._mdp.subset(self._fold_of_row != fold))
        return Lstdq(design_of(moments, self._block_standardizer)).system(self._policy)

    def held_out(self, fold: int, weights: Matrix) -> HeldOutProducts:
        """PᵀP, PᵀD and PᵀR on the rows of `fold`, for the models in the rows of CSR `weights`."""
        if self._block_moments and self._weights_of_one is not None:
            return self._held_out_by_moments(fold, weights, self._weights_of_one)
        return self._held_out_by_rows(fold, weights)

    @functools.cached_property
    def _weights_of_one(self) -> Floats | None:
        """The actions' weights that make Q = 1 in every state; None without a constant feature."""
        data = self._mdp.data
        for column in data.states.constant_columns:
            levels = dense(data.states.features[:, column])
            if (levels == levels[0]).all():
                weights = np.zeros((data.n_actions + 1, data.states.n_features))
                weights[1:, column] = 1 / levels[0]
                return weights.ravel()
        return None

    def _held_out_by_moments(self, fold: int, weights: Matrix, one: Floats) -> HeldOutProducts:
        """P is a linear map of X, given the weights `one` of its constant."""
        moments = self._block_moments[fold].held_out
        level = self._problem.constant_value
        td_matrix = moments.td_matrix(self._policy)
        target = moments.reward_products - level * (td_matrix @ one)
        products = HeldOutProducts(moments.gram(), td_matrix, target)
        # The level may lie in any block, and is gathered in the actions' to cancel exactly.
        blocks = dense(weights).reshape(weights.shape[0], moments.mdp.data.n_actions + 1, -1)
        blocks[:, 1:] += blocks[:, :1]
        blocks[:, 0] = 0
        return products.transformed(np.vstack([one, blocks.reshape(weights.shape) - level * one]))

    @functools.cached_property
    def _held_out_successors(self) -> list[SuccessorCounts]:
        return [mdp.successors(self._policy) for mdp in self._held_out_mdps]

    def _held_out_by_rows(self, fold: int, weights: Matrix) -> HeldOutProducts:
        mdp = self._held_out_mdps[fold]
        successors = self._held_out_successors[fold]
        level = self._problem.constant_value
        n_models, n_weights = weights.shape
        q = np.ones((len(mdp.pairs), n_models + 1))
        next_q = np.ones((len(successors.next_pairs), n_models + 1))
        for models in row_slices(n_models, n_weights, 1 << 22):
            model_weights = dense(weights[models])
            q[:, 1:][:, models] = mdp.pairs.q(model_weights) - level
            next_q[:, 1:][:, models] = successors.next_pairs.q(model_weights) - level
        gram = (q.T * mdp.counts) @ q
        td_products = gram - mdp.data.gamma * (q.T @ (successors.counts @ next_q))
        reward_products = mdp.reward_sums @ q - level * td_products[:, 0]
        return HeldOutProducts(gram, td_products, reward_products)

    def return_sums(self, weights: Floats, decay: float) -> ReturnSums:
        """[X, 1]ᵀG of each fold, and GᵀG, for G the held-out returns less the level.

        Row f of `weights` is the model of fold f.
        """
        returns = self._tree_backup_returns(weights, decay) - self._problem.constant_value
        sums = []
        for mdp in self._held_out_mdps:
            pair_returns = mdp.sum_by_pair(mdp.weights * returns[mdp.rows])
            sums.append(np.append(mdp.pairs.feature_sums(pair_returns), pair_returns.sum()))
        return ReturnSums(np.array(sums), float(self._mdp.weights @ returns**2))

    def _tree_backup_returns(self, weights: Floats, decay: float) -> Floats:
        """The off-policy λ-return of each row by tree backup (Precup, Sutton and Singh, 2000).

        G_t − Q_t = δ_t + γ·decay·π(a_{t+1} | s_{t+1})·(G_{t+1} − Q_{t+1}), within the row's fold.
        """
        data = self._mdp.data
        policy = self._policy
        q = np.zeros(data.n_rows)
        td_errors = np.zeros(data.n_rows)
        for mdp, fold_weights in zip(self._held_out_mdps, weights, strict=True):
            pair_q = mdp.pairs.q(fold_weights)
            td_errors[mdp.rows] = mdp.td_errors(pair_q, policy.values(fold_weights), policy.points)
            q[mdp.rows] = pair_q[mdp.pair_of_row]
        next_actions = data.actions[data.next_row]
        next_probabilities = dense(policy.probabilities[policy.points.next, next_actions])
        stays_in_fold = self._fold_of_row[data.next_row] == self._fold_of_row
        traces = np.where(stays_in_fold, decay * data.gamma * next_probabilities, 0)
        return q + discounted_cumsum(td_errors, data.next_row, traces)
