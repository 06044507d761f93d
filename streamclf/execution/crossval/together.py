"""Softmax on text, encoded once for all folds, since a dictionary owes nothing to the labels.

Each fold's rows are mixed into runs of their own. Term weights, the tail's classes, the held-out
rows and SGD are then given only the other folds' runs.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from streamclf.arrays import Array, Rows
from streamclf.execution.broadcasting import broadcast_model
from streamclf.execution.crossval.apart import for_training
from streamclf.execution.crossval.dealing import Dealt
from streamclf.execution.crossval.roster import Roster
from streamclf.execution.crossval.testing import Encode, Trained
from streamclf.execution.passes.first_pass import SpilledBlock
from streamclf.execution.passes.groundwork import Groundwork
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.reduce.shuffle import Slab
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.runtime.job import Job
from streamclf.execution.softmax.dataset import encode, ready
from streamclf.execution.softmax.holdout import held_out_share
from streamclf.execution.softmax.mixing import mixing_keys, read_examples
from streamclf.execution.softmax.train import learn
from streamclf.features.encoder import Arrays
from streamclf.features.packing import Packing
from streamclf.features.text import TextEncoder
from streamclf.models.model import Model, Training
from streamclf.options import SoftmaxOptions
from streamclf.spaces import TEXT
from streamclf.store.workspace import Files, Workspace

_GROUP = "rows"


def can_share_rows(ground: Groundwork, options: SoftmaxOptions) -> bool:
    """Class weights are stored with the rows, and shrinking changes the dictionary."""
    return ground.scan.stats.space == TEXT and not (options.class_weight or options.max_model_size)


def _folds_of(workspace: Workspace, block: SpilledBlock) -> Array:
    return Roster(workspace, block.name).folds


@dataclass(frozen=True)
class _MixedRun:
    run: str
    blocks: Sequence[SpilledBlock]
    packing: Broadcast[Arrays]
    seed: int

    def open(self, workspace: Workspace, model: Model) -> Encode:
        examples = read_examples(workspace, Slab(Files(_GROUP, [self.run])))
        packing = Packing(**self.packing.get())

        def unpacked(block: SpilledBlock, rows: Array) -> Rows:
            places = np.searchsorted(examples.keys, mixing_keys(block, rows, self.seed))
            return packing.unpack(examples.rows, places)

        return unpacked


class Together:
    shared_groups = _GROUP, f"{_GROUP}-held"

    def __init__(
        self, job: Job, ground: Groundwork, spec: FitSpec, options: SoftmaxOptions, dealt: Dealt
    ) -> None:
        self._spec, self._options, self._dealt = spec, options, dealt
        scan = ground.scan
        self._spilled = {block.name: block for block in scan.blocks}
        share = held_out_share(scan.stats.rows, options, len(ground.model.classes))
        unnamed, folds_of = ground._replace(naming_sources=None), partial(_folds_of, job.workspace)
        self._blocks, encoding, self._packing = encode(
            job, _GROUP, scan, unnamed, spec, options, share, folds_of
        )
        self._model = encoding.named_model()
        job.workspace.delete_group(scan.group)

    def train(self, job: Job, fold: int) -> Trained:
        spec, options, (_, class_rows, rows) = self._spec, self._options, self._dealt
        counts = class_rows.sum(axis=1) - class_rows[:, fold]
        classes = for_training(self._model.classes, counts.tolist())
        training = self._model.training | Training(rows=int(rows.sum() - rows[fold]))
        model = replace(self._model, classes=classes, training=training)
        others = [block for block in self._blocks if block.fold != fold]
        # The tested rows are in the dictionary too, so held-out rows must not pose as unseen.
        dataset = ready(job, _GROUP, others, model, self._packing, spec, options, fitted=False)
        model = learn(job, dataset, spec, options)
        assert isinstance(model.encoder, TextEncoder)
        packing = job.broadcast_arrays("tested-packing", model.encoder.packing()._asdict())
        runs = defaultdict(list)
        for block in self._blocks:
            if block.fold == fold:
                runs[block.run].append(self._spilled[block.name])
        portions = [_MixedRun(*own, packing, spec.rows.seed) for own in runs.items()]
        if job.executor.shares_memory:  # which saves building a look-up table that nothing uses
            return Trained(Broadcast(model), portions)
        return Trained(broadcast_model(job, f"fold{fold}", model), portions)
