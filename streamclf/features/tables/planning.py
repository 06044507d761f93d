"""Chooses a table's groups of terms: the views of each column, and the pairs of views to cross."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.features.tables.sample import Sample, are_whole, quantile_edges
from streamclf.features.tables.screening import Screen
from streamclf.features.tables.views import HALF_A_DIFFERENCE, Group, View, cells_of, for_kernels
from streamclf.options import RowOptions
from streamclf.spaces import BOOLEAN, CATEGORIES, CATEGORY, VECTOR, Kind

_MOST_NUMBERS = 128  # more are pixels or an embedding, whose columns mean little one by one
_FEWEST_ROWS = 100  # for bins and pairs that nobody asked for
_LADDER = (4, 16, 64)  # bins. Pairs start with the fewest, and climb while that helps
_ROWS_IN_A_BIN = 25
_DEFAULT_PAIRS = 20
_CROSSED_VIEWS = 32  # the most telling ones, which bounds the work on a wide table
_SCREENING_WORK = 2e7  # rows times targets, over all pairs
_WORTH_A_GROUP = 0.0005  # of the loss that is left
_WORTH_SPARSE_ROWS = 0.02  # likewise: plain numbers are dense, and far quicker to learn from
_SURE, _LIKELY = 3.5, 2.0  # standard errors. Of 500 pairs that mean nothing, about one is "sure"
_FAINT = 0.2  # the value of bins that show no use, so that they learn slowly and add little noise
_USUAL_PARTS = ("hour", "weekday", "month")
_FINER_PARTS = ("day of month", "week", "date", "date and hour")
_TWO_YEARS = 2 * 365 * 86_400


class Offer(NamedTuple):
    """The views of one column."""

    usual: list[View]  # those that it always gets
    finer: list[View]  # those that it gets if they help
    crossed: list[View]  # those to try in pairs
    ladder: Sequence[View] = ()  # its bins, coarsest first


def _bins(column: int, values: Array, sizes: Sequence[int]) -> list[View]:
    distinct, counts = np.unique(values, return_counts=True)
    ladder = [View(column, "bin", tuple(quantile_edges(distinct, counts, size))) for size in sizes]
    return [view for view in dict.fromkeys(ladder) if view.edges]


def _offer_of_numbers(column: int, kind: Kind, values: Array, bins: int | None) -> Offer:
    known = values[~np.isnan(values)]
    gaps = [View(column, "gap")] * (len(known) < len(values))
    if kind == BOOLEAN:
        return Offer([View(column, "value"), *gaps], [], [View(column, "value")])
    sizes = [size for size in _LADDER if size < bins] + [bins] if bins else []
    if bins is None and len(values) >= _FEWEST_ROWS:
        sizes = [size for size in _LADDER if size * _ROWS_IN_A_BIN <= len(values)]
    ladder = _bins(column, known, sizes) if sizes else []
    usual, finer = (ladder[-1:], []) if bins else (ladder[:2], ladder[2:])
    crossed = ladder[:1]
    if kind.is_moment:
        usual = usual + [View(column, part) for part in _USUAL_PARTS]
        # Within one year, the weather of a date would pass for the custom of every year.
        has_years = len(known) and np.ptp(known) > _TWO_YEARS
        parts = _FINER_PARTS + ("day of year",) * bool(has_years)
        finer = finer + [View(column, part) for part in parts]
        crossed = crossed + [view for view in usual + finer if view.way != "bin"]
    elif bins is None and ladder and are_whole(known):
        finer = [*finer, View(column, "value")]  # it may be a code
    return Offer(usual + gaps, finer, crossed, ladder)


def _offer(column: int, kind: Kind, sample: Sample, bins: int | None) -> Offer:
    if kind.name in (CATEGORY.name, CATEGORIES.name):
        view = View(column, "category")
        return Offer([view], [], [view] * (kind != CATEGORIES))
    if kind.is_one_number:
        return _offer_of_numbers(column, kind, sample.numbers[:, column], bins)
    has_gaps = kind.name == VECTOR.name and np.isnan(sample.numbers[:, column]).any()
    return Offer([View(column, "gap")] if has_gaps else [], [], [])


class _Search:
    """Greedy: the group that saves the most is taken, and the others are then judged again."""

    def __init__(self, sample: Sample, linear: list[int], offers: Sequence[Offer]) -> None:
        views = list(dict.fromkeys(view for offer in offers for own in offer for view in own))
        cells = cells_of(sample.numbers, sample.prints, for_kernels(views))
        rows = _without_copies(sample)
        self._cells = dict(zip(views, cells.take(rows, axis=1), strict=True))
        self._sizes = {
            view: len(view.edges) + 2 if view.edges else len(np.unique(own))
            for view, own in self._cells.items()
        }
        self._above = {
            a: b for own in offers for a, b in zip(own.ladder, own.ladder[1:], strict=False)
        }
        self._screen = Screen(sample.numbers[rows][:, linear], sample.labels[rows])
        self.rows, self.loss = len(rows), self._screen.loss()

    def _arguments(self, group: Group, rows: int | None = None) -> tuple[Array, Array, int]:
        size = int(np.prod([self._sizes[view] for view in group]))
        return self._cells[group[0]][:rows], self._cells[group[-1]][:rows], size

    def varies(self, view: View) -> bool:
        return self._sizes[view] > 1

    def judge(self, group: Group, rows: int | None = None) -> tuple[float, float]:
        return self._screen.judge(*self._arguments(group, rows))

    def gain(self, group: Group, rows: int | None = None) -> float:
        gain, certainty = self.judge(group, rows)
        return gain if certainty > _SURE else 0

    def learn(self, group: Group) -> None:
        self._screen.learn(*self._arguments(group))

    def _finer(self, pair: Group) -> Iterator[Group]:
        one, other = pair
        for finer in (self._above.get(one), other), (one, self._above.get(other)):
            if finer[0] and finer[1]:
                yield finer[0], finer[1]
        if one in self._above and other in self._above:
            yield self._above[one], self._above[other]

    def best(
        self, candidates: Sequence[Group], most_pairs: int, work: float
    ) -> tuple[list[Group], float]:
        """Those that help, and the loss that they save."""
        rows = int(work / max(len(candidates) * self._screen.targets, 1))
        scale, least = max(self.rows / rows, 1), _WORTH_A_GROUP * self._screen.loss()
        waiting = [(-scale * self.gain(group, rows), group) for group in candidates]
        waiting = sorted(each for each in waiting if -each[0] > least)
        chosen: list[Group] = []
        tried, saved = set(candidates), 0.0
        while waiting:
            _, group = heapq.heappop(waiting)
            is_full = len(group) == 2 and sum(len(own) == 2 for own in chosen) >= most_pairs
            if is_full or (gain := self.gain(group)) <= least:
                continue
            if waiting and gain < -waiting[0][0]:
                heapq.heappush(waiting, (-gain, group))
                continue
            chosen.append(group)
            saved += gain
            self.learn(group)
            for finer in sorted(set(self._finer(group)) - tried) if len(group) == 2 else ():
                tried.add(finer)
                heapq.heappush(waiting, (-gain, finer))
        return chosen, saved


def _without_copies(sample: Sample) -> Array:
    """Rows in no order. A copy would vouch for its twin, unless rows are alike by their nature."""
    values = np.hstack([sample.numbers.view(np.uint64), sample.prints])
    random = np.random.default_rng(0)
    odd = random.integers(1 << 62, size=values.shape[1], dtype=np.uint64) * 2 + 1
    _, firsts = np.unique((values ^ values >> np.uint64(32)) @ odd, return_index=True)
    return firsts if 2 * len(firsts) > len(values) else random.permutation(len(values))


def _pairs_of(views: Sequence[View]) -> Iterator[Group]:
    """Two views of one date make a pair only if neither has the other in it."""
    for pair in combinations(views, 2):
        if pair[0].column != pair[1].column or {pair[0].way, pair[1].way} <= set(_USUAL_PARTS):
            yield pair


def _most_telling(views: list[View], sample: Sample) -> list[View]:
    if len(views) <= _CROSSED_VIEWS:
        return views
    alone = Screen(sample.numbers[:, :0], sample.labels)
    cells = cells_of(sample.numbers, sample.prints, for_kernels(views))
    losses = [-alone.judge(own, own, len(own))[0] for own in cells]
    return [views[at] for at in sorted(np.argsort(losses, kind="stable")[:_CROSSED_VIEWS])]


def _judged(
    offers: Sequence[Offer], sample: Sample, linear: list[int], most_pairs: int, least: float
) -> dict[Group, float]:
    """The groups with their values, if they save the `least` share of a linear model's loss."""
    search, saved, values = _Search(sample, linear, offers), 0.0, dict[Group, float]()
    for view in (view for offer in offers for view in offer.usual):
        gain, certainty = search.judge((view,))
        saved += gain * (certainty > _SURE)
        values[view,] = _FAINT if view.way == "bin" and certainty < _LIKELY else 1.0
        search.learn((view,))
    for group in values:  # again, as each has moved what the others left
        search.learn(group)
    crossed = [view for offer in offers for view in offer.crossed if search.varies(view)]
    candidates: list[Group] = [(view,) for offer in offers for view in offer.finer]
    candidates += _pairs_of(_most_telling(crossed, sample)) if most_pairs else ()
    # If the bins fall short, only a strong pair will do, and that shows in a few rows.
    work = _SCREENING_WORK if saved >= least * search.loss else _SCREENING_WORK / 8
    chosen, more = search.best(candidates, most_pairs, work)
    return values | dict.fromkeys(chosen, 1.0) if saved + more >= least * search.loss else {}


