"""Fitting a saved model again to a table, for the questions that need its data."""

from typing import Any

from sparsetd.analysis.segments import Segments, segments
from sparsetd.data.layout import Data
from sparsetd.errors import InputError
from sparsetd.estimation.preparation import Cache, prepare
from sparsetd.fitting.fit import fit_problem
from sparsetd.options.fit import FitOptions
from sparsetd.predict.profile import Profile
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.reading import read_table
from sparsetd.readers.tables.timing.until import require_own_until


def read_whole(profile: Profile, table: Any, options: dict[str, Any]) -> Data:
    """A table with all its columns, read with the model's options but for `options`."""
    if profile.reading is None:
        return read_table(table, **options)
    require_own_until(TableOptions.parse(**options), profile.reading)
    return read_table(table, **profile.reading.options | options)


def asked_options(profile: Profile, is_own_data: bool) -> FitOptions:
    """The options that the model was asked for with. Other data is fitted in all its batches."""
    return FitOptions.parse(**profile.options | ({} if is_own_data else {"n_batches": None}))


def refitted_segments(data: Data, options: FitOptions, by: str) -> Segments:
    if any(policy.model_id for policy in options.given_policies):
        raise InputError("This model measures another, which it does not hold; fit it again.")
    fitted = fit_problem(prepare(data, options, Cache(), lambda done: None))
    return segments(data, FitOptions.parse(**fitted.settings), fitted.function, by)
