"""How strongly the words in a column's name suggest a role. The lists are our own heuristic."""

from sparsetd.data.scalars import name_words
from sparsetd.readers.tables.time_names import is_time_name

WEAK = 1
STRONG = 2

_ID_WORDS = "id uuid key nr no"
_ENDING_WORDS = (
    "terminated cancelled canceled churn churned died dead death deceased ended closed lost "
    "gekündigt"
)
_WORDS = {
    "episode": {
        STRONG: "episode customer client user patient subject stay session person account member "
        "subscriber player donor kunde kunden kundennummer kundennr",
        WEAK: _ID_WORDS,
    },
    "time": {STRONG: "datum monat woche tag jahr zeit"},
    "stop": {STRONG: "stop tstop end"},
    "reward": {
        STRONG: "reward paid revenue spend spent profit payoff amount sales payment betrag umsatz",
        WEAK: "total value margin income cost fee price preis",
    },
    "action": {
        STRONG: "action treatment intervention decision offer aktion behandlung",
        WEAK: "treated arm variant campaign",
    },
    "terminated": {STRONG: _ENDING_WORDS, WEAK: "status"},
    "truncated": {STRONG: "truncated censored"},
}
"""By role, the words of each strength."""

_STRENGTHS = {
    role: {word: strength for strength, words in lists.items() for word in words.split()}
    for role, lists in _WORDS.items()
}


def name_score(role: str, name: str) -> float:
    """The strength of the name's best word for a role, plus the share of its words that suggest it.

    So customer_id comes before customer_age, and both before order_id. 0 if no word suggests it.
    """
    if role == "time" and is_time_name(name):
        return STRONG + 1
    of_word = _STRENGTHS.get(role, {})
    strengths = [
        of_word.get(word.removesuffix("id") or word) or of_word.get(word, 0)
        for word in name_words(name)
    ]
    if not any(strengths):
        return 0
    return max(strengths) + sum(map(bool, strengths)) / len(strengths)


def is_id_name(name: str) -> bool:
    """Whether the name ends as that of an identifier does, such as order_id."""
    return not set(_ID_WORDS.split()).isdisjoint(name_words(name)[-1:])
