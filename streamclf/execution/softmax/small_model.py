"""Fits a model into --max-model-size, and finds out what that cost."""

import logging
from dataclasses import replace

from streamclf.arrays import SparseRows
from streamclf.execution.runtime.job import Job
from streamclf.execution.softmax.dataset import Dataset
from streamclf.execution.softmax.epochs import assess_on
from streamclf.execution.softmax.lane_tasks import Snapshot
from streamclf.execution.softmax.mixing import read_examples
from streamclf.execution.softmax.rounds import Trainer
from streamclf.features.packing import Packing
from streamclf.features.text import TextEncoder
from streamclf.models.linear.calibration import Assessment, Calibration
from streamclf.models.linear.shrinking import as_shrunk, shrink
from streamclf.models.linear.softmax import Softmax
from streamclf.models.model import Model, Training
from streamclf.store.model import model_bytes

log = logging.getLogger(__name__)

_GRAVE_LOSS = 0.05  # of the accuracy


def _shrunk(job: Job, dataset: Dataset, model: Model, size: int) -> Model:
    stored = read_examples(job.workspace, dataset.chunks.slabs[0])
    sample = stored.unpacked(Packing(**dataset.packing.get())).plain_rows
    return shrink(model, size, sample, lambda own: len(model_bytes(own)))


def assess_shrunk(
    trainer: Trainer, dataset: Dataset, state: Snapshot, size: int, fallback: Calibration
) -> Assessment:
    """The `state` must not have been trained on the held-out rows."""
    job, classifier = trainer.job, trainer.tasks.classifier(trainer.snapshot(state))
    small = _shrunk(job, dataset, replace(dataset.model, classifier=classifier), size)
    whole, held = dataset.model.encoder, dataset.holdout.read(job.workspace)
    assert isinstance(whole, TextEncoder) and isinstance(small.encoder, TextEncoder)
    assert isinstance(small.classifier, Softmax)
    held = held._replace(rows=as_shrunk(SparseRows(*held.plain_rows), whole, small.encoder))
    return assess_on(held, small.classifier, fallback, job.budget.chunk_bytes // 2)


def shrunk_and_reported(
    job: Job, dataset: Dataset, model: Model, size: int, assessed: Assessment | None
) -> Model:
    """`assessed` is from `assess_shrunk`."""
    training = model.training
    if assessed:
        training = training | Training(
            shrunk={"loss": assessed.loss, "accuracy": assessed.accuracy}
        )
    small = _shrunk(job, dataset, replace(model, training=training), size)
    kept = f"--max-model-size keeps {small.encoder.width:,} of {model.encoder.width:,} terms."
    if not assessed:
        job.phase.inform("%s With no rows held out, what that costs is unknown.", kept)
        return small
    before, after = training["history"][training["epochs"] - 1]["accuracy"], assessed.accuracy
    tell = log.warning if after < (1 - _GRAVE_LOSS) * before else job.phase.inform
    tell("%s Held-out accuracy goes from %.2f%% to %.2f%%.", kept, 100 * before, 100 * after)
    return small
