"""The field names of records are a stored format, so they are written out here.

Users' databases and model files hold these names. To rename a field, give it its old name as an
alias. To add one, give it a default for the old files, and list it here.
"""

import typing

import pyarrow as pa
import pytest

from sparsetd import read_table
from sparsetd.bases.basis import Basis
from sparsetd.bases.kinds import EXPANSIONS
from sparsetd.data.layout import Layout, Record
from sparsetd.predict.profile import Profile
from sparsetd.predict.provenance import Provenance
from sparsetd.predict.steps import Steps
from sparsetd_storage.files.batches import batch_to_arrays

FACTOR = "variable shape origin low high share"

# Each record goes by the path of stored names that leads to it, so that a class may be renamed.
# Order counts, since a basis's JSON is hashed into the keys of caches.
STORED_NAMES = {
    "layout": "feature_names columns actions reading as_written",
    "layout.columns": "name kind categories n_missing gives_away left_out as_written",
    "layout.reading": (
        "kind options roles rows dated zoned decimal date_order units partial_period gaps "
        "last_time span n_filled n_open_steps n_open_episodes lost_last_steps continuous_action "
        "spells text_ids withdrawn grain blank_columns unmatched lacks_transitions"
    ),
    "layout.reading.spells": "start end n_events n_follow_ups",
    "layout.reading.rows": "total used successor_only empty alone after_until incomplete repeated",
    "layout.reading.withdrawn": "n_transitions n_terminated n_episodes",
    "layout.reading.grain": "has_fractions has_times_of_day splits_periods",
    "basis": "inputs expansion names",
    "basis.inputs": "names used",
    "basis.inputs.used": (
        "name position is_category is_flag has_blanks low high mean deviation labels codes shares "
        "numbered"
    ),
    "basis.expansion[auto]": "kind terms n_free history scores average omissions",
    "basis.expansion[auto].terms": FACTOR,
    "basis.expansion[auto].history": "statistic signal window repeats prior",
    "basis.expansion[auto].history.signal": "source column label",
    "basis.expansion[auto].scores": "name models",
    "basis.expansion[auto].scores.models": "link terms weights intercept",
    "basis.expansion[auto].scores.models.terms": FACTOR,
    "basis.expansion[auto].average": "of_terms terms weights typical error_factor",
    "basis.expansion[auto].average.terms": FACTOR,
    "basis.expansion[auto].omissions": "curves history n_rows terms",
    "basis.expansion[identity]": "kind",
    "basis.expansion[linear]": "kind",
    "basis.expansion[polynomial]": "kind terms",
    "basis.expansion[rbf]": "kind centers widths",
    "basis.expansion[fourier]": "kind waves",
    "basis.expansion[tiles]": "kind groups tilings tiles visited",
    "basis.expansion[one_hot]": "kind keys",
    "provenance": (
        "labels declared greedy imprint gamma logged chosen agreement held_out n_imputed"
    ),
    "provenance.imprint": "n_rows digest sketches",
    "provenance.imprint.sketches": "hashes recurrence",
    "provenance.held_out": "estimate reason support parts n_groups standard_error dof above below "
    "is_checked",
    "profile": "options reading holds_phi transit long_episode actions rule",
    "profile.transit": "columns slopes means intercept",
    "profile.rule": "rules agreement",
    "profile.rule.rules": "when action share",
    "steps": "columns last",
    "steps.columns": "name first gap",
}


def records_in(annotation):
    if isinstance(annotation, typing.TypeAliasType):
        annotation = annotation.__value__
    if isinstance(annotation, type) and issubclass(annotation, Record):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from records_in(argument)


def records_under(path, record):
    """`record` and every record inside it, by path."""
    if record in EXPANSIONS.values():
        path += f"[{record.model_fields['kind'].default}]"
    yield path, record
    for name, field in record.model_fields.items():
        for part in records_in(field.annotation):
            yield from records_under(f"{path}.{field.alias or name}", part)


RECORDS = {
    **dict(records_under("layout", Layout)),
    **dict(records_under("basis", Basis)),
    **dict(records_under("provenance", Provenance)),
    **dict(records_under("steps", Steps)),
    # A profile's reading is the layout's.
    **{path: part for path, part in records_under("profile", Profile) if "reading" not in path},
}


def test_every_stored_record_is_listed():
    assert sorted(RECORDS) == sorted(STORED_NAMES)


@pytest.mark.parametrize("path", STORED_NAMES)
def test_a_record_is_written_and_read_under_its_stored_names(path):
    record, names = RECORDS[path], STORED_NAMES[path].split()
    blank = record.model_construct(**dict.fromkeys(record.model_fields))
    assert list(blank.model_dump(mode="json", warnings=False)) == names
    assert list(record.model_json_schema(mode="validation")["properties"]) == names


def test_a_ledger_is_written_under_its_stored_names():
    log = {"episode": [1, 1], "reward": [1, 2], "terminated": [False, True]}
    arrays = batch_to_arrays(read_table(pa.table(log)).batches[0])
    stored = {
        "row": "serial position time state blanks reward action propensity",
        "episode": "serial id first_time last_time until terminated terminated_by_default n_steps "
        "ends whole is_open number n_rows n_unused n_after_until n_filled",
        "withdrawal": "number step n_stored_before",
    }
    names = [f"ledger_{kind}_{name}" for kind, each in stored.items() for name in each.split()]
    assert [name for name in arrays if name.startswith("ledger_")] == names
