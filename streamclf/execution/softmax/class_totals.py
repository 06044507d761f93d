"""Adds up the row weights of each class, for a bias that SGD does not move."""

from functools import partial

import numpy as np

from streamclf.arrays import Array, owners_of
from streamclf.execution.reduce.shuffle import Slab
from streamclf.execution.softmax.mixing import class_weights, read_examples
from streamclf.execution.softmax.rounds import Trainer
from streamclf.features.encoder import Arrays
from streamclf.models.linear.softmax import Softmax
from streamclf.models.model import Model
from streamclf.store.workspace import Workspace


def _sums(workspace: Workspace, factors: Array, slab: Slab) -> Arrays:
    """The stored weights include the mean of their classes' `factors`, which this takes out."""
    offsets, classes, weights = read_examples(workspace, slab).targets
    owners = owners_of(offsets)
    means = np.bincount(owners, factors[classes], len(weights)) / np.diff(offsets).clip(1)
    own = np.divide(weights, means.astype(np.float32), out=np.ones_like(weights), where=means > 0)
    return {"sums": np.bincount(classes, own[owners], len(factors))}


def class_totals(trainer: Trainer, model: Model, earlier: Model | None) -> Array:
    """Of all rows so far, without class weights. With no row weights, these are `classes.rows`."""
    job, name, classes = trainer.job, f"{trainer.name}-totals", model.classes

    def add_up() -> str:
        factors = class_weights(classes, model.options.get("class_weight"))
        work = partial(_sums, job.workspace, factors)
        load = (trainer.chunks.bytes_in_hand + 16 * len(classes)) / job.budget.half
        parts = job.map_in_order(work, trainer.chunks.slabs, f"{name}-parts", lambda slab: load)
        sums = sum((own["sums"] for own in parts), np.zeros(len(classes)))
        job.workspace.write(file := f"{name}/sums", {"sums": sums})
        return file

    totals = job.workspace.open(job.remember(name, add_up)).read()["sums"].copy()
    if earlier:
        assert isinstance(earlier.classifier, Softmax)
        before = earlier.classifier.class_totals
        numbers = classes.numbers_of(earlier.classes.names)
        totals[numbers] += earlier.classes.rows if before is None else before
    return totals
