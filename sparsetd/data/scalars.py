"""Numbers, flags and blanks as people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Literal

Decimal = Literal["point", "comma"]

NULL_MARKERS = frozenset(("", "NULL", "null", "\\N", "#N/A", "<NA>", "NaN", "nan", "NaT"))
"""What programs write for a missing value, spelled exactly. These are blank among labels."""

BLANKS = frozenset((*map(str.lower, NULL_MARKERS), "na", "n/a", "none", ".", "-", "?"))
"""What is blank where a value is needed, case-folded. As a label, NA may be North America."""

FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "wahr", "vrai", "はい"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "falsch", "faux", "いいえ"), False),
}

_CURRENCY = re.compile(r"^([-+(]?) ?[$€£¥₹] ?| ?[$€£¥₹円]$")
_UNIT = re.compile(r"[$€£¥₹円%]")
_LETTERS = re.compile(r"[^\W\d_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NEGATIVE = re.compile(r"\((.*)\)|(.*)-")
"""Accountants write −5 as (5) or as 5-."""
_NUMERALS = {
    decimal: re.compile(
        rf"[-+]?((?P<grouped>[1-9]\d{{0,2}}([{groups} ']\d{{3}})+)|\d*)({mark}\d*)?(e[-+]?\d+)?"
    )
    for decimal, mark, groups in (("point", r"\.", ","), ("comma", ",", "."))
}
"""For each decimal mark, a number whose digits may be grouped in thousands."""
_TO_PYTHON_NUMERAL = {
    "point": str.maketrans("", "", ", '"),
    "comma": str.maketrans(",", ".", ". '"),
}
_ENOUGH_VOTES = 30
"""So many cells that are a number under one decimal mark only settle which mark a file uses."""


def casefolded(text: str) -> str:
    """`text` without the differences of case, width and padding."""
    return unicodedata.normalize("NFKC", text).replace("\0", "").strip().casefold()


def name_words(name: str) -> list[str]:
    """The case-folded words of a column's name: `visit` and `time` for visitTime_0."""
    return _LETTERS.findall(casefolded(_CAMEL_HUMP.sub(" ", name)))


def number(text: str, decimal: Decimal = "point") -> float | None:
    """The number that `text` spells; NaN for a blank, and None for anything else."""
    text = casefolded(text).replace("−", "-").replace("’", "'")
    if text in BLANKS:
        return float("nan")
    if text.lstrip("+-") in ("inf", "infinity"):
        return float(text)
    text = _CURRENCY.sub(lambda currency: currency[1] or "", text)
    if text.endswith("%"):
        return _percentage(text[:-1], decimal)
    negative = _NEGATIVE.fullmatch(text)
    if negative:
        text = f"-{negative[1] or negative[2]}"
    if not _NUMERALS[decimal].fullmatch(text):
        return None
    try:
        return float(text.translate(_TO_PYTHON_NUMERAL[decimal]))
    except ValueError:
        return None


def _percentage(text: str, decimal: Decimal) -> float | None:
    """The fraction that `text` spells when a per cent sign follows it."""
    if "%" in text or not text.strip():
        return None
    percent = number(text, decimal)
    return None if percent is None else percent / 100


def unit_sign(text: str) -> str | None:
    """The currency or per cent sign that a number is written with."""
    sign = _UNIT.search(text if text.isascii() else casefolded(text))
    return sign[0].replace("円", "¥") if sign else None


def decimal_mark(cells: Iterable[str]) -> Decimal | None:
    """The decimal mark under which more of the cells are numbers; None if they do not tell."""
    votes = Counter[Decimal]()
    for cell in cells:
        if "," not in cell and "." not in cell:
            continue
        reads_with_point = number(cell, "point") is not None
        reads_with_comma = number(cell, "comma") is not None
        if reads_with_point != reads_with_comma:
            votes["point" if reads_with_point else "comma"] += 1
            if votes.total() == _ENOUGH_VOTES:
                break
    return votes.most_common(1)[0][0] if votes else None
