"""One column of raw measurements: numbers, flags or categories.

The rules that infer a column's kind from its values are our own heuristics.
"""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.data.durations import days
from sparsetd.data.labels import Codebook, caseless_key
from sparsetd.data.layout import Column, Kind
from sparsetd.data.scalars import BLANKS, FLAGS, NULL_MARKERS, casefolded, number
from sparsetd.errors import InputError, Question, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.parsing.cells import Cells, NumberParser, starts_with_numbers
from sparsetd.readers.tables.parsing.dates import looks_dated

MAX_CATEGORIES = 200_000

_MAX_INFERRED_CATEGORIES = 1000
"""A column with more labels, which nobody declared categorical, is likely an id or free text."""

_MAX_NUMERIC_LABELS = 12
"""So many labels that look like numbers may be a scale. More are a column of numbers with slips."""

_SAMPLE_SIZES = (40, 2000)
_MIN_SAMPLED_VALUES = 20
"""The kind is judged from growing samples, until one has this many values that are not blank."""

_NUMBER_LIKE = re.compile(r"[-+(<>~$€£¥ ]*\d[\d.,' ]*[-)%]?")
_NUMBER_WITH_UNIT = re.compile(rf"{_NUMBER_LIKE.pattern}( \D{{1,8}}|[a-z]{{2,4}}|/\d+)?")
_VECTOR = re.compile(r"\[[-+\d.e\s,]+\]")
_REMEDY = "Correct it, leave it blank, or list the column under categorical or ignore"


