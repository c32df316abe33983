"""The one place where data becomes a `System`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Mask
from sparsetd.data.shape import Form
from sparsetd.data.transitions import TdRows
from sparsetd.systems.base import System
from sparsetd.systems.sparse import SparseSystem
from sparsetd.systems.standardizer import Standardizer
from sparsetd.systems.tall import Products, TallSystem
from sparsetd.systems.wide import WideSystem


@dataclass(frozen=True)
class SystemTypes:
    """The class for each form. Features with a structure of their own bring subclasses."""

    tall: Callable[..., System] = TallSystem
    wide: Callable[..., System] = WideSystem
    sparse: Callable[..., System] = SparseSystem


_PLAIN = SystemTypes()


def build_system(
    form: Form,
    standardizer: Standardizer,
    gamma: float,
    *,
    products: Callable[[], Products],
    rows: Callable[[], Sequence[TdRows]],
    left_out: Callable[[], Sequence[Mask]] | None = None,
    types: SystemTypes = _PLAIN,
) -> System:
    """The system in `form`, from its `products` or from its `rows` less those `left_out`.

    Only what the form needs is computed.
    """
    if form == "tall":
        return types.tall(products(), standardizer, gamma)
    batches = rows()
    if form == "wide":  # A mask spares a copy of the other rows.
        mask = np.concatenate(left_out()) if left_out else None
        return types.wide(batches, standardizer, gamma, mask)
    if left_out:
        masks = zip(batches, left_out(), strict=True)
        batches = [batch.take(np.flatnonzero(~mask)) for batch, mask in masks]
    return types.sparse(batches, standardizer, gamma)