def _tells_rows_apart(view: View, sample: Sample) -> bool:
    """A date without a time has no hour, and a time without a date has no weekday."""
    if view.way not in _USUAL_PARTS:
        return True
    known = (values := sample.numbers[:, view.column])[~np.isnan(values)]
    return bool((known % 86_400).any() if view.way == "hour" else (known // 86_400).any())


def are_wide_numbers(kinds: Sequence[Kind], options: RowOptions) -> bool:
    """So that there is nothing to plan, even if a few of them turn out to be ids."""
    is_asked = options.bins or options.pairs
    return not is_asked and len(kinds) > 2 * _MOST_NUMBERS and all(own.is_numeric for own in kinds)


def most_groups(columns: int, options: RowOptions) -> int:
    """About as many as a row of so many columns will have."""
    if columns > _MOST_NUMBERS or options.bins == options.pairs == 0:
        return 0
    return 2 * columns + min(
        _DEFAULT_PAIRS if options.pairs is None else options.pairs, columns**2 // 2
    )


def can_have_bins(kind: Kind) -> bool:
    return kind.is_one_number and kind != BOOLEAN


def can_have_pairs(kinds: Sequence[Kind], bins: int | None) -> bool:
    """Numbers are paired by their bins, and the parts of one date with each other."""
    paired = [
        kind.name in (CATEGORY.name, BOOLEAN.name) or (can_have_bins(kind) and bins != 0)
        for kind in kinds
    ]
    return sum(paired) > 1 or any(kind.is_moment for kind in kinds)


def groups_for_distances(kinds: Sequence[Kind]) -> dict[Group, float]:
    columns = [at for at, own in enumerate(kinds) if own.name in (CATEGORY.name, CATEGORIES.name)]
    return {(View(column, "category"),): HALF_A_DIFFERENCE for column in columns}


def choose_groups(
    kinds: Sequence[Kind], sample: Sample, options: RowOptions, is_start: bool
) -> dict[Group, float]:
    """None at all for numbers that a linear model explains as well, or that are but the start
    of a stream, whose quantiles may lie anywhere.
    """
    linear = [at for at, kind in enumerate(kinds) if kind.is_one_number]
    bins, most_pairs = options.bins, _DEFAULT_PAIRS if options.pairs is None else options.pairs
    is_wide, is_asked = len(linear) > _MOST_NUMBERS, bool(options.bins or options.pairs)
    may_be_plain = all(kind.is_numeric for kind in kinds) and not is_asked
    if may_be_plain and (is_wide or is_start or bins == 0):
        return {}
    bins = 0 if is_wide and not is_asked else bins
    offers = [_offer(column, kind, sample, bins) for column, kind in enumerate(kinds)]
    offers = [
        own._replace(usual=[v for v in own.usual if _tells_rows_apart(v, sample)]) for own in offers
    ]
    usual: list[Group] = [(view,) for offer in offers for view in offer.usual]
    if not sample.labels.any():  # nothing shows what helps
        crossed = [offer.crossed[0] for offer in offers if offer.crossed]
        return dict.fromkeys([*usual, *islice(_pairs_of(crossed), options.pairs or 0)], 1.0)
    if not usual:
        return {}
    least = _WORTH_SPARSE_ROWS if may_be_plain else 0
    return _judged(offers, sample, linear[:_MOST_NUMBERS], most_pairs, least)