class FeatureParser:
    """The parser of one feature column: `read` each chunk of it, then `finish`.

    `dataset_column` is the column as the dataset holds it from earlier batches, and
    `is_categorical` says that the user listed it so. Failing both, its kind is that of most of its
    first values.
    """

    def __init__(
        self, name: str, numbers: NumberParser, dataset_column: Column | None, is_categorical: bool
    ) -> None:
        self._name = name
        self._numbers = numbers
        self._dataset_column = dataset_column
        self._is_categorical = is_categorical
        self._kind: Kind | None = None
        if dataset_column:
            self._kind = dataset_column.kind
        elif is_categorical:
            self._kind = "category"
        self._has_categorical_type = False
        self._codebook = Codebook()
        if dataset_column:
            self._codebook = Codebook(dataset_column.categories, dataset_column.as_written)
        self._first_row_of_label = [-1] * len(self._codebook)
        # The places and codes of words such as NA, which are labels only if other labels follow.
        self._undecided: list[tuple[slice, Indices]] = []

    def read(self, cells: Cells, places: slice) -> Floats:
        """The cells as numbers, flags or codes of labels; NaN for a blank.

        `places` says where they will stand among the values that `finish` gets.
        """
        self._kind = self._kind or self._infer_kind(cells)
        if self._kind is None:
            if cells.values.null_count < len(cells.row_numbers):
                self._undecided.append((places, self._encode_labels(cells)))
            return np.full(len(cells.row_numbers), np.nan)
        if self._kind == "number":
            if self._dataset_column and (self._is_categorical or cells.has_categorical_type):
                raise InputError(
                    f"Column {quoted(self._name)} is categorical here, but the dataset holds it as "
                    "numbers. Send plain numbers, or upload all the rows as a new dataset."
                )
            return self._numbers.read(cells, _REMEDY, *self._questions)
        if self._kind == "flag":
            return cells.as_flags(_REMEDY, lambda: self._questions)
        return _blank_as_nan(self._encode_labels(cells))

    def finish(self, values: Floats) -> tuple[Column, Floats]:
        """The column's description and its final values, given all the `values` that were read.

        Only the last row settles whether labels are categories, or words for true and false.
        """
        if self._kind != "category":
            new_column = Column(name=self._name, kind=self._kind or "number")
            return self._dataset_column or new_column, values
        for places, codes in self._undecided:
            values[places] = _blank_as_nan(codes)
        labels = self._codebook.labels
        words = [caseless_key(text) for text in labels]
        if self._is_inferred:
            if _are_flag_words(words):
                return Column(name=self._name, kind="flag"), _codes_as_flags(values, words)
            self._require_not_numeric()
        if not self._is_categorical:
            self._require_one_spelling(labels, words)
        column = self._dataset_column or Column(name=self._name, kind="category", as_written=True)
        return column.model_copy(update={"categories": labels}), values

    @property
    def _is_inferred(self) -> bool:
        """Whether neither the user nor the dataset says what kind of column this is."""
        return not self._is_categorical and self._dataset_column is None

    @cached_property
    def _questions(self) -> list[Question]:
        """The ways round a column that cannot be read. A dataset's own column has none."""
        if self._dataset_column:
            return []
        asked = [questions.leave_out(self._name)]
        return asked if self._is_categorical else [*asked, questions.as_labels(self._name)]

    def _infer_kind(self, cells: Cells) -> Kind | None:
        """The kind that the cells show; None if all are blank."""
        is_boolean = cells.values.type == pa.bool_()
        if cells.has_categorical_type and not is_boolean and not looks_dated(cells):
            self._has_categorical_type = True
            self._is_categorical = not cells.is_text  # Text may yet be yes and no, or misspelt.
            return "category"
        if cells.is_text and starts_with_numbers(cells.values):
            return "number"
        if _holds_durations(cells):
            return "number"
        if looks_dated(cells):
            raise InputError.of(
                f"Column {quoted(cells.name)} holds dates, which cannot be a feature",
                f"Order the rows by it with time={cells.name[:60]}, or list it under ignore",
                questions.leave_out(cells.name),
                questions.column_for("time", [cells.name], may_be_none=False),
            )
        if not cells.is_text:
            return "flag" if is_boolean else "number"
        return _kind_of_text(cells)

    def _encode_labels(self, cells: Cells) -> Indices:
        blanks = () if self._is_categorical else NULL_MARKERS.difference(self._codebook.labels)
        codes = cells.as_codes(self._codebook, blanks)
        n_old_labels = len(self._first_row_of_label)
        if len(self._codebook) > n_old_labels:
            distinct_codes, first_index = np.unique(codes, return_index=True)
            first_of_new = first_index[distinct_codes >= n_old_labels]
            self._first_row_of_label += cells.row_numbers[first_of_new].tolist()
            self._require_few_labels()
        return codes

    def _require_few_labels(self) -> None:
        limit = _MAX_INFERRED_CATEGORIES if self._is_inferred else MAX_CATEGORIES
        if len(self._codebook) > limit:
            self._require_not_numeric()
            raise InputError.of(
                f"Column {quoted(self._name)} has over {len(self._codebook) - 1:,} different "
                "labels",
                "List it under ignore if it is an id or free text, or else under categorical, "
                f"which allows {MAX_CATEGORIES:,}",
                *self._questions,
            )

    def _require_not_numeric(self) -> None:
        """Refuse labels of which most look like numbers, perhaps with a unit."""
        if self._has_categorical_type:
            return
        labels = self._codebook.labels
        n_numeric = sum(bool(_NUMBER_WITH_UNIT.fullmatch(casefolded(text))) for text in labels)
        if n_numeric <= max(_MAX_NUMERIC_LABELS, len(labels) // 2):
            return
        unreadable_codes = (code for code, text in enumerate(labels) if number(text) is None)
        code = next(unreadable_codes, len(labels) - 1)
        raise InputError.of(
            f"Row {self._first_row_of_label[code]}, column {quoted(self._name)} is "
            f"{quoted(labels[code])}; that is not a number, though most values of the column look "
            "like one",
            _REMEDY,
            *self._questions,
        )

    def _require_one_spelling(self, labels: list[str], words: list[str]) -> None:
        """Refuse a new label that differs from another only in letter case or a final point."""
        n_known = len(self._dataset_column.categories) if self._dataset_column else 0
        first_code_of_word: dict[str, int] = {}
        for code, word in enumerate(words):
            first_code = first_code_of_word.setdefault(word.rstrip(".") or word, code)
            if first_code != code and code >= n_known:
                others = "the dataset has" if first_code < n_known else "other rows have"
                raise InputError.of(
                    f"Row {self._first_row_of_label[code]}, column {quoted(self._name)} is "
                    f"{quoted(labels[code])} where {others} {quoted(labels[first_code])}",
                    "Spell them alike, or list the column under categorical to keep them apart",
                    questions.as_labels(self._name),
                )


def _holds_durations(cells: Cells) -> bool:
    """Whether all cells are durations, or most are ones with a clock.

    Among other words, such as lifetime, 30 days is a label.
    """
    if not cells.has_durations():
        return False
    texts = map(casefolded, cells.unique()[0].drop_null().to_pylist())
    words = [word for word in texts if word not in BLANKS]
    durations = [word for word in words if days(word) is not None]
    return len(durations) == len(words) or 2 * sum(":" in word for word in durations) > len(words)


def _kind_of_text(cells: Cells) -> Kind | None:
    """Numbers if at least half of a sample look like numbers, else categories; None if blank."""
    words = _sample_words(cells.values.drop_null())
    if not words:
        return None
    if all(_VECTOR.fullmatch(word) for word in words):
        raise cells.error(
            cells.is_blank().argmin(), "that is a vector. Give each of its values a column"
        )
    n_numeric = sum(
        bool(_NUMBER_LIKE.fullmatch(word)) or number(word) is not None for word in words
    )
    return "number" if 2 * n_numeric >= len(words) else "category"


def _sample_words(text: pa.Array) -> list[str]:
    """Case-folded values that are not blank. They are evenly spaced, since blanks come in runs."""
    if not len(text):
        return []
    for size in (*_SAMPLE_SIZES, len(text)):
        indices = np.unique(np.linspace(0, len(text) - 1, size).astype(int))
        sample = map(casefolded, text.take(indices).to_pylist())
        words = [word for word in sample if word not in BLANKS]
        if len(words) >= _MIN_SAMPLED_VALUES or size >= len(text):
            break
    return words


def _are_flag_words(words: list[str]) -> bool:
    """Whether all are words for true, false or a blank. F alone is more likely to be a sex."""
    nonblank = set(words) - BLANKS
    return nonblank <= FLAGS.keys() and bool(nonblank - {"f"})


def _codes_as_flags(codes: Floats, words: list[str]) -> Floats:
    flag_of_code: Floats = np.array([*(FLAGS.get(word, np.nan) for word in words), np.nan])
    integer_codes: Indices = np.nan_to_num(codes, nan=-1).astype(int)  # −1 picks the final NaN.
    return flag_of_code[integer_codes]


def _blank_as_nan(codes: Indices) -> Floats:
    return np.where(codes < 0, np.nan, codes)
