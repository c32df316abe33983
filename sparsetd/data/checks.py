"""Checks on arrays in bulk. Each error names the field and, where there is one, the row."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Array, Floats, Mask, Matrix, row_slices
from sparsetd.data.durations import durations_as_days
from sparsetd.data.labels import text_of_bytes
from sparsetd.errors import InputError, quoted

LARGEST_VALUE = 1e100
"""Sums of products of two such values stay far below the largest float64."""

SMALLEST_SCALE = 1e-100
"""The squares of a column much smaller than this would underflow."""

MAX_FEATURES = 2_000_000

CHANCE_RULE = "a propensity is the chance of the action that was taken, so above 0 and at most 1"

_LARGEST_CHANCE = 1 + 1e-6
"""A chance that was summed in float32 may pass 1 by rounding."""

_SURROGATES = range(0xD800, 0xE000)


def feature_matrix(field: str, value: Any, blanks: bool = False) -> Matrix:
    """`value` as a finite matrix with a row for each state. `blanks` allows NaN.

    It is dense or CSR as it came, and keeps its number type.
    """
    if sp.issparse(value):
        matrix = _canonical_csr(field, value)
    else:
        matrix = _real_array(field, value)
    if matrix.ndim and matrix.shape[0] == 0:
        raise InputError(f"{field} has no rows; send at least one.")
    if matrix.ndim != 2:
        raise InputError(
            f"{field} must be a matrix with one row for each state, but its shape is "
            f"{matrix.shape}; one state is written [[1, 2]], and one feature [[1], [2]]."
        )
    if not 0 < matrix.shape[1] <= MAX_FEATURES:
        raise InputError(
            f"{field} has {matrix.shape[1]} columns; send from 1 to {MAX_FEATURES:,} features."
        )
    _require_finite(field, matrix, blanks)
    return matrix


def number_column(field: str, value: Any, n: int) -> Floats:
    """One finite number for each of `n` rows."""
    column = _one_per_row(field, _real_array(field, value), n).astype(float, copy=False)
    _require_finite(field, column)
    return column


def chance_column(field: str, value: Any, n: int) -> Floats:
    """One number in (0, 1] for each of `n` rows, or NaN for a blank."""
    column = _one_per_row(field, _rectangular_array(field, value), n)
    if column.dtype.kind in "OSTU":
        for row, cell in enumerate(column.tolist()):
            if isinstance(cell, str | bytes) and not _spells_float(cell):
                raise InputError(
                    f"{field} row {row} is {quoted(cell)}; send a number such as 0.8, or null or "
                    "NaN if it is not known."
                )
    chances = _real_array(field, column).astype(float)
    invalid_rows = np.flatnonzero(invalid_chances(chances))
    if len(invalid_rows):
        row = int(invalid_rows[0])
        raise InputError(
            f"{field} row {row} is {chances[row]:.8g}; {CHANCE_RULE}. Correct it, or send null or "
            "NaN if it is not known."
        )
    return np.minimum(chances, 1.0)


def invalid_chances(numbers: Floats) -> Mask:
    """Which numbers cannot be the chance of something that happened. NaN passes."""
    return np.asarray((numbers <= 0) | (numbers > _LARGEST_CHANCE))


def _spells_float(text: str | bytes) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def flag_column(field: str, value: Any, n: int) -> Mask:
    """One of true, false, 1 or 0 for each of `n` rows."""
    column = _one_per_row(field, _real_array(field, value), n)
    flags: Mask = column.astype(bool, copy=False)
    invalid_rows = np.flatnonzero(column != flags)
    if len(invalid_rows):
        row = invalid_rows[0]
        raise InputError(f"{field} row {row} is {column[row]}; use true or false.")
    return flags


def label_column(field: str, value: Any, n: int) -> Array:
    """One number or text for each of `n` rows."""
    column = _one_per_row(field, exact_labels(field, value), n)
    if column.dtype.kind == "f":
        _require_finite(field, column)
    elif column.dtype.kind in "OST":
        texts = [
            text_of_bytes(cell) if isinstance(cell, bytes) else cell for cell in column.tolist()
        ]
        column = np.array(texts, dtype=str)
    elif column.dtype.kind not in "biuU":
        raise InputError(f"{field} holds {column.dtype} values; use whole numbers or text.")
    if column.dtype.kind == "U":
        require_unicode_array(field, column)
    return column


def exact_labels(field: str, value: Any) -> Array:
    """Labels as an array. Integers that no one integer type holds become text, and not floats."""
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        return np.array(value, object)  # NumPy's bytes would lose the final zeros of a UUID.
    array = _rectangular_array(field, value)
    if array.dtype.kind == "f" and isinstance(value, list) and all(type(x) is int for x in value):
        return np.array(value, str)
    return array


def require_unicode_array(field: str, texts: Array) -> None:
    """Refuse text that UTF-8 cannot write. NumPy holds any 32-bit number as a character."""
    byte_order = texts.dtype.str[0]
    code_points = np.ascontiguousarray(texts).reshape(-1).view(f"{byte_order}u4")
    if code_points.max(initial=0) < _SURROGATES.start:
        return
    invalid = (code_points >= _SURROGATES.start) & (code_points < _SURROGATES.stop)
    invalid |= code_points > sys.maxunicode
    if invalid.any():
        first = int(invalid.argmax())
        place = field
        if texts.ndim:
            row_length = len(code_points) // len(texts)
            place = f"{field} row {first // row_length}"
        raise _not_unicode_error(place, int(code_points[first]))


def require_unicode(place: str, text: str) -> None:
    """Refuse a string that UTF-8 cannot write, such as one with a lone surrogate."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise _not_unicode_error(f"{place} {quoted(text)}", ord(text[error.start])) from None


