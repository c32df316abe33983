"""The role to suggest for each column. The method is our own heuristic.

Each role in turn goes to the free column with the highest score: that of its name, if its values
suit the role, and otherwise 0. The other columns are measurements, or are left out.
"""

from collections.abc import Mapping

import numpy as np

from sparsetd._utils.arrays import Indices
from sparsetd.data.scalars import casefolded
from sparsetd.readers.tables.previews.samples import Sample
from sparsetd.readers.tables.role_words import STRONG, WEAK, is_id_name, name_score

SUGGESTED_ROLES = ("episode", "time", "terminated", "action", "reward")
"""In the order in which they are given. The values of later ones are judged by episode."""

_INTERVAL_NAMES = (("start", "stop"), ("tstart", "tstop"), ("start", "end"))
"""What survival packages call the two ends of a row's interval."""

_MAX_FEW_LABELS = 20
"""A column with more values is hardly a choice of actions or a list of outcomes."""

_MAX_DISTINCT_SHARE = 0.9
"""Labels that are almost all different are names or free text."""


def suggest_roles(
    samples: Mapping[int, Sample], settled: Mapping[int, str | None]
) -> dict[int, str | None]:
    """The role of each sampled column, given those that are `settled` by their names."""
    roles = dict(settled)
    for role in SUGGESTED_ROLES:
        if role in roles.values():
            continue
        episodes = episode_codes(samples, roles)
        scores = {j: _score(role, each, episodes) for j, each in samples.items() if j not in roles}
        best = max(scores, key=scores.__getitem__, default=None)
        if best is not None and scores[best]:
            # The person has to say which value of a column such as status marks the ending.
            is_open = role == "terminated" and not _flags_last_rows(best, samples, roles)
            roles[best] = None if is_open else role
    roles |= _interval_roles(samples, roles)
    return {j: roles[j] if j in roles else _plain_role(each) for j, each in samples.items()}


def episode_codes(samples: Mapping[int, Sample], roles: Mapping[int, str | None]) -> Indices | None:
    """A number for the episode of each sampled row; None if no column has that role."""
    sample = _sample_with("episode", samples, roles)
    return sample.cells.unique()[1] if sample and sample.cells else None


def _interval_roles(
    samples: Mapping[int, Sample], roles: Mapping[int, str | None]
) -> dict[int, str | None]:
    """The roles of a survival table's start, stop and event; none for another kind of table."""
    free = {
        casefolded(each.name): j for j, each in samples.items() if roles.get(j, "time") == "time"
    }
    for start_name, stop_name in _INTERVAL_NAMES:
        if start_name not in free or stop_name not in free:
            continue
        start, stop = free[start_name], free[stop_name]
        has_other_time = any(role == "time" and j not in (start, stop) for j, role in roles.items())
        if has_other_time or samples[start].times is None or samples[stop].times is None:
            continue
        # An event may end the episode or recur, which the person has to say.
        event = {free["event"]: None} if "event" in free else {}
        return {start: "time", stop: "stop", **event}
    return {}


def _sample_with(
    role: str, samples: Mapping[int, Sample], roles: Mapping[int, str | None]
) -> Sample | None:
    return next((samples[j] for j in roles if roles[j] == role and j in samples), None)


def _score(role: str, sample: Sample, episodes: Indices | None) -> float:
    score = name_score(role, sample.name)
    if not sample.n_values:
        return 0
    match role:
        case "time":
            return _time_score(sample, score, episodes)
        case "episode":
            # Unlike customer_age, such a name is that of an identifier.
            names_one = is_id_name(sample.name) or score == STRONG + 1
            suits = names_one and (sample.repeats or score > STRONG)
            score += WEAK * (is_id_name(sample.name) and score > STRONG)
        case "reward":
            suits = sample.kind in ("number", "flag") and not is_id_name(sample.name)
        case "action":
            suits = sample.kind is not None and 1 < len(sample.labels) <= _MAX_FEW_LABELS
        case _:
            suits = sample.kind is not None and len(sample.labels) <= _MAX_FEW_LABELS
    return score if suits else 0


def _time_score(sample: Sample, of_name: float, episodes: Indices | None) -> float:
    """Dates count as a strong name does. Times count as far as they move within an episode."""
    if sample.times is None:
        return 0
    moves = sample.gaps(episodes) > 0
    share = float(moves.mean()) if episodes is not None and len(moves) else 1
    return (of_name + STRONG * sample.times.dated) * share


def _flags_last_rows(
    j: int, samples: Mapping[int, Sample], roles: Mapping[int, str | None]
) -> bool:
    """Whether column `j` holds flags that are true only on the last row of an episode."""
    sample = samples[j]
    if sample.kind != "flag" or not name_score("terminated", sample.name) > STRONG:
        return False
    episodes = episode_codes(samples, roles)
    if episodes is None:
        return True
    is_true = sample.measurement[1] == 1
    time = _sample_with("time", samples, roles)
    times = time.times.values if time and time.times else np.arange(len(episodes))
    order = np.lexsort((is_true, times, episodes))
    has_later_row = np.diff(episodes[order]) == 0
    return not (is_true[order][:-1] & has_later_row).any()


def _plain_role(sample: Sample) -> str:
    """A measurement, unless an upload would refuse it as one, or it only tells rows apart."""
    if sample.kind is None:
        return "ignore"
    has_many_labels = len(sample.labels) > _MAX_FEW_LABELS
    if is_id_name(sample.name):
        return "categorical" if sample.repeats and not has_many_labels else "ignore"
    is_distinct = len(sample.labels) > _MAX_DISTINCT_SHARE * sample.n_values
    return "ignore" if sample.kind == "category" and has_many_labels and is_distinct else "feature"
