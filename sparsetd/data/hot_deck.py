"""Hot-deck imputation of next states: each recipient takes that of a donor in a like state.

Donors are drawn systematically from the rows with the same state and action, so that a table gets
its own transition frequencies. Where there is no such row, the donor is a near one by predictive
mean matching (Little, 1988), and its next state is corrected for the difference by regression
(Abadie and Imbens, 2011). A drawn state, unlike a mean one, is right for every basis.

A donor comes from another episode. An earlier row of the recipient's own is in a like state just
if the state has not changed since, so it would make states look more persistent than they are.
"""

from dataclasses import dataclass, fields

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, row_slices
from sparsetd._utils.hashing import row_hashes
from sparsetd._utils.threads import thread_count
from sparsetd.data.dynamics import Dynamics, same_values
from sparsetd.data.views import RowView

_MIN_DONORS = 20
"""An action gets a regression of its own, and a label a stratum, if it has this many donors."""

_MAX_LEVELS = 20
"""A column of whole numbers with no more values than this is matched like a category."""

_REGRESSION_ROWS = 20_000
_NEIGHBOURS = 8
_TURNS = 16
"""Recipients choose among their neighbours in this many turns, each seeing the earlier choices."""

_GOLDEN_RATIO = (1 + 5**0.5) / 2
_REDRAWS = 30
"""How often a donor of the recipient's own episode is drawn again before it is accepted."""


@dataclass(frozen=True)
class Rows:
    """Steps that did not end their episode. A label is a whole number, and a blank is NaN."""

    states: RowView
    """A view, so that picking and ordering rows copies no state."""
    actions: Indices
    rewards: Floats
    episodes: Indices
    cells: Array
    """Equal for rows with the same state and action."""
    tie_breakers: Array
    """These order rows that are otherwise equal, so that the order given changes nothing."""

    def __len__(self) -> int:
        return len(self.cells)

    def order(self, *keys: Array) -> Indices:
        """By cell, by reward, and then by `keys`."""
        return np.lexsort((self.episodes, self.tie_breakers, *keys, self.rewards, self.cells))

    def interleaved_order(self) -> Indices:
        """By cell and by reward, with like episodes spread evenly among the rest.

        Neighbours in this order get like donors. Were like episodes neighbours, an imputed state
        would seem to follow from its episode's history. Multiples of the golden ratio spread any
        run of positions evenly (Weyl, 1916).
        """
        order = self.order()
        places = np.arange(len(order)) * _GOLDEN_RATIO % 1
        return order[np.lexsort((places, self.rewards[order], self.cells[order]))]

    def __getitem__(self, picks: Indices) -> Rows:
        others = (getattr(self, field.name)[picks] for field in fields(self)[1:])
        return Rows(RowView(self.states.states, self.states.rows[picks]), *others)

    def column(self, j: int) -> Floats:
        values: Floats = self.states.states[self.states.rows, j]
        return values


@dataclass(frozen=True)
class _Deck:
    """The donors in the order of their cells, and within a cell by reward and next state."""

    rows: Rows
    next_states: RowView
    starts: Indices
    """The first donor of each cell."""
    sizes: Indices
    only_episode: Indices
    """For each cell, the episode that all its donors belong to; −1 if there are several."""

    @classmethod
    def of(cls, rows: Rows, next_states: RowView) -> _Deck:
        starts = np.flatnonzero(np.append(True, rows.cells[1:] != rows.cells[:-1]))
        lowest = np.minimum.reduceat(rows.episodes, starts)
        highest = np.maximum.reduceat(rows.episodes, starts)
        sizes = np.diff(starts, append=len(rows))
        return cls(rows, next_states, starts, sizes, np.where(lowest == highest, lowest, -1))

    def exact_cells(self, recipients: Rows) -> Indices:
        """Each recipient's own cell, or −1 if that has no donor from another episode."""
        keys = self.rows.cells[self.starts]
        cells = np.searchsorted(keys, recipients.cells).clip(max=len(keys) - 1)
        usable = keys[cells] == recipients.cells
        if np.ptp(self.rows.episodes):  # One trajectory has no other episode.
            usable &= self.only_episode[cells] != recipients.episodes
        return np.where(usable, cells, -1)

    def draw(self, recipients: Rows, cells: Indices, random: np.random.Generator) -> Indices:
        """A donor for each recipient from the cell given for it."""
        quantiles = _systematic_quantiles(recipients.cells + cells.astype(np.uint64), random)
        donors = self.starts[cells] + (quantiles * self.sizes[cells]).astype(int)
        for _ in range(_REDRAWS):
            own = self.rows.episodes[donors] == recipients.episodes
            again = np.flatnonzero(own & (self.only_episode[cells] < 0))
            if not len(again):
                break
            donors[again] = self.starts[cells[again]] + random.integers(self.sizes[cells[again]])
        return np.asarray(donors)


