"""Turns the values of a table into terms. Saved models depend on the exact cells and keys."""

from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows, Strings
from streamclf.kernels.hashing import GOLDEN, extend, fingerprint, mix
from streamclf.kernels.jit import kernel, step

# The ways to view a column. Each sorts its values into cells.
CATEGORY, GAP, BIN, VALUE = range(4)
HOUR, WEEKDAY, MONTH, DAY_OF_MONTH, DAY_OF_YEAR, WEEK, DATE, DATE_AND_HOUR = range(4, 12)

NO_CELL = np.uint64(1 << 63)  # the row has no term for this view


class Views(NamedTuple):
    columns: Array  # int64 [views]
    ways: Array  # int64 [views]
    offsets: Array  # int64 [views + 1], of the edges
    edges: Array  # float64, between bins


@kernel
def fingerprint_texts(texts: Strings, prints: Array) -> None:
    """A blank text gets 0. The data needs 16 bytes of slack."""
    for at in range(len(prints)):
        start, stop = texts.offsets[at], texts.offsets[at + 1]
        prints[at] = fingerprint(texts.data, start, stop, GOLDEN) if stop > start else np.uint64(0)


@step
def _bin_of(value: float, edges: Array) -> int:
    """How many edges it has reached. Bins are few, and counting has no branch to mispredict."""
    reached = 0
    for at in range(len(edges)):
        reached += value >= edges[at]
    return reached


@step
def _month_and_day(days: int) -> tuple[int, int]:
    """From the days since 1970, by Hinnant's algorithm, whose years start in March."""
    of_era = (days + 719_468) % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    month = (5 * of_year + 2) // 153
    return (month + 2) % 12 + 1, of_year - (153 * month + 2) // 5 + 1


@step
def _part_of_date(seconds: float, way: int) -> int:
    hours = np.int64(seconds) // 3600
    days = hours // 24
    if way in (HOUR, DATE_AND_HOUR):
        return hours % 24 if way == HOUR else hours
    if way in (WEEKDAY, WEEK):  # from Monday; 1970 began on a Thursday
        return (days + 3) % 7 if way == WEEKDAY else (days + 3) // 7
    if way == DATE:
        return days
    month, day = _month_and_day(days)
    return month if way == MONTH else day if way == DAY_OF_MONTH else 100 * month + day


@kernel
def find_cells(numbers: Array, prints: Array, views: Views, cells: Array) -> None:
    """`cells` [views, rows], from the `numbers` and the `prints` of the texts [rows, columns]."""
    for view in range(len(cells)):
        column, way = views.columns[view], views.ways[view]
        edges = views.edges[views.offsets[view] : views.offsets[view + 1]]
        for row in range(len(numbers)):
            value = numbers[row, column]
            if way == CATEGORY:
                cell = prints[row, column] if prints.shape[1] else np.uint64(0)
            elif way == GAP or value != value:
                cell = np.uint64(0) if way == GAP and value != value else NO_CELL
            elif way == BIN:
                cell = np.uint64(_bin_of(value, edges))
            elif way == VALUE:
                is_whole = value == np.floor(value) and abs(value) < 2.0**53
                cell = np.uint64(np.int64(value)) if is_whole else NO_CELL
            else:
                cell = np.uint64(_part_of_date(value, way))
            cells[view, row] = cell


@kernel
def find_keys(cells: Array, groups: Array, first_group: int, keys: Array) -> None:
    """`keys` [rows, groups], or 0 for no term. A group is two views, or one and -1."""
    for group in range(len(groups)):
        seed, is_pair = mix(np.uint64(first_group + group) + GOLDEN), groups[group, 1] >= 0
        ones, others = cells[groups[group, 0]], cells[groups[group, int(is_pair)]]
        for row in range(len(keys)):
            key = extend(extend(seed, ones[row]), others[row])
            keys[row, group] = key * np.uint64((ones[row] != NO_CELL) & (others[row] != NO_CELL))


@kernel
def put_rows(dense: Array, terms: Array, values: Array, first: int, rows: SparseRows) -> None:
    """From row `first` on: the `dense` values, then the known `terms` [rows, groups].

    A term has its group's value.
    """
    end = np.uint64(rows.offsets[first])
    for row in range(len(dense)):
        for column in range(dense.shape[1]):
            rows.columns[end], rows.values[end] = column, dense[row, column]
            end += np.uint64(dense[row, column] != 0)
        for group in range(terms.shape[1]):
            rows.columns[end], rows.values[end] = dense.shape[1] + terms[row, group], values[group]
            end += np.uint64(terms[row, group] >= 0)
        rows.offsets[first + row + 1] = end


@kernel
def put_beside(part: SparseRows, ends: Array, rows: SparseRows) -> None:
    """Append each row of `part` where the same row of `rows` now `ends`."""
    for row in range(len(ends)):
        for at in range(part.offsets[row], part.offsets[row + 1]):
            rows.columns[ends[row]], rows.values[ends[row]] = part.columns[at], part.values[at]
            ends[row] += 1


@step
def _slot_of(one: np.uint64, other: np.uint64) -> np.uint64:
    """Fibonacci hashing, at a third of a fingerprint's cost.

    A product carries bits only upward, so the top one, which marks `NO_CELL`, is first copied down.
    """
    one, other = one ^ one >> np.uint64(32), other ^ other >> np.uint64(32)
    return (one * GOLDEN + other) * GOLDEN >> np.uint64(40)


@kernel
def weigh_cells(
    ones: Array, others: Array, errors: Array, prior: float, sums: Array, steps: Array
) -> tuple[float, float, float]:
    """Judge a weight for each pair of cells by how it would do on rows that it has not seen.

    `errors` [rows, targets, 2] has each row's gradient and curvature. A row is scored with the
    Newton step of the other rows in its cell. This gives the slope of the loss along those scores,
    its curvature, and the slope's variance if the cells meant nothing. `steps` [rows, targets] gets
    the step of each row's whole cell, unless it is empty. `sums` [2^k, targets, 2] starts as zeros.
    """
    mask, slope, curvature, variance = np.uint64(len(sums) - 1), 0.0, 0.0, 0.0
    for row in range(len(ones)):
        slot = _slot_of(ones[row], others[row]) & mask
        for target in range(errors.shape[1]):
            sums[slot, target, 0] += errors[row, target, 0]
            sums[slot, target, 1] += errors[row, target, 1]
    for row in range(len(ones)):
        slot, own = _slot_of(ones[row], others[row]) & mask, np.float32(0)
        for target in range(errors.shape[1]):
            gradient, bend = errors[row, target, 0], errors[row, target, 1]
            total, firmness = sums[slot, target, 0], sums[slot, target, 1] + np.float32(prior)
            score = (total - gradient) / (firmness - bend)
            own += gradient * score
            curvature += bend * score * score
            if len(steps):
                steps[row, target] = total / firmness
        slope += own
        variance += 2 * own * own  # two rows of a cell each vouch for the other
    return slope, curvature, variance
