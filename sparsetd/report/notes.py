"""Diagnostics for a reader who knows neither the solver nor the options of the API."""

_PLAIN_MESSAGES = {
    "empty_model": "No column was found to predict the value, so every state gets the same one.",
    "no_better_than_constant": (
        "On episodes that it had not seen, this model was not shown to predict better than one "
        "value for all. Do not rank by it. More episodes or other columns may help."
    ),
    "folded_path": (
        "Several different models fit this data about as well, so single values are unsteady. "
        "Episodes that are followed to their end give a steadier one."
    ),
    "more_features_than_rows": (
        "The model has more numbers to fit than the data has rows, so it reproduces their noise. "
        "The default method predicts new states better."
    ),
    "no_folds": (
        "The data is too little, or has too few endings, to set some aside and test how much "
        "detail the model should have."
    ),
    "too_few_rows": "The data has too few rows to test how much detail the model should have.",
    "no_selection": "The columns could not be narrowed down, so the model uses them all.",
    "not_certified": (
        "This model is a neural network, whose fit cannot be checked exactly. Judge it by the "
        "value of its policy and that value's interval."
    ),
    "policy_cycle": (
        "The search for the best policy did not settle on one, so in some states the recommended "
        "action may not be the best. The technical details say in how many."
    ),
    "no_termination": (
        "No episode ends in this data, so each is taken to go on after its last row. If some did "
        "end, upload the data again with a column that says where."
    ),
    "loose_transitions": (
        "Every row counts as an episode of its own. If some rows belong together, upload the data "
        "again with a column that says which, or the intervals may be too narrow."
    ),
}
"""By code, for the diagnostics whose own messages name options."""


def plain_message(code: str, message: str) -> str:
    """What a page says for a diagnostic."""
    return _PLAIN_MESSAGES.get(code, message)
