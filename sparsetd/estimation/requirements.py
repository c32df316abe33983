"""What a fit of action values needs of its dataset, checked before any work."""

import importlib.util

from sparsetd.data.labels import label, positions_among, typed_labels
from sparsetd.data.layout import Layout
from sparsetd.errors import InputError, listing, quoted
from sparsetd.options import questions
from sparsetd.options.fit import FitOptions
from sparsetd.options.policy import PolicyOptions


def require_actions(options: FitOptions, layout: Layout) -> None:
    """Raise `InputError` if the options ask for action values that cannot be fitted."""
    if options.regressor == "mlp" and not importlib.util.find_spec("sklearn"):
        raise InputError("regressor mlp needs scikit-learn; install sparsetd[network].")
    if (options.policy or options.given_policies) and not layout.actions:
        cause = (
            "its action column has too many different values to be labels; round it to a few levels"
            if layout.reading and layout.reading.continuous_action
            else "upload it with actions, or name a table's column in action"
        )
        raise InputError(
            f"policy needs to know what was done, and the dataset does not: {cause}.",
            cause="A policy needs a column that says, with a few labels, what was done.",
            questions=[questions.NO_POLICY],
        )
    for policy in options.given_policies:
        _require_logged_action(policy, layout)
        _require_state_columns(policy, layout)


def _require_logged_action(policy: PolicyOptions, layout: Layout) -> None:
    logged_actions = layout.actions or []
    if policy.action is not None and positions_among([label(policy.action)], logged_actions)[0] < 0:
        raise InputError(
            f"policy names the action {quoted(policy.action)}, which the data lacks; it has "
            f"{listing(sorted(typed_labels(logged_actions)), 30)}."
        )


def _require_state_columns(policy: PolicyOptions, layout: Layout) -> None:
    """A policy is read at next states too, and only features are stored for those."""
    roles = layout.reading.roles if layout.reading else {}
    for name in policy.column_names:
        if roles.get(name, "feature") not in ("feature", "category"):
            raise InputError(
                f"policy needs the column {quoted(name)} as part of every state, but it was "
                f"uploaded as {roles[name]}. Keep it among the features; in a table of "
                f"transitions add next_{name[:60]} too."
            )
