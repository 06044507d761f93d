"""Makes a text model fit a file size, by 16-bit weights and fewer terms."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows, owners_of
from streamclf.errors import OptionError
from streamclf.features.text import TextEncoder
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


def shrink(model: Model, size: int, sample: Rows, file_size: Callable[[Model], int]) -> Model:
    """Keeps the terms that move scores most, over all the documents they are in."""
    encoder, classifier = model.encoder, model.classifier
    assert isinstance(encoder, TextEncoder) and isinstance(classifier, Softmax)
    frequency = encoder.document_frequency
    effect = classifier.squared_weights() * frequency * encoder.column_weights() ** 2
    order = np.argsort(-effect, kind="stable")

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
    costs = 2 * np.diff(classifier.layout.starts(np.arange(encoder.width + 1)))
    costs[classifier.layout.head :] = 2 * costs[classifier.layout.head :] + 2  # and their classes
    costs += encoder.keys.itemsize + frequency.itemsize + 2
    costs += 0 if encoder.term_weights is None else encoder.term_weights.itemsize
    if encoder.names is not None:
        costs += np.diff(encoder.names.offsets) + 2
    return keeping(max(int(np.searchsorted(np.cumsum(costs[order]), size - fixed)), 1))
