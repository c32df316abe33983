"""The signatures that `help` and editors show.

Do not edit: `python -m tests.support.signatures` writes them from the options' definitions.
"""

# ruff: noqa: UP037

from collections.abc import Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from sparsetd.api.model import Model
    from sparsetd.data.layout import Data


def fit(
    data: Any = None,
    phi_next: Any = None,
    rewards: Any = None,
    *,
    gamma: float | None = None,
    horizon: int | None = None,
    method: Literal[
        "lstd", "lasso_td", "elastic_net_td", "fitted_q", "q_learning"
    ] = "elastic_net_td",
    lambda_: float | Sequence[float] | Literal["theory"] | None = None,
    alpha: float | None = None,
    relax: float | None = None,
    trace: float | None = None,
    unpenalized: Sequence[str | int] | None = None,
    criterion: Literal["cv", "ebic"] = "cv",
    standardize: bool = True,
    basis: Mapping[str, Any]
    | Literal["auto", "identity", "linear", "polynomial", "rbf", "fourier", "tiles", "one_hot"]
    | None = None,
    history: bool | None = None,
    policy: Literal["logged", "optimal"] | Mapping[str, Any] | Any | None = None,
    baseline: Literal["logged"] | Mapping[str, Any] | Any = "logged",
    min_support: int | None = None,
    regressor: Literal["linear", "mlp"] = "linear",
    hidden: Sequence[int] | None = None,
    features: Sequence[str | int] | None = None,
    ignore: Sequence[str | int] | None = None,
    n_batches: int | None = None,
    solver: Literal["auto", "admm"] = "auto",
    delta: float = 0.05,
    seed: int = 0,
    episode: Any = None,
    time: str | None = None,
    stop: str | None = None,
    reward: str | float | None = None,
    action: str | None = None,
    propensity: str | None = None,
    terminated: Any = None,
    truncated: str | None = None,
    categorical: Any = None,
    ending: Literal["terminated", "truncated"] | None = None,
    reward_timing: Literal["leaving", "arriving"] = "leaving",
    period: str | float | None = None,
    until: str | float | date | None = None,
    summed: Sequence[str] | None = None,
    drop_incomplete: bool = False,
    timezone: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    dates: Literal["day_first", "month_first", "year_first"] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    phi: Any = None,
    observations: Any = None,
    next_observations: Any = None,
    actions: Any = None,
    next_actions: Any = None,
    propensities: Any = None,
    allowed_actions: Any = None,
    next_allowed_actions: Any = None,
    feature_names: Any = None,
    action_labels: Any = None,
) -> "Model":
    """Fit a value function in this process, as `POST /datasets` and `POST /fit` would.

    `data` is a data frame or the path of a table, with the options of a table; or what
    `read_table` returned; or a Minari or d3rlpy path. Or else give the arrays of an upload: by
    name, as a dict, or as `phi, phi_next, rewards`.

    With a table, `episode` and `terminated` name columns, and `features` and `ignore` choose the
    columns that are read. A `policy` or a `baseline` may be a model.

    Raises `InputError` for bad input, and `FitError` where no certified solution is found.

    Options of a fit
    ----------------
    gamma
        The discount. It is required unless there is a horizon, without which 1 needs episodes that
        terminate.
    horizon
        The value counts this many steps.
    method : default 'elastic_net_td'
        The estimator. elastic_net_td and lasso_td select features, lstd keeps them all, and
        fitted_q and q_learning learn a policy by value iteration.
    lambda_
        The strength of the penalty on a summed loss, a list to choose among, or "theory" for the
        theorem's. By default it is chosen.
    alpha
        The share of the penalty that is L1.
    relax
        How far to move the weights toward LSTD on the selected features.
    trace
        The λ of LSTD(λ): 0 looks one step ahead, and 1 uses whole returns. By default it is chosen
        if lambda is, and else 0.
    unpenalized
        Columns that are always kept and never shrunk, by name or index.
    criterion : default 'cv'
        How lambda is chosen: on held-out episodes, or by an extended BIC.
    standardize : default True
        Penalise in standard deviations, and leave a constant column free.
    basis
        The features to build from the columns, as a name or as {kind, ...options}. By default
        identity for phi. For observations and logs it is auto where lambda is chosen, and else
        linear.
    history
        Whether the basis auto may use an episode's earlier rows, as by default. A policy sees only
        the step unless this is true.
    policy
        Fit the action values of this policy. Without one, state values.
    baseline : default 'logged'
        The policy that `policy` is compared with.
    min_support
        An action is recommended only where the data has this many rows of it, or a quarter as many
        as of the commonest action there. By default it is 50, or fewer for an action whose benefit
        is clear.
    regressor : default 'linear'
        What fitted_q fits.
    hidden
        The sizes of the layers of mlp.
    features
        Fit on these columns only, by name or index.
    ignore
        Fit without these columns.
    n_batches
        Fit on the first so many batches.
    solver : default 'auto'
        How the penalised fixed point is found; admm is the published method.
    delta : default 0.05
        Bounds and intervals hold with probability 1 − delta.
    seed : default 0
        Decides which episodes share a fold.

    Options of a table
    ------------------
    episode
        The column of episode ids, or several with commas; `row` if each row is an episode; `none`
        for one trajectory; `endings` if a new episode follows each terminated or truncated row.
    time
        Numbers or dates; `none` for the rows' order.
    stop
        For start/stop rows, the column where each row's interval ends, exclusive. `time` is its
        start.
    reward
        A column; a product such as `quantity*price`; an event such as `choice:brand`, which pays 1;
        or a number to pay at every step.
    action
        The column of action labels.
    propensity
        The column with the logged chance of the action that was taken, above 0 and at most 1. It is
        never a feature; `none` makes a column of this name one.
    terminated
        True where nothing follows. `status:2` reads a value on each episode's last row; `none`
        makes a column of this name a feature.
    truncated
        True where the record merely stops; `none` makes a column of this name a feature.
    features
        By default every column without a role.
    ignore
        Columns to leave out.
    categorical
        Columns whose values are labels.
    ending
        How episodes end where no column says.
    reward_timing : default 'leaving'
        Whether a row's reward follows its state, as by default, or came with it.
    period
        For uneven times: `row`, a length (days, for dates), or `minute`, `hour`, `day`, `week`,
        `month`, `quarter` or `year`.
    until
        The end of observation: a time, a column, `end` for the last time in the file, or `last_row`
        for each episode's own.
    summed
        With a period, the columns that are added up in each one, and are 0 in a silent one.
    drop_incomplete : default False
        Leave out, and count, the rows that have no episode id or no time.
    timezone
        The zone, such as America/New_York, in which periods start. By default a time that carries a
        zone counts as it is written.
    decimal
        Needed only if a CSV does not tell.
    dates
        Needed only if dates such as 01/02/2024 or 24/01/15 do not tell.
    encoding
        Of a CSV, if it is not UTF-8.
    separator
        Needed only if a CSV does not tell.
    header_row
        The row, from 1, that names the columns, if that is not found.
    sheet
        Of a workbook that has several tables.

    Arrays, in the place of a table
    -------------------------------
    phi
        The features of each row's state.
    phi_next
        The features of each row's next state.
    observations
        In place of phi: raw states, as lists or as objects by column name.
    next_observations
        Each row's next raw state.
    rewards
        The reward of each row.
    terminated
        True where nothing follows. Without it: where phi_next is all zeros.
    episode
        Ids. Without them an episode runs while each next state follows.
    actions
        The label of what was done in each row.
    next_actions
        What was done next. By default the action of the episode's next row.
    propensities
        The logged chance of each row's action, above 0 and at most 1; null where it is not known.
    allowed_actions
        A column for each label, sorted.
    next_allowed_actions
        The masks of the next states.
    feature_names
        A name for each column of phi or of observations.
    action_labels
        The masks' columns, if not those.
    categorical
        Columns of observations whose values are labels, even if numbers.
    """
    raise NotImplementedError


