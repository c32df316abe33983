"""A column's cells as numbers, flags or labels. Each error names the row and the column."""

import contextlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsetd._utils.arrays import Array, Floats, Indices, Mask
from sparsetd.data.checks import LARGEST_VALUE
from sparsetd.data.durations import days
from sparsetd.data.labels import MAX_LABEL_LENGTH, Codebook, label, label_key
from sparsetd.data.scalars import (
    BLANKS,
    FLAGS,
    Decimal,
    casefolded,
    decimal_mark,
    number,
    unit_sign,
)
from sparsetd.errors import InputError, Question, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.parsing.arrow_types import plain_values

N_PROBED_CELLS = 64
"""An Arrow cast is slow to fail, so it is first tried on this many cells."""

_USUAL_BLANKS = sorted({*BLANKS, *map(str.upper, BLANKS), "None"})
_NOT_A_FLAG = -1
_FLOAT = pa.float64()
_TO_FLOAT = pc.CastOptions.unsafe(_FLOAT)
_DURATION_START = r"(?i)^\pZ*[-+]?([\d.]+\pZday|pt?\d)"


@dataclass(frozen=True)
class Cells:
    """Some rows of one column, as they stand in the file."""

    name: str
    values: pa.Array
    """Text, numbers, booleans or times; never dictionary-encoded."""
    row_numbers: Indices
    """The number by which messages name each row."""
    has_categorical_type: bool = False
    """Whether the file itself declares these values to be categories."""

    @classmethod
    def of(cls, name: str, values: pa.Array, rows: Indices) -> Cells:
        """The cells of an Arrow array of any type, whose rows have the numbers `rows`."""
        is_categorical = pa.types.is_dictionary(values.type)
        values = plain_values(name, values)
        return cls(name, values, row_numbers=rows, has_categorical_type=is_categorical)

    @property
    def is_text(self) -> bool:
        return self.values.type in (pa.string(), pa.large_string())

    @property
    def is_temporal(self) -> bool:
        return bool(pa.types.is_temporal(self.values.type))

    def error(self, index: Any, problem: str, *asked: Question) -> InputError:
        """An error that quotes the cell at `index` and then states its `problem`.

        If questions are `asked`, the first sentence of `problem` is the cause, and the rest is the
        remedy that they stand for.
        """
        value = self.values[int(index)].as_py()
        contents = "blank" if value is None or not str(value).strip() else quoted(value)
        cell = f"Row {self.row_numbers[index]}, column {quoted(self.name)} is {contents}"
        if not asked:
            return InputError(f"{cell}; {problem}.")
        cause, _, remedy = problem.partition(". ")
        return InputError.of(f"{cell}; {cause}", remedy, *asked)

    def require(self, is_valid: Mask, problem: str, *asked: Question) -> None:
        """Raise the `error` of the first cell that is not valid."""
        if not is_valid.all():
            raise self.error(is_valid.argmin(), problem, *asked)

    def require_by_code(
        self, is_valid: Mask, codes: Indices, problem: str, *asked: Question
    ) -> None:
        """As `require`, where cell i is valid if `is_valid[codes[i]]`."""
        if not is_valid.all():
            self.require(is_valid[codes], problem, *asked)

    def unique(self) -> tuple[pa.Array, Indices]:
        """The distinct values, null among them, and the index of each cell's value among these."""
        encoded = pc.dictionary_encode(self.values, null_encoding="encode")
        return encoded.dictionary, to_numpy(encoded.indices)

    def is_blank(self) -> Mask:
        """Which cells are null, NaN or white space."""
        if self.is_text:
            trimmed = pc.utf8_trim_whitespace(self.values)
            return ~(to_numpy(pc.binary_length(trimmed)) > 0)  # A null has become NaN.
        return to_numpy(pc.is_null(self.values, nan_is_null=True))

    def as_flags(self, remedy: str, ask: Callable[[], list[Question]] = list) -> Floats:
        """1 for true, 0 for false, and NaN for a blank.

        The error for any other cell ends with `remedy`, and has the questions that `ask` gives.
        """
        distinct, inverse = self.unique()
        words = [casefolded(label(value)) for value in distinct.to_pylist()]
        word_flags = [np.nan if word in BLANKS else FLAGS.get(word, _NOT_A_FLAG) for word in words]
        flags = np.array(word_flags, float)
        if _NOT_A_FLAG in word_flags:
            problem = f"that is neither true nor false. {remedy}"
            self.require_by_code(flags != _NOT_A_FLAG, inverse, problem, *ask())
        return np.asarray(flags[inverse])

    def has_durations(self) -> bool:
        """Whether some cell starts as only a duration does. 08:30:00 may be a time of day."""
        return self.is_text and bool(
            pc.any(pc.match_substring_regex(self.values, _DURATION_START)).as_py()
        )

    def as_codes(self, codebook: Codebook, blanks: Collection[str] = ()) -> Indices:
        """The code of each cell's label; −1 if it is empty or one of `blanks`."""
        self.require_short_labels()
        distinct, inverse = self.unique()
        # NumPy prints a float32 as it was written, where Python would add digits.
        values = to_numpy(distinct) if distinct.type == pa.float32() else distinct.to_pylist()
        labels = (
            None if blanks and label_key(label(value)) in blanks else value for value in values
        )
        return codebook.codes(labels)[inverse]

    def require_short_labels(self) -> None:
        if not self.is_text:
            return
        # Bytes are quicker to count than characters, and there are never fewer.
        max_bytes = pc.max(pc.binary_length(self.values)).as_py() or 0
        if max_bytes > MAX_LABEL_LENGTH:
            self.require(
                to_numpy(pc.fill_null(pc.utf8_length(self.values), 0)) <= MAX_LABEL_LENGTH,
                f"a label has at most {MAX_LABEL_LENGTH} characters. List free text under ignore",
                questions.leave_out(self.name),
            )


