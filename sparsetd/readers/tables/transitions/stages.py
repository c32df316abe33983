"""The stages between a log's rows and its steps, which every way of adding a batch shares."""

from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.data.layout import Data, Reading
from sparsetd.errors import InputError, Question
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.spacing import even_gap_range
from sparsetd.readers.tables.rows.steps import Log, Steps
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.readers.tables.timing import time_questions
from sparsetd.readers.tables.timing.censoring import (
    censoring_at_last_rows,
    censoring_at_stops,
    censoring_times,
    grain_of,
)
from sparsetd.readers.tables.timing.extents import Extents, extents_of_periods
from sparsetd.readers.tables.timing.fill_limit import FillLimit
from sparsetd.readers.tables.timing.period_states import (
    period_sums,
    summed_features,
    with_period_features,
)
from sparsetd.readers.tables.timing.periods import Period
from sparsetd.readers.tables.timing.resampling import carry_forward, resample
from sparsetd.readers.tables.timing.silences import require_no_stray_silence
from sparsetd.readers.tables.timing.timeline import dataset_timeline
from sparsetd.readers.tables.timing.until import UntilKind, kind_of_until
from sparsetd.readers.tables.transitions.conversion import Timing


@dataclass(frozen=True)
class Stages:
    """One table, and how it is read."""

    scan: Scan
    roles: Roles
    options: TableOptions
    period: Period | None
    earlier: Data | None
    scratch: Scratch

    @property
    def previous(self) -> Reading | None:
        return self.earlier.layout.reading if self.earlier else None

    @property
    def until_kind(self) -> UntilKind:
        return kind_of_until(self.options, is_column="until" in self.roles.columns)

    @property
    def carried_features(self) -> Indices:
        """The features that may have blanks, and whose last measurement then holds."""
        if self.period is None:
            return np.empty(0, int)
        features = np.arange(len(self.scan.columns))
        if not (self.earlier and self.earlier.batches):
            features = features[self.scan.has_blanks]
        return np.setdiff1d(features, summed_features(self.scan, self.roles))

    def ask_about_steps(self, log: Log) -> list[Question]:
        """What to ask if a log's rows are not even steps. Only a first batch can choose."""
        return [] if self.earlier else time_questions.about_steps(log, self.roles, self.options)

    def timing_of_rows(self, log: Log) -> Timing:
        """The timing of a log whose rows are its steps. Only `period=row` allows uneven times."""
        gaps = None
        if log.has_times and self.options.period is None:
            gaps = even_gap_range(
                log,
                self.previous.gaps if self.previous else None,
                lambda: self.ask_about_steps(log),
            )
        return Timing(dated=log.dated, date_order=log.date_order, gaps=gaps)

    def periods(
        self, log: Log, news: Steps, by_default: Mask, n_earlier_steps: int, n_other_steps: int = 0
    ) -> tuple[Extents, Timing]:
        """How far each episode's periods run, given the rows that are `news` to the dataset.

        `log` needs only the first and last row of each episode. `by_default` marks those that the
        option `ending` terminates. Of the dataset's steps so far, `n_earlier_steps` lie within
        these episodes' spans, and `n_other_steps` outside.
        """
        period = self.period
        assert period is not None
        previous = self.previous
        is_appended = bool(self.earlier and self.earlier.batches)
        last_time = float(log.steps.time.max())
        if previous and previous.last_time is not None:
            last_time = max(last_time, previous.last_time)
        grain = grain_of(log, news, period, previous.grain if previous and is_appended else None)
        ended = replace(log, terminated=log.terminated | by_default)
        if self.options.stop:
            censoring = censoring_at_stops(log)
        else:
            censoring = censoring_times(
                ended, self.until_kind, period, last_time, grain, self.options.arriving
            )
        if self.until_kind == "unstated" and by_default.any():  # Each ends with its last row.
            censoring = censoring_at_last_rows(log)
        timeline = dataset_timeline(log, news, censoring, previous)
        # A few episodes that are read to be scored may well be silent up to their stated end.
        if not (self.earlier and not is_appended and self.until_kind in ("time", "column")):
            watched = log if censoring.is_administrative else ended
            require_no_stray_silence(timeline, watched, news, censoring, period, n_other_steps)
        limit = FillLimit(
            n_rows=self.scan.n_rows + (previous.rows.total if previous and is_appended else 0),
            n_features=len(self.scan.columns),
            n_earlier_steps=n_earlier_steps,
            is_period_fixed=self.earlier is not None,
        )
        extents = extents_of_periods(
            log, period, censoring, by_default, self.options.arriving, limit
        )
        return extents, Timing(
            dated=log.dated,
            date_order=log.date_order,
            last_time=last_time,
            spells=timeline.spells(),
            grain=grain,
        )

    def steps(
        self, log: Log, states: Floats, extents: Extents, first_step: Indices, has_lead_in: Mask
    ) -> tuple[Log, Floats]:
        """The log's steps from each episode's `first_step` on, and their states.

        An episode that `has_lead_in` starts with a row in the period before, which is only carried
        forward. Blanks in `states` are filled in place.
        """
        if self.period:
            carry_forward(states, log.steps, self.carried_features)
            resampled = resample(
                log.steps, self.period, extents, first_step - has_lead_in, self.options.arriving
            )
            periods = resampled.periods
            summed = summed_features(self.scan, self.roles)
            sums = period_sums(states, summed, resampled.rows, resampled.bins, len(periods))
            if has_lead_in.any():
                is_step = ~(periods.is_first & has_lead_in[periods.episode])
                periods = periods[is_step]
                sums = {feature: each[is_step] for feature, each in sums.items()}
            log = replace(log, steps=periods)
            log, states = with_period_features(log, states, self.roles, sums, self.scratch)
        log = replace(log, terminated=extents.ends, fully_observed=extents.whole)
        if self.roles.fixed_reward is not None:  # It is paid once a step, and not once a row.
            rewards = np.full(len(log.steps), self.roles.fixed_reward)
            log = replace(log, steps=replace(log.steps, reward=rewards))
        return log, states

    def require_steps(self, log: Log) -> None:
        """Refuse a table that has no step, unless it starts a dataset within its first period."""
        if not len(log.steps) and not (self.earlier is None and self.options.arriving):
            raise InputError(
                "The log gives no transition: no episode has a step up to until. Check until, and "
                "that the period is not too long.",
                cause="No episode has a whole step before the end of observation.",
                questions=[questions.until(), questions.period({})],
            )
