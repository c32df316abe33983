"""The questions by which a form can ask for a fit's options."""

from sparsetd.errors import Question

GAMMA = Question.of(
    "gamma",
    "How much should a reward count for each step that it lies ahead?",
    {
        "0.99": "99%, which looks about 100 steps ahead",
        "0.95": "95%, which looks about 20 steps ahead",
        "0.9": "90%, which looks about 10 steps ahead",
    },
    is_open=True,
)
NO_POLICY = Question.of(
    "policy",
    "Should the fit value what was done, and not look for a policy?",
    {"null": "Yes, value what was done"},
)