class NumberParser:
    """The parser of one file's numbers, which have one decimal mark, and one unit in each column.

    `decimal` is the file's mark, or None until a cell shows it. `separator` is that of a CSV file.
    `dataset_decimal` is the mark of earlier batches, and serves if the file's numbers can be read
    either way. `units` has their currency or per cent signs, by case-folded column name.
    """

    def __init__(
        self,
        decimal: Decimal | None = "point",
        separator: str | None = None,
        dataset_decimal: Decimal | None = None,
        units: Mapping[str, str] | None = None,
    ) -> None:
        self.units = dict(units or {})
        self.decimal = decimal
        self._dataset_decimal = dataset_decimal
        # Where semicolons or decimal commas are in use, a point may well mark thousands.
        self._ambiguous_marks = ",." if separator == ";" or dataset_decimal == "comma" else ","

    def read(self, cells: Cells, remedy: str, *asked: Question) -> Floats:
        """The cells as numbers, NaN for a blank. The caller checks for those that are too large."""
        problem = f"that is not a number. {remedy}"
        if cells.is_temporal:
            raise cells.error(cells.is_blank().argmin(), problem, *asked)
        if not cells.is_text:
            return _as_floats(cells.values)
        plain_numbers = self._cast_text(cells.values)
        if plain_numbers is not None:
            return plain_numbers
        distinct, inverse = cells.unique()
        texts = [text or "" for text in distinct.to_pylist()]
        if _are_mostly_durations(texts[:N_PROBED_CELLS]):
            return _read_durations(cells, texts, inverse)
        self.decimal = self.decimal or self._infer_decimal(cells, texts)
        numbers = [number(text, self.decimal or "point") for text in texts]
        is_number = np.array([value is not None for value in numbers])
        cells.require_by_code(is_number, inverse, problem, *asked)
        self._require_one_unit(cells, list(map(unit_sign, texts)), inverse)
        return np.asarray(np.array(numbers, float)[inverse])

    def read_bounded(self, cells: Cells, remedy: str) -> Floats:
        """The cells as numbers, NaN for a blank. One that is infinite or too large is refused."""
        numbers = self.read(cells, remedy)
        require_bounded(cells, numbers)
        return numbers

    def _infer_decimal(self, cells: Cells, texts: list[str]) -> Decimal | None:
        """The decimal mark of the distinct `texts` of the cells; None if it makes no difference."""
        decimal = decimal_mark(texts)
        if decimal:
            return decimal
        for text in texts:
            has_mark = any(mark in text for mark in self._ambiguous_marks)
            if has_mark and abs(number(text) or 0) > 0:
                if self._dataset_decimal:
                    return self._dataset_decimal
                raise cells.error(
                    pc.index(cells.values, text).as_py(),
                    "its mark may be for thousands or for decimals. Say which mark is the "
                    "decimal one with decimal=point or decimal=comma",
                    questions.DECIMAL,
                )
        return None

    def _require_one_unit(self, cells: Cells, signs: list[str | None], inverse: Indices) -> None:
        first_sign = next(filter(None, signs), None)
        if first_sign:
            unit = self.units.setdefault(casefolded(cells.name), first_sign)
            cells.require_by_code(
                np.array([sign in (None, unit) for sign in signs]),
                inverse,
                f"earlier rows are in {unit}. Convert the column to one currency or unit",
            )

    def _cast_text(self, text: pa.Array) -> Floats | None:
        """The text as numbers by Arrow's fast cast; None unless all cells are plain or blank."""
        point_may_group = self.decimal == "comma" or (
            not self.decimal and "." in self._ambiguous_marks
        )
        if point_may_group and pc.any(pc.match_substring(text, ".")).as_py():
            return None
        if self.decimal == "comma":
            text = pc.replace_substring(text, ",", ".")
        with contextlib.suppress(pa.ArrowInvalid):
            _as_floats(text[:N_PROBED_CELLS])
            return _as_floats(text)
        with contextlib.suppress(pa.ArrowInvalid):
            text = pc.ascii_trim_whitespace(text)
            is_blank = pc.is_in(text, pa.array(_USUAL_BLANKS, text.type))
            return _as_floats(pc.if_else(is_blank, None, text))
        return None


