"""Makes a text model fit a file size, by 16-bit weights and fewer terms."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, offsets_of, owners_of
from streamclf.errors import OptionError
from streamclf.features.text import TextEncoder
from streamclf.kernels.text import weighing
from streamclf.models.linear.layout import Layout
from streamclf.models.linear.softmax import Softmax
from streamclf.models.model import Model
from streamclf.wording import readable_size


def _length_left(sample: SparseRows, features: Array, width: int) -> float:
    """Of a typical unit row without the other features. Encoding will scale it back up to 1."""
    kept = np.zeros(width, bool)
    kept[features] = True
    lengths = np.sqrt(
        np.bincount(owners_of(sample.offsets), sample.values**2 * kept[sample.columns])
    )
    return float(f"{np.sort(lengths[lengths > 0]).mean():.3g}") if lengths.any() else 1.0


def _weights_of_each(layout: Layout) -> Array:
    return np.diff(layout.starts(np.arange(layout.features + 1)))


def _worth(encoder: TextEncoder, classifier: Softmax) -> Array:
    """How far each term moves the score of one of its classes, over all the documents it is in.

    The sum over its classes would favour the terms that are spread over many, and so say least.
    """
    frequency = encoder.document_frequency
    classes = np.minimum(_weights_of_each(classifier.layout), frequency).clip(min=1)
    return classifier.squared_weights() / classes * frequency * encoder.column_weights() ** 2


def _costs(encoder: TextEncoder, layout: Layout) -> Array:
    """The bytes that each term takes in the file."""
    lengths = _weights_of_each(layout)
    costs = 2 * lengths + encoder.keys.itemsize + encoder.document_frequency.itemsize + 2
    costs[layout.head :] += layout.tail_classes.itemsize * lengths[layout.head :] + 2
    costs += 0 if encoder.term_weights is None else encoder.term_weights.itemsize
    return costs if encoder.names is None else costs + np.diff(encoder.names.offsets) + 2


def shrink(model: Model, size: int, sample: Rows, file_size: Callable[[Model], int]) -> Model:
    """Keeps the terms that are worth most for each byte."""
    encoder, classifier = model.encoder, model.classifier
    assert isinstance(encoder, TextEncoder) and isinstance(classifier, Softmax)
    costs = _costs(encoder, classifier.layout)
    order = np.argsort(-_worth(encoder, classifier) / costs, kind="stable")

    def keeping(count: int) -> Model:
        features = np.sort(order[:count])
        factor = _length_left(SparseRows(*sample), features, encoder.width)
        return replace(
            model, encoder=encoder.keep(features), classifier=classifier.compacted(features, factor)
        )

    fixed = file_size(keeping(1)) + 200  # the table of contents gains some digits
    if fixed > size:
        raise OptionError(
            f"--max-model-size must be at least {readable_size(fixed * 1.01)} for these classes."
        )
    return keeping(max(int(np.searchsorted(np.cumsum(costs[order]), size - fixed)), 1))


def as_shrunk(rows: SparseRows, whole: TextEncoder, shrunk: TextEncoder) -> SparseRows:
    """Rows of the `whole` encoder, as the other would have encoded their texts."""
    kept = np.isin(whole.keys, shrunk.keys)
    left, numbers = kept[rows.columns], (np.cumsum(kept) - 1).astype(np.uint32)
    rows = SparseRows(
        offsets_of(left)[rows.offsets], numbers[rows.columns[left]], rows.values[left]
    )
    weighing.weigh_columns(rows, np.ones(shrunk.width, np.float32))
    return rows
