"""Building a basis from the data, and applying it to batches."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import scipy.sparse as sp

from sparsetd._utils.arrays import Mask, Matrix, dense, row_slices, stack
from sparsetd.bases.basis import Basis
from sparsetd.bases.kinds import EXPANSIONS
from sparsetd.bases.measuring import measure_inputs
from sparsetd.bases.options import BasisOptions
from sparsetd.data.batches import converted
from sparsetd.data.layout import Column
from sparsetd.data.shape import is_tall
from sparsetd.data.transitions import Transitions
from sparsetd.data.views import LazyMatrix, Mapped, RowView

_HELD_CELLS = 1 << 22
"""Features that a fit can take row by row are held in memory only up to this many."""

_MAX_STATES_PER_ROW = 1.5
"""Below this it is cheaper to expand each stored state of a log once than φ and φ′ apart."""


def build_basis(
    options: BasisOptions, batches: Sequence[Transitions], columns: Sequence[Column], used: Mask
) -> Basis:
    """Build a basis on the `used` columns. `options` are those that `plan_basis` gave."""
    inputs = measure_inputs(batches, columns, used)
    expansion, names = EXPANSIONS[options.kind].build(options, inputs, batches)
    return Basis(inputs=inputs, expansion=expansion, names=number_repeats(names))


def with_features(
    batches: Sequence[Transitions], basis: Basis | None, n: int
) -> Sequence[Transitions]:
    """The batches with φ and φ′ as a fit reads them. Without a basis they hold features already.

    If the `n` rows are many and the fit needs only their moments, features are made on demand.
    """
    k = len(basis.names) if basis else batches[0].k
    sparse = basis.sparse if basis else sp.issparse(batches[0].phi)
    on_demand = not sparse and is_tall(n, k) and n * k > _HELD_CELLS
    if not on_demand:
        return [_with_held_features(basis, batch) for batch in batches]
    if not basis:
        return batches
    return converted(batches, functools.partial(_with_lazy_features, basis))


def _with_lazy_features(basis: Basis, batch: Transitions) -> Transitions:
    k = len(basis.names)
    return replace(
        batch,
        phi=Mapped(batch.phi, basis.of_states, k),
        phi_next=Mapped(batch.phi_next, basis.of_states, k),
    )


def _with_held_features(basis: Basis | None, batch: Transitions) -> Transitions:
    phi = batch.phi
    if basis and isinstance(phi, RowView) and len(phi.states) < _MAX_STATES_PER_ROW * batch.n:
        features = _held_features(basis, phi.states)
        return replace(batch, phi=features[phi.rows], phi_next=features[batch.phi_next.rows])
    return replace(
        batch, phi=_held_features(basis, phi), phi_next=_held_features(basis, batch.phi_next)
    )


def _held_features(basis: Basis | None, states: Matrix) -> Matrix:
    """The features of `states` as one matrix in memory, made block by block."""
    if not basis:
        return dense(states) if isinstance(states, LazyMatrix) else states
    if not basis.sparse:
        return dense(Mapped(states, basis.of_states, len(basis.names)))
    entries_per_row = states.shape[1] + 8  # A rough allowance for the tilings.
    blocks = row_slices(states.shape[0], entries_per_row, cells=1 << 20)
    return stack([basis.of_states(states[rows]) for rows in blocks])


def number_repeats(names: list[str]) -> list[str]:
    """The names, with " #2", " #3" and so on after those that have occurred before."""
    if len(set(names)) == len(names):
        return names
    counts = Counter[str]()
    numbered = []
    for name in names:
        counts[name] += 1
        numbered.append(name if counts[name] == 1 else f"{name} #{counts[name]}")
    return numbered
