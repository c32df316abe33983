"""What an episode is, such as a customer, from the name of the column that identifies it."""

import re

PLAIN_NOUN = "episode"

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_KEY_WORD = re.compile(
    r"u?u?ids?|guid|identifier|key|code|ref|no|nr|num|number|name|index|idx|hash|unique|e?mail"
)
"""A word that says only that the column identifies something."""
_JOINED_ID = re.compile(r"(?<=er|nt|ct|on|ce)id$")
"""As in "userid" and "patientid", but not "grid" or "android"."""
_NOUN = re.compile(r"(?=.*[aeiouy])[a-z]{3,20}(?<!id)")
"""What can be read as a word, unlike "x", "mrn" and "usubjid"."""
_PLURAL_ENDING = re.compile(r"(?<![suie])s$|(?<=[^i]e)s$")
_MAX_WORDS = 2
"""As in "bank account". A longer name is a description."""


def noun_of(column: str) -> str:
    """The noun in a name such as `customer_id` or `PatientID`, or else "episode"."""
    words = [_JOINED_ID.sub("", word.lower()) for word in _WORD.findall(column)]
    words = [word for word in words if not _KEY_WORD.fullmatch(word)]
    is_readable = column.isascii() and all(map(_NOUN.fullmatch, words))
    if not (is_readable and 1 <= len(words) <= _MAX_WORDS):
        return PLAIN_NOUN
    return _PLURAL_ENDING.sub("", re.sub("ies$", "y", " ".join(words)))


def plural(noun: str) -> str:
    """The regular English plural."""
    if re.search("[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return f"{noun}es" if noun.endswith(("s", "x", "ch", "sh")) else f"{noun}s"
