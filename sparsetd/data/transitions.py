"""The one type that every input format ends in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsetd.arrays import Floats, Mask, Matrix, row_slices
from sparsetd.data import checks
from sparsetd.data.episodes import Episodes, continue_episodes, find_episodes
from sparsetd.errors import InputError


@dataclass(frozen=True)
class Transitions:
    """One checked batch of (φ, φ′, r). The φ′ of a terminated row is kept but never used."""

    phi: Matrix
    phi_next: Matrix
    rewards: Floats
    terminated: Mask
    episodes: Episodes

    @property
    def n(self) -> int:
        return int(self.phi.shape[0])

    @property
    def k(self) -> int:
        return int(self.phi.shape[1])

    @classmethod
    def checked(
        cls,
        phi: Any,
        phi_next: Any,
        rewards: Any,
        terminated: Any = None,
        episode: Any = None,
        *,
        earlier: Sequence[Transitions] = (),
        loose: bool = False,
    ) -> Transitions:
        """Check the arrays and number their episodes, carrying on from the `earlier` batches.

        `loose` saves the search for episodes by making each row one.
        """
        phi = checks.feature_matrix("phi", phi)
        phi_next = checks.feature_matrix("phi_next", phi_next)
        n, k = phi.shape
        if phi_next.shape != phi.shape:
            raise InputError(
                f"phi_next has {phi_next.shape[0]} rows and {phi_next.shape[1]} columns but phi "
                f"has {n} and {k}; the two must have the same shape."
            )
        if earlier and k != earlier[0].k:
            raise InputError(
                f"phi has {k} columns but the dataset has {earlier[0].k}; "
                "every batch needs the same features."
            )
        if sp.issparse(phi) != sp.issparse(phi_next):
            phi, phi_next = sp.csr_array(phi, dtype=float), sp.csr_array(phi_next, dtype=float)
        rewards = checks.number_column("rewards", rewards, n)
        if terminated is None:
            terminated = _zero_rows(phi_next)
        terminated = checks.flag_column("terminated", terminated, n)
        ids = None if episode is None else checks.label_column("episode", episode, n)
        episodes = Episodes.loose(n) if loose else find_episodes(phi, phi_next, terminated, ids)
        return cls(phi, phi_next, rewards, terminated, continue_episodes(episodes, phi, earlier))


def _zero_rows(matrix: Matrix) -> Mask:
    if sp.issparse(matrix):
        return np.asarray(np.diff(matrix.indptr) == 0)
    zero: Mask = matrix[:, 0] == 0
    for rows in row_slices(*matrix.shape):
        if zero[rows].any():
            zero[rows] = ~matrix[rows].any(axis=1)
    return zero