def _not_unicode_error(place: str, code_point: int) -> InputError:
    return InputError(
        f"{place} holds U+{code_point:04X}, which is not a Unicode character; the text was cut "
        "inside one, or decoded wrongly. Correct it."
    )


def too_small(largest: Floats) -> Mask:
    """Which columns are too small to fit, though not zero, given max |x| of each."""
    return np.asarray((largest > 0) & (largest < SMALLEST_SCALE))


def too_small_error(place: str) -> InputError:
    """The error for a column that is `too_small`."""
    return InputError(
        f"{place}: no value is as large as {SMALLEST_SCALE:g}, so products would underflow; "
        "rescale it, or set it to 0."
    )


def _one_per_row(field: str, array: Array, n: int) -> Array:
    """A vector of length `n`, which may have come as a single column."""
    if array.shape not in ((n,), (n, 1)):
        actual = f"{len(array)} entries" if array.ndim == 1 else f"shape {array.shape}"
        raise InputError(f"{field} has {actual} but there are {n} rows; send one value for each.")
    return array.reshape(n)


def feature_names(names: Sequence[str] | None, k: int) -> list[str]:
    """The user's distinct names for `k` features, or phi_0, phi_1 and so on."""
    if names is None:
        return [f"phi_{j}" for j in range(k)]
    if len(names) != k:
        raise InputError(
            f"feature_names has {len(names)} names but phi has {k} columns; name each column once."
        )
    names = [str(name) for name in names]
    if not "".join(names).isascii():
        for name in names:
            require_unicode("The name", name)
    if len(set(names)) < k:
        repeated = Counter(names).most_common(1)[0][0]
        raise InputError(f"feature_names repeats {repeated[:80]!r}; give each column its own name.")
    return names


def _rectangular_array(field: str, value: Any) -> Array:
    try:
        return np.asarray(value)
    except ValueError:
        lengths = [len(row) if hasattr(row, "__len__") else 1 for row in value]
        usual_length = Counter(lengths).most_common(1)[0][0]
        row = next((i for i, length in enumerate(lengths) if length != usual_length), 0)
        raise InputError(
            f"{field} row {row} has length {lengths[row]} where other rows have length "
            f"{usual_length}; every row needs the same number of plain numbers."
        ) from None


def _real_array(field: str, value: Any) -> Array:
    array = durations_as_days(_rectangular_array(field, value))
    if array.dtype.kind == "O":
        try:
            return array.astype(float)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{field} must hold numbers only: {str(error)[:100]}.") from None
    _require_real(field, array)
    return array


def _require_real(field: str, array: Matrix) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{field} holds {array.dtype} values; send real numbers.")


def _canonical_csr(field: str, value: Any) -> Matrix:
    """`value` as CSR with sorted indices, and with no duplicate entries or stored zeros."""
    _require_real(field, value)
    try:
        matrix = sp.csr_array(value)
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"{field} is not a valid CSR matrix: {error}.") from None
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.astype(float if matrix.dtype.kind != "f" else matrix.dtype, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def _require_finite(field: str, matrix: Matrix, blanks: bool = False) -> None:
    """Refuse the first entry of a matrix or vector that is NaN, infinite or too large."""
    values = matrix.data if sp.issparse(matrix) else matrix
    if values.dtype.kind != "f" or _has_moderate_norm(values):
        return
    width = values.shape[1] if values.ndim == 2 else 1
    for rows in row_slices(len(values), width):
        with np.errstate(over="ignore", invalid="ignore"):
            magnitudes = np.abs(values[rows].astype(float))
            # NaN fails every comparison.
            valid = ~(magnitudes > LARGEST_VALUE) if blanks else magnitudes <= LARGEST_VALUE
        if not valid.all():
            raise _bad_entry_error(field, matrix, rows.start * width + int(valid.ravel().argmin()))


def _bad_entry_error(field: str, matrix: Matrix, position: int) -> InputError:
    """The error for the entry at `position`, counted row by row through the stored values."""
    if sp.issparse(matrix):
        value = matrix.data[position]
        row = int(np.searchsorted(matrix.indptr, position, "right")) - 1
        place = f"{field} row {row}, column {matrix.indices[position]}"
    elif matrix.ndim == 2:
        row, column = divmod(position, matrix.shape[1])
        value = matrix[row, column]
        place = f"{field} row {row}, column {column}"
    else:
        value = matrix[position]
        place = f"{field} row {position}"
    if np.isfinite(value):
        return InputError(
            f"{place} is {value:.3g}, so large that products would overflow; "
            f"rescale it to at most {LARGEST_VALUE:g} in size."
        )
    problem = "NaN" if np.isnan(value) else "infinite"
    hint = "(0 will do on a terminated row)" if field == "phi_next" else "or leave the row out"
    return InputError(f"{place} is {problem}; replace it with a finite number {hint}.")


def _has_moderate_norm(values: Array) -> bool:
    """Whether ‖values‖ ≤ `LARGEST_VALUE`, which clears every entry in one fast pass."""
    if not (values.flags.forc and values.flags.aligned and values.dtype in ("f4", "f8")):
        return False
    flat = values.ravel(order="K")
    with np.errstate(over="ignore", invalid="ignore"):
        return float(flat @ flat) <= LARGEST_VALUE**2