def draw_next_states(
    recipients: Rows, donors: Rows, next_states: Floats, categorical: Mask, verbatim: Mask
) -> tuple[Floats, Indices]:
    """A next state for each recipient, and its donor. `next_states` are those of the donors.

    The `verbatim` columns are copied from the donor with no correction.
    """
    random = np.random.default_rng(0)
    order: Indices = np.argsort(donors.cells)
    if not np.diff(donors.cells[order]).all():
        order = donors.order(row_hashes(next_states))
    deck = _Deck.of(donors[order], RowView(np.ascontiguousarray(next_states), order))
    own_order = recipients.interleaved_order()
    recipients = recipients[own_order]
    changing = np.zeros(next_states.shape[1], bool)
    for rows in row_slices(*next_states.shape):
        changing |= ~same_values(donors.states[rows], next_states[rows]).all(axis=0)
        if changing.all():
            break

    cells = deck.exact_cells(recipients)
    drawn = np.empty(len(recipients), int)
    imputed = np.empty(recipients.states.shape)
    exact = np.flatnonzero(cells >= 0)
    drawn[exact] = deck.draw(recipients[exact], cells[exact], random)
    imputed[exact] = deck.next_states[drawn[exact]]
    for picks, candidates in _by_action(recipients, np.flatnonzero(cells < 0), deck):
        group = recipients[picks]
        dynamics = _fit_dynamics(deck, candidates, categorical, changing)
        near = _near_cells(group, deck, candidates, dynamics, random)
        drawn[picks] = deck.draw(group, near, random)
        lent = deck.next_states[drawn[picks]]
        states = group.states[:]
        corrected = dynamics.corrected(states, deck.rows.states[drawn[picks]], lent, random)
        imputed[picks] = np.where(verbatim, lent, np.where(changing, corrected, states))
    back = np.argsort(own_order)
    return imputed[back], order[drawn[back]]


def _by_action(recipients: Rows, picks: Indices, deck: _Deck) -> list[tuple[Indices, Indices]]:
    """The recipients in `picks` by action, each group with the cells that it may draw from.

    Those whose action has few donors are one group, which may draw from all.
    """
    actions = recipients.actions[picks]
    counts = np.bincount(deck.rows.actions, minlength=actions.max(initial=0) + 1)
    common = counts[actions] >= _MIN_DONORS
    of_cells = deck.rows.actions[deck.starts]
    groups: list[tuple[Indices, Indices]] = [
        (picks[actions == action], np.flatnonzero(of_cells == action))
        for action in np.unique(actions[common])
    ]
    if not common.all():
        groups.append((picks[~common], np.arange(len(of_cells))))
    return groups


def _fit_dynamics(deck: _Deck, cells: Indices, categorical: Mask, changing: Mask) -> Dynamics:
    wanted = np.zeros(len(deck.starts), bool)
    wanted[cells] = True
    rows = np.flatnonzero(np.repeat(wanted, deck.sizes))
    if len(rows) > _REGRESSION_ROWS:
        rows = np.random.default_rng(0).choice(rows, _REGRESSION_ROWS, replace=False)
    return Dynamics(deck.rows.states[rows], deck.next_states[rows], categorical, changing)


