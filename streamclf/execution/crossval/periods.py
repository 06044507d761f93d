"""Folds by time: the rows are cut into periods of like size, and all but the first are folds."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import DataError
from streamclf.execution.crossval.roster import NO_FOLD, Roster
from streamclf.execution.passes.first_pass import Scan, SpilledBlock
from streamclf.execution.reduce.tree import concatenate, reduce_files
from streamclf.execution.runtime.job import Job
from streamclf.features.encoder import Arrays
from streamclf.features.randomness import is_among
from streamclf.readers.marks import DAY_FIRST, MONTH_FIRST
from streamclf.store.workspace import Workspace

_SAMPLE_ROWS = 200_000  # which put a cut within a few rows in a thousand
_SAMPLE_SEED = 6 << 32


def _misfits(workspace: Workspace, block: SpilledBlock) -> Array:
    """For each way to read times, the rows that it does not fit; then those with two readings."""
    times = Roster(workspace, block.name)["times"]
    is_twofold = np.abs(times[:, MONTH_FIRST] - times[:, DAY_FIRST]) > 0
    return np.append(np.isnan(times).sum(axis=0), is_twofold.sum())


def _way_to_read(job: Job, scan: Scan, name: str) -> int:
    *misfits, twofold = np.sum(job.map(partial(_misfits, job.workspace), scan.blocks), axis=0)
    # Months such as 03.2024 are numbers too, and one slip must not make numbers of them all.
    are_nearly_dates = 0 < min(misfits[MONTH_FIRST], misfits[DAY_FIRST]) < scan.stats.rows / 2
    if all(misfits) or are_nearly_dates:
        raise DataError(
            f"Column {name!r} mixes ways to write a time: dates with numbers, or dates that have"
            " the day first with others that have the month first. Write them as 2024-03-31."
        )
    if twofold and not (misfits[MONTH_FIRST] or misfits[DAY_FIRST]):
        raise DataError(
            f"No date in column {name!r} shows whether the day or the month comes first."
            " Write them as 2024-03-31."
        )
    return misfits.index(0)


def _sample(workspace: Workspace, way: int, share: float, wanted: int, block: SpilledBlock) -> None:
    times = Roster(workspace, block.name)["times"][:, way]
    chosen = is_among(block.first_kept + np.arange(len(times)), share, _SAMPLE_SEED)
    summary = {"sample": times[chosen], "earliest": np.unique(times)[:wanted]}
    workspace.write(f"times/{block.name}", summary)


def _joined(wanted: int, parts: Sequence[Arrays]) -> Arrays:
    joined = concatenate(parts)
    return {"sample": joined["sample"], "earliest": np.unique(joined["earliest"])[:wanted]}


def _starts(sample: Array, earliest: Array, count: int) -> Array:
    """Of each fold. Rows of one time stay together, and every period has some."""
    distinct, starts, last = np.union1d(sample, earliest), [], 0
    before = np.searchsorted(np.sort(sample), distinct)
    for left in range(count, 0, -1):
        goal = before[last] + (len(sample) - before[last]) / (left + 1)
        possible = before[last + 1 : len(distinct) - left + 1]
        last += 1 + int(np.abs(possible - goal).argmin())
        starts.append(distinct[last])
    return np.array(starts)


def _set_folds(workspace: Workspace, way: int, starts: Array, block: SpilledBlock) -> None:
    roster = Roster(workspace, block.name)
    roster.set_folds(NO_FOLD + np.searchsorted(starts, roster["times"][:, way], "right"))


def cut_into_periods(job: Job, scan: Scan, name: str, count: int) -> None:
    """Gives every row one of `count` folds, or none, in its block's roster."""
    way, share = _way_to_read(job, scan, name), _SAMPLE_ROWS / scan.stats.rows
    job.map(partial(_sample, job.workspace, way, share, count + 1), scan.blocks)
    times = reduce_files(job, scan.files("times"), partial(_joined, count + 1))
    if (found := len(times["earliest"])) <= count:
        raise DataError(
            f"{count} folds need {count + 1} different dates or times, and column {name!r} has"
            f" {found}. " + ("Lower --folds." if found > 2 else "Leave out --time.")
        )
    starts = _starts(times["sample"], times["earliest"], count)
    job.map(partial(_set_folds, job.workspace, way, starts), scan.blocks)
