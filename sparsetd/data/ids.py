"""Episode ids that do not identify: rows that share one would pass for a single episode."""

import re
import string

import numpy as np

from sparsetd._utils.arrays import Array, Mask
from sparsetd.data.scalars import BLANKS

ROUNDED = "an id that long has lost digits as a floating-point number. Export the ids as text"
"""What to tell the user of one of the `rounded_ids`."""

_WORDS_FOR_NO_ID = (*BLANKS, "undefined", "nil", "unknown", "missing", "blank", "empty", "not set")
_BRACKETS = "()<>[]"
"""Database consoles and reports write a blank as (null), <null> or [NULL]."""

# Spreadsheets turn to this notation at twelve digits, and then keep only six.
_SCIENTIFIC = re.compile(r"-?\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)")


def missing_ids(ids: Array) -> Mask:
    """Which ids are empty, a word for a blank such as NA or (null), or an error such as #REF!."""
    missing = np.zeros(len(ids), bool)
    if ids.dtype.kind != "U":
        return missing
    # Most ids end in a digit, which spares them the slow change of case.
    may_be_word = np.strings.rstrip(ids, string.digits) == ids
    texts = np.strings.strip(ids[may_be_word])
    words = np.strings.lower(np.strings.strip(texts, _BRACKETS))
    ends_like_an_error = np.strings.endswith(texts, "!") | np.strings.endswith(texts, "?")
    is_spreadsheet_error = np.strings.startswith(texts, "#") & ends_like_an_error
    missing[may_be_word] = np.isin(words, _WORDS_FOR_NO_ID) | is_spreadsheet_error
    return missing


def rounded_ids(ids: Array) -> Mask:
    """Which ids went through a floating-point type that cannot tell neighbouring ones apart."""
    if ids.dtype.kind == "f":
        exact_below = 2.0 ** (np.finfo(ids.dtype).nmant + 1)
        return np.asarray(np.abs(ids) >= exact_below)
    rounded = np.zeros(len(ids), bool)
    if ids.dtype.kind == "U":
        has_plus = np.strings.find(ids, "+") >= 0
        rounded[has_plus] = [bool(_SCIENTIFIC.fullmatch(text)) for text in ids[has_plus].tolist()]
    return rounded