def _near_cells(
    recipients: Rows, deck: _Deck, cells: Indices, dynamics: Dynamics, random: np.random.Generator
) -> Indices:
    """For each recipient one of the nearest `cells`: in its stratum, if that has any."""
    from scipy.spatial import KDTree  # It is slow to import, and a table never needs it.

    candidates = deck.rows[deck.starts[cells]]
    labels = [
        np.concatenate([recipients.column(j), candidates.column(j)])
        for j in dynamics.columns_with_levels(_MAX_LEVELS)
    ]
    actions = np.concatenate([recipients.actions, candidates.actions])
    strata = _strata(actions, labels, deck.sizes[cells])
    own_strata, their_strata = np.split(strata, [len(recipients)])

    def points(rows: Rows, strata: Indices) -> Floats:
        scores = dynamics.matching_scores(rows.states)
        return np.column_stack([scores, 1e4 * strata])

    tree = KDTree(points(candidates, their_strata), balanced_tree=False, compact_nodes=False)
    ranks = list(range(1, min(_NEIGHBOURS, len(cells)) + 1))
    queries = points(recipients, own_strata)
    by_place = KDTree(queries, balanced_tree=False).indices  # Near queries read the same leaves.
    near = np.empty((len(queries), len(ranks)), int)
    near[by_place] = tree.query(queries[by_place], ranks, eps=1, workers=thread_count())[1]
    own_episode = deck.only_episode[cells[near]] == recipients.episodes[:, None]
    other_stratum = their_strata[near] != own_strata[:, None]
    unfit = 2 * own_episode + other_stratum
    eligible = unfit == unfit.min(axis=1, keepdims=True)
    # A cell counts by its donors among the nearest, or states that are left soon would count more.
    sizes = deck.sizes[cells[near]] * eligible
    weights = np.minimum(sizes, np.maximum(_NEIGHBOURS - (sizes.cumsum(axis=1) - sizes), 0))
    return _least_used(cells[near], weights, deck.sizes, random)


def _strata(actions: Indices, columns: list[Floats], supply: Indices) -> Indices:
    """Number the combinations of the action and of as many `columns` as the donors can match.

    The last rows are cells of donors, of the sizes in `supply`; the others are recipients.
    """
    strata = actions
    for column in columns:
        codes = np.unique(column, return_inverse=True)[1]
        finer = np.unique(strata * (codes.max() + 1) + codes, return_inverse=True)[1]
        donors = np.bincount(finer[-len(supply) :], supply, finer.max() + 1)
        if np.median(donors[finer[: -len(supply)]]) >= _MIN_DONORS:
            strata = finer
    return strata


def _least_used(
    neighbours: Indices, weights: Indices, supply: Indices, random: np.random.Generator
) -> Indices:
    """For each recipient a cell drawn by `weights`, among those whose donors have served least.

    Each reuse of a donor adds variance.
    """
    chosen = np.empty(len(neighbours), int)
    used = np.zeros(len(supply), int)
    # The largest of these is a draw by the weights (Efraimidis and Spirakis, 2006).
    lots = random.random(weights.shape) ** (1 / np.maximum(weights, 1))
    lots[weights == 0] = -np.inf
    for turn in range(_TURNS):
        waiting = slice(turn, None, _TURNS)
        cells = neighbours[waiting]
        best = (lots[waiting] - used[cells] // supply[cells]).argmax(axis=1)
        chosen[waiting] = cells[np.arange(len(cells)), best]
        np.add.at(used, chosen[waiting], 1)
    return chosen


def _systematic_quantiles(strata: Array, random: np.random.Generator) -> Floats:
    """Quantiles that spread the members of each stratum evenly, in order, from a random offset."""
    _, stratum, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    order = np.argsort(stratum, kind="stable")
    ranks = np.empty(len(strata))
    ranks[order] = np.arange(len(strata)) - (np.cumsum(sizes) - sizes)[stratum[order]]
    return np.asarray((ranks + random.random(len(sizes))[stratum]) / sizes[stratum])
