"""Readies a model that was just loaded, so that its first prediction is as quick as the rest."""

from dataclasses import replace

import numpy as np

from streamclf.arrays import Inputs, SparseRows, Strings
from streamclf.execution.predict.inference import Scoring, predict_batch
from streamclf.models.linear.softmax import Softmax
from streamclf.models.model import Model
from streamclf.models.results import LabelArray
from streamclf.readers.assembly import space_of
from streamclf.readers.batch import Batch
from streamclf.store.sharing import shared


def _any_row(model: Model) -> Inputs | None:
    encoder = model.encoder
    if encoder.kind != "numbers":
        return Strings.of(["any words"]) if encoder.kind == "text" else None
    if encoder.sparse:
        return SparseRows(np.zeros(2, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32))
    return np.zeros((1, encoder.width))


def served(model: Model) -> Model:
    """With its tables built, its kernels loaded, and its memory shared with other processes."""
    encoder, classifier = model.ready().encoder, model.classifier
    if isinstance(classifier, Softmax):
        encoder, classifier = shared((encoder, classifier))
    else:  # an index stays in its file, which the system's cache shares already
        encoder = shared(encoder)
    model = replace(model, encoder=encoder, classifier=classifier)
    if (row := _any_row(model)) is not None:
        batch = Batch(row, np.ones(1, bool), space_of(row))
        if isinstance(classifier, Softmax):
            predict_batch(model, Scoring(), LabelArray(), batch)
        else:
            model.encode(batch)
    return model
