"""Labels of episodes, actions and categories. However they were typed, they are kept as text."""

import contextlib
import decimal
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Indices

MAX_LABEL_LENGTH = 200
MAX_ACTIONS = 1000

_INTEGER_WITH_ZERO_DECIMALS = re.compile(r"(-?[0-9]+)[.,]0+")


def label(value: Any) -> str:
    """The canonical text of a label; "" for a blank.

    It is the same for 3, 3.0 and " 3 ", and for accents composed or not.
    """
    if isinstance(value, np.floating):
        value = float(str(value))  # Through text, so that a float32 0.1 stays 0.1.
    elif isinstance(value, np.generic):
        value = value.item()
    # pandas has a blank of its own, which cannot even be compared.
    if value is None or type(value).__name__ == "NAType" or value != value:
        return ""
    if isinstance(value, decimal.Decimal):
        value = int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    text = unicodedata.normalize("NFKC", str(value)).replace("\0", "").strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    integer = _INTEGER_WITH_ZERO_DECIMALS.fullmatch(text)
    return integer[1] if integer else text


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
    return sorted(range(len(labels)), key=typed_labels(labels).__getitem__)


class Codebook:
    """Gives labels the codes 0, 1, … as they come, so that earlier batches keep theirs."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._codes = {text: code for code, text in enumerate(known)}

    @property
    def labels(self) -> list[str]:
        return list(self._codes)

    def __len__(self) -> int:
        return len(self._codes)

    def codes(self, values: Iterable[Any]) -> Indices:
        """The code of each value, adding labels that are new; −1 for a blank."""
        known = self._codes
        codes = [known.setdefault(text, len(known)) if text else -1 for text in map(label, values)]
        return np.array(codes, np.int32)
