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
from streamclf.models.classes import Classes
from streamclf.models.model import Model, Training
from streamclf.store.workspace import Workspace

Fit = Callable[[Job, Groundwork], Model]
_BLOCKS_IN_A_TASK = 8


def for_training(classes: Classes, class_rows: Sequence[int]) -> Classes:
    """Every fold numbers the classes alike, but counts only the rows that it trains on."""
    present = [name for name, count in zip(classes.names, class_rows, strict=True) if count]
    if len(present) < 2 and not classes.multilabel:
        raise DataError(
            f"All {sum(class_rows):,} rows that it trains on have the label {present[0]!r}. The"
            " other labels need more rows, in more groups or at earlier times."
        )
    return replace(classes, rows=list(class_rows))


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


class Apart:
    shared_groups = ()

    def __init__(
        self, workspace: Workspace, ground: Groundwork, spec: FitSpec, fit: Fit, only_earlier: bool
    ) -> None:
        """A fold is trained on all the others, or `only_earlier` ones."""
        self._scan, self._spec, self._fit = ground.scan, spec, fit
        self._workspace, self._only_earlier = workspace, only_earlier
        # Not the model itself, whose encoder would take memory that a fold's own needs.
        self._classes, self._training = ground.model.classes, ground.model.training
        self._model = partial(Model, columns=ground.model.columns, options=ground.model.options)

    def _training_scan(self, job: Job, fold: int) -> Scan:
        scan = self._scan
        copying = _Copying(self._workspace, job.workspace, scan.group, fold, self._only_earlier)
        with job.phase("Dividing the rows"):
            stats = CorpusStats.total(job.map(copying, job.batched(scan.blocks, _BLOCKS_IN_A_TASK)))
        stats.spaces, stats.width = scan.stats.spaces, scan.stats.width
        by_name, blocks, first_kept = {block.name: block for block in scan.blocks}, [], 0
        for own in stats.blocks:
            blocks.append(by_name[own.name]._replace(first_kept=first_kept))
            first_kept += own.kept
        return scan._replace(stats=stats, blocks=blocks)

    def train(self, job: Job, fold: int) -> Trained:
        scan, classes = self._training_scan(job, fold), self._classes
        counted = +scan.stats.label_rows
        rows = np.bincount(classes.numbers_of(list(counted)), list(counted.values()), len(classes))
        classes = for_training(classes, rows.astype(int).tolist())
        encoder, naming_sources = fit_encoder(job, scan, self._spec, len(classes), is_fold=True)
        training = self._training | Training(rows=scan.stats.rows)
        model = self._model(encoder, classes=classes, training=training)
        model = self._fit(job, Groundwork(scan, None, model, naming_sources))
        if isinstance(encoder, TableEncoder):  # the finished one forgets the spills' other columns
            model = replace(model, encoder=encoder)
        batches = job.batched(self._scan.blocks, _BLOCKS_IN_A_TASK)
        portions = [_Spills(scan.group, blocks) for blocks in batches]
        return Trained(broadcast_model(job, f"fold{fold}", model), portions)
