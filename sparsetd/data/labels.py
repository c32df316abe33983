"""Labels of episodes, actions and categories. However they were typed, they are kept as text.

A label keeps its spelling, so that m² is not m2. Two spellings that differ only in the width of
their characters are one label, which is shown as it came first.
"""

import contextlib
import datetime
import decimal
import re
import unicodedata
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Indices
from sparsetd.data.durations import durations_as_days

MAX_LABEL_LENGTH = 200
MAX_ACTIONS = 1000
UUID_BYTES = 16

_INTEGER_WITH_ZERO_DECIMALS = re.compile(r"(-?[0-9]+)[.,]0+")
_WIDTH_VARIANTS = re.compile(r"[\uff01-\uffee\u3000\u00a0\u2000-\u200a\u202f]+")
"""The full-width and half-width forms of East Asian keyboards, and the other kinds of space."""


def label(value: Any) -> str:
    """The canonical text of a label; "" for a blank.

    It is the same for 3, 3.0 and " 3 ", and for accents composed or not. A duration is its
    number of days.
    """
    if isinstance(value, np.timedelta64 | datetime.timedelta):
        value = float(durations_as_days(np.asarray(value)))
    elif isinstance(value, np.floating):
        value = float(str(value))  # Through text, so that a float32 0.1 stays 0.1.
    elif isinstance(value, np.generic):
        value = value.item()
    # pandas has a blank of its own, which cannot even be compared.
    if value is None or type(value).__name__ == "NAType" or value != value:
        return ""
    if isinstance(value, decimal.Decimal):
        value = int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, bytes):
        value = text_of_bytes(value)
    text = unicodedata.normalize("NFC", str(value)).replace("\0", "").strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    integer = _INTEGER_WITH_ZERO_DECIMALS.fullmatch(text)
    return integer[1] if integer else text


def label_key(text: str) -> str:
    """What the spellings of one label share: its text with every character in its usual width."""
    if text.isascii():
        return text
    return label(_WIDTH_VARIANTS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text))


def caseless_key(text: str) -> str:
    """The `label_key` without the differences of letter case."""
    return label_key(text).casefold()


def nfkc_label(text: str) -> str:
    """A label as release 0.2.0 stored it, in Unicode's compatibility form: No for №."""
    return text if text.isascii() else label(unicodedata.normalize("NFKC", text))


def is_uuid(value: bytes) -> bool:
    """Whether bytes have the length of a UUID and are not text, which may be padded with NULs."""
    if len(value) != UUID_BYTES:
        return False
    try:
        text = value.rstrip(b"\0").decode()
    except UnicodeDecodeError:
        return True
    return not (text and text.isprintable())


def text_of_bytes(value: bytes) -> str:
    """The usual text of a UUID, or else the bytes as UTF-8."""
    return (
        str(uuid.UUID(bytes=value)) if is_uuid(value) else value.decode(errors="backslashreplace")
    )


def typed_labels(labels: Sequence[str]) -> list[Any]:
    """The labels as a user sees them: numbers or booleans if all are spelled so, else text."""
    if set(labels) <= {"true", "false"}:
        return [text == "true" for text in labels]
    with contextlib.suppress(ValueError):
        numbers = [int(text) if text.lstrip("-").isdigit() else float(text) for text in labels]
        pairs = zip(numbers, labels, strict=True)
        if all(str(number) == text and abs(number) < 2**63 for number, text in pairs):
            return numbers
    return list(labels)


def sorted_order(labels: Sequence[str]) -> list[int]:
    """The positions of the labels, by value if all are numbers and else by their text."""
    values = typed_labels([nfkc_label(text) for text in labels])
    return sorted(range(len(labels)), key=lambda i: (values[i], labels[i]))


def positions_among(labels: Sequence[str], known: Sequence[str]) -> Indices:
    """The position of each of a model's labels among those of a dataset; −1 if it has none.

    Either may hold the NFKC labels of release 0.2.0. So labels that are left without a partner on
    both sides are paired by that form.
    """
    positions = np.full(len(labels), -1, np.int32)
    for form in str, label_key, nfkc_label:
        unpaired = np.flatnonzero(positions < 0).tolist()
        if not unpaired:
            break
        taken = set(positions.tolist())
        free = {form(text): j for j, text in enumerate(known) if j not in taken}
        positions[unpaired] = [free.get(form(labels[i]), -1) for i in unpaired]
    return positions


class Codebook:
    """Gives labels the codes 0, 1, … as they come, so that earlier batches keep theirs.

    Unless the `known` labels are sure to be `as_written`, they may be those of release 0.2.0, and
    each stands for any new label whose NFKC form it is.
    """

    def __init__(self, known: Iterable[str] = (), as_written: bool = False) -> None:
        self._labels = list(known)
        self._code_of_key = {label_key(text): code for code, text in enumerate(self._labels)}
        self._code_of_nfkc = {} if as_written else dict(self._code_of_key)

    @property
    def labels(self) -> list[str]:
        return list(self._labels)

    def __len__(self) -> int:
        return len(self._labels)

    def codes(self, values: Iterable[Any]) -> Indices:
        """The code of each value, adding labels that are new; −1 for a blank."""
        return np.array([self._code(text) if text else -1 for text in map(label, values)], np.int32)

    def _code(self, text: str) -> int:
        key = label_key(text)
        if key not in self._code_of_key:
            code = self._code_of_nfkc.get(nfkc_label(text), len(self._labels))
            if code == len(self._labels):
                self._labels.append(text)
            self._code_of_key[key] = code
        return self._code_of_key[key]
