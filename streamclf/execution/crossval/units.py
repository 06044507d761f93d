"""Settles which rows must stay together: copies, and the rows of one group."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from streamclf.arrays import Array
from streamclf.errors import DataError
from streamclf.execution.broadcasting import broadcast_model
from streamclf.execution.crossval.dealing import (
    Dealt,
    Numbered,
    UnitsOf,
    deal_out,
    sorted_by_key,
    starts_of_equals,
)
from streamclf.execution.crossval.roster import Roster
from streamclf.execution.passes.first_pass import Scan, SpilledBlock
from streamclf.execution.passes.groundwork import Groundwork
from streamclf.execution.passes.spill import Spill
from streamclf.execution.reduce.shuffle import Slab, delete_slabs, read_slab
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.features.encoder import Arrays
from streamclf.features.randomness import scramble
from streamclf.models.model import Model
from streamclf.options.folds import FoldOptions
from streamclf.spaces import FREE_TEXT
from streamclf.store.workspace import Workspace

log = logging.getLogger(__name__)

# What comes this often will come again: a stock phrase, or one of the few rows that some
# categories allow. A model is meant to have seen it before.
_COMMONPLACE = 10
_LOPSIDED = 2  # times as many rows in the largest fold as in the smallest
_TIE_BYTES = 128  # that each takes while groups are being joined

Deal = Callable[[UnitsOf], Dealt]  # each call replaces the folds in the rosters


def _fingerprint(
    workspace: Workspace, spills: str, model: Broadcast[Model], block: SpilledBlock
) -> None:
    inputs = Spill.read(workspace, f"{spills}/{block.name}").inputs
    Roster(workspace, block.name).set_prints(model.get().encoder.row_prints(inputs))


def _find_copies(job: Job, ground: Groundwork) -> None:
    """Pass 1 cannot: only the encoder knows which columns of a table are ids, and which text."""
    scan, model = ground.scan, broadcast_model(job, "prints", ground.model)
    load = job.budget.load_of_block(max(block.size for block in scan.blocks))
    job.map(partial(_fingerprint, job.workspace, scan.group, model), scan.blocks, load=load)


def _names_a_group(workspace: Workspace, block: SpilledBlock) -> bool:
    return bool(Roster(workspace, block.name)["groups"].any())


def _copies(roster: Roster, block: SpilledBlock) -> Array:
    return roster.prints


def _single_rows(roster: Roster, block: SpilledBlock) -> Array:
    return block.first_kept + np.arange(len(roster["places"]))


def _groups(roster: Roster, block: SpilledBlock) -> Array:
    return roster.groups


def _joined_groups(joined: Broadcast[Arrays], roster: Roster, block: SpilledBlock) -> Array:
    own, groups, leaders = roster.groups, joined.get()["groups"], joined.get()["leaders"]
    places = np.searchsorted(groups, own).clip(max=len(groups) - 1)
    return np.where(groups[places] == own, leaders[places], own)


def _distinct_pairs(keys: Array, groups: Array) -> Arrays:
    order = np.lexsort((groups, keys))
    firsts = order[starts_of_equals(keys[order], groups[order])[:-1]]
    return {"keys": keys[firsts], "groups": groups[firsts]}


def _groups_by_copy(workspace: Workspace, numbered: Numbered) -> Arrays:
    roster = Roster(workspace, numbered[1].name)
    return _distinct_pairs(scramble(roster.prints, 0), roster.groups)


def _ties(workspace: Workspace, most: int, slab: Slab) -> Array | None:
    """[ties, 2]: groups that have copies of one row. None if there are more than `most`."""
    keys, groups = _distinct_pairs(**read_slab(workspace, slab)[0]).values()
    sharers = np.diff(starts_of_equals(keys))
    is_tied = (keys[1:] == keys[:-1]) & np.repeat(sharers < _COMMONPLACE, sharers)[1:]
    ties = np.unique(np.column_stack([groups[:-1], groups[1:]])[is_tied], axis=0)
    return ties if len(ties) <= most else None


def _tied_groups(job: Job, scan: Scan) -> Arrays | None:
    """The `groups` that share copies, each with the one that `leaders` all those it is tied to."""
    slabs = sorted_by_key(job, "copies", scan.blocks, partial(_groups_by_copy, job.workspace))
    most = job.budget.half // _TIE_BYTES // len(slabs)
    parts = job.map(partial(_ties, job.workspace, most), slabs, load=1)
    delete_slabs(job.workspace, slabs)
    if len(found := [part for part in parts if part is not None]) < len(parts):
        return None
    groups, ends = np.unique(np.concatenate(found).ravel(), return_inverse=True)
    graph = coo_array((np.ones(len(ends) // 2), ends.reshape(-1, 2).T), (len(groups) + 1,) * 2)
    components = connected_components(graph, directed=False)[1][:-1]
    firsts = np.unique(components, return_index=True)[1]
    return {"groups": groups, "leaders": groups[firsts[components]]}


def _is_lopsided(dealt: Dealt) -> bool:
    return bool(dealt.rows.max() > _LOPSIDED * dealt.rows.min())


def _by_group(job: Job, scan: Scan, deal: Deal) -> Dealt:
    """Groups that share a copy stay together too, unless that leaves too few to divide."""
    tied = _tied_groups(job, scan)
    if tied and not len(tied["groups"]):
        return deal(_groups)
    if tied:
        joined = partial(_joined_groups, job.broadcast_arrays("joined-groups", tied))
        if not _is_lopsided(dealt := deal(joined)):
            return dealt
        apart = deal(_groups)
        if dealt.rows.min() * _LOPSIDED > apart.rows.min():  # the groups themselves are uneven
            return deal(joined)
    else:
        apart = deal(_groups)
    log.warning(
        "So many groups have copies of each other's rows that they cannot all stay together. Each"
        " group is in one fold, but copies may be in several, which flatters the figures."
    )
    return apart


def _by_copy(ground: Groundwork, deal: Deal) -> Dealt:
    dealt, model = deal(_copies), ground.model
    has_text = model.encoder.unit_rows or FREE_TEXT in model.kinds
    if has_text or ground.scan.stats.rows < _COMMONPLACE * dealt.units:
        return dealt
    message = "Only %s rows differ, so equal rows do not count as copies, and may be in any fold."
    log.warning(message, f"{dealt.units:,}")
    return deal(_single_rows)


def stratify(job: Job, ground: Groundwork, options: FoldOptions, seed: int) -> Dealt:
    """Gives every row a fold, in its block's roster."""
    scan, count = ground.scan, options.folds
    if options.group and not any(job.map(partial(_names_a_group, job.workspace), scan.blocks)):
        raise DataError(
            f"Column {options.group!r} is blank or missing in every row, so --group has nothing to"
            " keep together. Name another column, or leave out --group."
        )
    _find_copies(job, ground)
    deal = partial(deal_out, job, scan, ground.model.classes, count, seed)
    dealt = _by_group(job, scan, deal) if options.group else _by_copy(ground, deal)
    if dealt.units < count:
        need = f"{count} different rows, and the data"
        need = f"{count} groups, and column {options.group!r}" if options.group else need
        remedy = "Lower --folds." if dealt.units > 1 else "There is nothing to test on."
        raise DataError(f"{count} folds need {need} has {dealt.units}. {remedy}")
    if _is_lopsided(dealt):
        ends = f"{dealt.rows.min():,} to {dealt.rows.max():,}"
        cause = "groups" if options.group else "copies"
        log.warning("The folds have from %s rows, since %s stay together.", ends, cause)
    return dealt
