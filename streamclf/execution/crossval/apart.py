"""Fits each fold's model from the start, on a copy of the other folds' spills.

The model is the one that `train` makes of those rows, whatever it learns from their labels.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from streamclf.arrays import Array, Rows
from streamclf.errors import DataError
from streamclf.execution.broadcasting import broadcast_model
from streamclf.execution.crossval.roster import Roster
from streamclf.execution.crossval.testing import Encode, Trained
from streamclf.execution.passes.corpus_stats import BlockStats, CorpusStats
from streamclf.execution.passes.first_pass import Scan, SpilledBlock
from streamclf.execution.passes.fit_encoder import fit_encoder
from streamclf.execution.passes.groundwork import Groundwork
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.passes.spill import Spill
from streamclf.execution.runtime.job import Job
from streamclf.features.tables.encoder import TableEncoder
from streamclf.models.model import Model, Training
from streamclf.store.workspace import Workspace

Fit = Callable[[Job, Groundwork], Model]
_BLOCKS_IN_A_TASK = 8


def for_training(model: Model, class_rows: Sequence[int], rows: int) -> Model:
    """Every fold numbers the classes alike, but counts only the rows that it trains on."""
    classes = replace(model.classes, rows=list(class_rows))
    present = [name for name, count in zip(classes.names, class_rows, strict=True) if count]
    if len(present) < 2 and not classes.multilabel:
        raise DataError(
            f"All {rows:,} rows that it trains on have the label {present[0]!r}. The other labels"
            " need more rows, in more groups or at earlier times."
        )
    return replace(model, classes=classes, training=model.training | Training(rows=rows))


@dataclass(frozen=True)
class _Copying:
    source: Workspace
    target: Workspace
    group: str
    fold: int
    only_earlier: bool

    def _copy(self, block: SpilledBlock) -> CorpusStats:
        folds, name = Roster(self.source, block.name).folds, f"{self.group}/{block.name}"
        rows = np.flatnonzero(folds < self.fold if self.only_earlier else folds != self.fold)
        if not len(rows):
            return CorpusStats()
        inputs, space, places, labels, weights, _ = Spill.read(self.source, name)
        assert labels
        inputs, labels = inputs.take(rows), labels.take(rows)
        Spill(inputs, space, places[rows], labels, weights[rows], {}).write(self.target, name)
        counts = np.bincount(labels.codes, minlength=len(labels.names)).tolist()
        return CorpusStats(
            [BlockStats(block.name, len(rows), len(rows), block.size)],
            entries=inputs.entries,
            label_rows=Counter(dict(zip(labels.names, counts, strict=True))),
        )

    def __call__(self, blocks: Sequence[SpilledBlock]) -> CorpusStats:
        return CorpusStats.total(map(self._copy, blocks))


def _encoded(
    workspace: Workspace, group: str, model: Model, block: SpilledBlock, rows: Array
) -> Rows:
    spill = Spill.read(workspace, f"{group}/{block.name}")
    return model.encoder.encode_prepared(spill.inputs.take(rows), spill.space, None, False)[0]


@dataclass(frozen=True)
class _Spills:
    group: str
    blocks: Sequence[SpilledBlock]

    def open(self, workspace: Workspace, model: Model) -> Encode:
        return partial(_encoded, workspace, self.group, model)


@dataclass(frozen=True)
class Apart:
    workspace: Workspace
    ground: Groundwork
    spec: FitSpec
    fit: Fit
    only_earlier: bool  # folds are trained on

    shared_groups = ()

    def _training_scan(self, job: Job, fold: int) -> Scan:
        scan = self.ground.scan
        copying = _Copying(self.workspace, job.workspace, scan.group, fold, self.only_earlier)
        with job.phase("Dividing the rows"):
            stats = CorpusStats.total(job.map(copying, job.batched(scan.blocks, _BLOCKS_IN_A_TASK)))
        stats.spaces, stats.width = scan.stats.spaces, scan.stats.width
        by_name, blocks, first_kept = {block.name: block for block in scan.blocks}, [], 0
        for own in stats.blocks:
            blocks.append(by_name[own.name]._replace(first_kept=first_kept))
            first_kept += own.kept
        return scan._replace(stats=stats, blocks=blocks)

    def train(self, job: Job, fold: int) -> Trained:
        scan, whole = self._training_scan(job, fold), self.ground
        classes, counted = whole.model.classes, +scan.stats.label_rows
        rows = np.bincount(classes.numbers_of(list(counted)), list(counted.values()), len(classes))
        model = for_training(whole.model, rows.astype(int).tolist(), scan.stats.rows)
        encoder, naming_sources = fit_encoder(job, scan, self.spec, len(classes))
        model = self.fit(
            job, Groundwork(scan, None, replace(model, encoder=encoder), naming_sources)
        )
        if isinstance(encoder, TableEncoder):  # the finished one forgets the spills' other columns
            model = replace(model, encoder=encoder)
        batches = job.batched(whole.scan.blocks, _BLOCKS_IN_A_TASK)
        portions = [_Spills(scan.group, blocks) for blocks in batches]
        return Trained(broadcast_model(job, f"fold{fold}", model), portions)
