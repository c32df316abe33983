"""Planning a basis: its defaults and its size, which the shape of the data settles."""

import math
from collections.abc import Sequence

from sparsetd.bases.expansion import Size
from sparsetd.bases.kinds import EXPANSIONS
from sparsetd.bases.options import BasisOptions
from sparsetd.data.checks import MAX_FEATURES
from sparsetd.data.layout import Column
from sparsetd.data.shape import is_sparse, is_tall
from sparsetd.errors import InputError

MAX_BYTES = 4 << 30
"""The most that features may take, if a fit must hold them in memory."""
MAX_DENSE_FEATURES = 200_000

# Both Φ and Φ′ are held. An entry is a float64, and a sparse one has an int32 index too.
_DENSE_ENTRY_BYTES = 2 * 8
_SPARSE_ENTRY_BYTES = 2 * (8 + 4)


def plan_basis(options: BasisOptions, columns: Sequence[Column], n: int) -> BasisOptions:
    """`options` with their defaults for `n` rows of `columns`. Refuses a basis too large to fit."""
    expansion = EXPANSIONS[options.kind]
    options = options.model_copy(update=expansion.plan(options, columns, n))
    size = expansion.size(options, columns)
    if size is not None:
        _require_room(options.kind, size, n)
    return options


def _require_room(kind: str, size: Size, n: int) -> None:
    expansion = EXPANSIONS[kind]
    k = size.n_features
    if expansion.always_sparse or (k <= MAX_FEATURES and is_sparse(n, k, n * size.n_nonzero)):
        max_features = MAX_FEATURES
        n_bytes = _SPARSE_ENTRY_BYTES * n * size.n_nonzero
        held_in_memory = True
    else:
        max_features = MAX_DENSE_FEATURES
        n_bytes = _DENSE_ENTRY_BYTES * n * k
        held_in_memory = not is_tall(n, k)
    if k > max_features or (held_in_memory and n_bytes > MAX_BYTES):
        remedy = "fewer columns through features or ignore"
        if expansion.how_to_shrink:
            remedy = f"{expansion.how_to_shrink}, or {remedy}"
        raise InputError(
            f"This {kind} basis has {_format_count(k)} features, which on {n:,} rows take "
            f"{_format_count(n_bytes >> 30)} GiB; the limits are {max_features:,} features and "
            f"{MAX_BYTES >> 30} GiB. Use {remedy}."
        )


def _format_count(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"over 1e{int(math.log10(count))}"
