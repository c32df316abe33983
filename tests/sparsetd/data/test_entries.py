from dataclasses import dataclass

import numpy as np
import pytest

from sparsetd.data.entries import Entries, constant


@dataclass(frozen=True)
class Table(Entries):
    varying: np.ndarray
    number: np.ndarray
    bits: np.ndarray


@pytest.mark.parametrize("index", [[4, 0, 0, 2, 1, 1], [True, False, False, True, True], [1], []])
def test_constant_columns_are_indexed_as_full_ones_and_stay_unstored(index):
    index = np.array(index, None if index else int)
    table = Table(np.arange(5.0), constant(np.int32(-1), 5), constant(np.zeros(3, np.uint8), 5))
    taken = table[index]
    for name, array in table.arrays().items():
        np.testing.assert_array_equal(getattr(taken, name), array.copy()[index], strict=True)
    assert not len(taken) or np.shares_memory(taken.number[:1], taken.number[-1:])