def read_table(
    table: Any,
    *,
    episode: str | None = None,
    time: str | None = None,
    stop: str | None = None,
    reward: str | float | None = None,
    action: str | None = None,
    propensity: str | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    ending: Literal["terminated", "truncated"] | None = None,
    reward_timing: Literal["leaving", "arriving"] = "leaving",
    period: str | float | None = None,
    until: str | float | date | None = None,
    summed: Sequence[str] | None = None,
    drop_incomplete: bool = False,
    timezone: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    dates: Literal["day_first", "month_first", "year_first"] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
) -> "Data":
    """Read a log or a table of transitions once, to give it to `sparsetd.fit` many times.

    `table` is the path of a CSV, Parquet or Arrow file, or a data frame. A role goes by default to
    the column of its name. The result's `layout` says how the table was read.

    Options of a table
    ------------------
    episode
        The column of episode ids, or several with commas; `row` if each row is an episode; `none`
        for one trajectory; `endings` if a new episode follows each terminated or truncated row.
    time
        Numbers or dates; `none` for the rows' order.
    stop
        For start/stop rows, the column where each row's interval ends, exclusive. `time` is its
        start.
    reward
        A column; a product such as `quantity*price`; an event such as `choice:brand`, which pays 1;
        or a number to pay at every step.
    action
        The column of action labels.
    propensity
        The column with the logged chance of the action that was taken, above 0 and at most 1. It is
        never a feature; `none` makes a column of this name one.
    terminated
        True where nothing follows. `status:2` reads a value on each episode's last row; `none`
        makes a column of this name a feature.
    truncated
        True where the record merely stops; `none` makes a column of this name a feature.
    features
        By default every column without a role.
    ignore
        Columns to leave out.
    categorical
        Columns whose values are labels.
    ending
        How episodes end where no column says.
    reward_timing : default 'leaving'
        Whether a row's reward follows its state, as by default, or came with it.
    period
        For uneven times: `row`, a length (days, for dates), or `minute`, `hour`, `day`, `week`,
        `month`, `quarter` or `year`.
    until
        The end of observation: a time, a column, `end` for the last time in the file, or `last_row`
        for each episode's own.
    summed
        With a period, the columns that are added up in each one, and are 0 in a silent one.
    drop_incomplete : default False
        Leave out, and count, the rows that have no episode id or no time.
    timezone
        The zone, such as America/New_York, in which periods start. By default a time that carries a
        zone counts as it is written.
    decimal
        Needed only if a CSV does not tell.
    dates
        Needed only if dates such as 01/02/2024 or 24/01/15 do not tell.
    encoding
        Of a CSV, if it is not UTF-8.
    separator
        Needed only if a CSV does not tell.
    header_row
        The row, from 1, that names the columns, if that is not found.
    sheet
        Of a workbook that has several tables.
    """
    raise NotImplementedError