def _are_mostly_durations(texts: list[str]) -> bool:
    present = [text for text in texts if casefolded(text) not in BLANKS]
    return 2 * sum(days(text) is not None for text in present) > len(present)


def _read_durations(cells: Cells, texts: list[str], inverse: Indices) -> Floats:
    """The days of each cell, given the distinct `texts` and the index of each cell's among them."""
    values = [np.nan if casefolded(text) in BLANKS else days(text) for text in texts]
    cells.require_by_code(
        np.array([value is not None for value in values]),
        inverse,
        "other rows hold durations. Write it as they are, such as 3 days 12:00:00",
    )
    return np.asarray(np.array(values, float)[inverse])


def starts_with_numbers(text: pa.Array) -> bool:
    """Whether the first cells are plain numbers, none of them blank."""
    try:
        return not np.isnan(_as_floats(text[:N_PROBED_CELLS])).any()
    except pa.ArrowInvalid:
        return False


def require_bounded(cells: Cells, numbers: Floats) -> None:
    """Refuse `numbers`, read from `cells`, that exceed `LARGEST_VALUE` in size. NaN passes."""
    cells.require(
        ~((numbers > LARGEST_VALUE) | (numbers < -LARGEST_VALUE)),
        f"a number must be finite and at most {LARGEST_VALUE:g} in size. Correct it",
    )


def _as_floats(values: pa.Array) -> Floats:
    """NaN for a null. Raises `ArrowInvalid` for text that is not a plain number."""
    if values.type != _FLOAT:
        values = pc.call_function("cast", [values], _TO_FLOAT)
    return to_numpy(values)


def to_numpy(values: pa.Array) -> Array:
    return np.asarray(values.to_numpy(zero_copy_only=False))
