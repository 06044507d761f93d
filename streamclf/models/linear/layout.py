"""Which weights exist.

With few classes, every feature has a weight for each. With many, only the commonest features (the
head) do. Each other feature (the tail) has weights for the classes it occurs with most often.
With very many there is no head, and a row scores only the classes that its features name.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, aligned, offsets_of, owners_of
from streamclf.kernels.descent.linear import Weights
from streamclf.kernels.simd import VECTOR_SIZE

TAIL_CLASSES = 32  # of one tail feature, at most
_HEAD_BYTES = 10 * 10**6  # every row reads much of the head, so it should stay in the cache
_SMALLEST_HEAD = 256
MOST_EXACT_CLASSES = 5000  # that every row scores
SHORTLIST = 32  # with more, so many of a row's classes are calibrated one by one
_CANDIDATE_WORK = 16_000  # weights that a row visits at most; a typical one, a tenth of that
_LIST_LENGTHS, _LIST_LENGTH_PER_LABEL = (200, 8192), 64


def class_type(classes: int) -> type[np.unsignedinteger]:
    """Half the tail's bytes are saved wherever 16 bits will do."""
    return np.uint16 if classes <= 1 << 16 else np.uint32


def halved(values: Array) -> Array:
    largest = np.finfo(np.float16).max
    return values.clip(-largest, largest).astype(np.float16)


def to_pairs(features: Array, classes: Array) -> Array:
    """One integer for each (feature, class), which sorts as the pairs do."""
    pairs = features.astype(np.int64)
    pairs <<= 32
    pairs |= classes
    return pairs


class Layout(NamedTuple):
    classes: int
    head: int
    tail_offsets: Array  # int64 [tail features + 1]
    tail_classes: Array  # of `class_type`

    @classmethod
    def dense(cls, features: int, classes: int) -> Layout:
        return cls(classes, features, np.zeros(1, np.int64), np.zeros(0, class_type(classes)))

    @classmethod
    def from_pairs(cls, features: int, classes: int, head: int, pairs: Array) -> Layout:
        """The tail's, from `to_pairs` and ascending."""
        offsets = np.searchsorted(pairs, to_pairs(np.arange(head, features + 1), np.zeros(1, int)))
        return cls(classes, head, offsets, pairs.astype(class_type(classes)))

    def to_arrays(self) -> dict[str, Array]:
        return {name: np.atleast_1d(field) for name, field in self._asdict().items()}

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> Layout:
        classes, head, *tail = (arrays[name] for name in cls._fields)
        return cls(int(classes[0]), int(head[0]), *tail)

    def pairs(self, class_numbers: Array | None = None) -> Array:
        """The tail's; with `class_numbers`, as if class i were `class_numbers[i]`."""
        classes = self.tail_classes if class_numbers is None else class_numbers[self.tail_classes]
        return to_pairs(owners_of(self.tail_offsets) + self.head, classes)

    @property
    def features(self) -> int:
        return self.head + len(self.tail_offsets) - 1

    @property
    def shortlists(self) -> bool:
        return not self.head and self.classes > MOST_EXACT_CLASSES

    @property
    def weight_count(self) -> int:
        return self.head * self.classes + len(self.tail_classes)

    @property
    def size(self) -> int:
        """Of the parameters: the weights, then the bias padded to whole vectors."""
        return self.weight_count + -(-self.classes // VECTOR_SIZE) * VECTOR_SIZE

    def starts(self, features: Array) -> Array:
        """Where features' weights start. The bias counts as one more feature."""
        in_tail = np.clip(features - self.head, 0, len(self.tail_offsets) - 1)
        starts = np.minimum(features, self.head) * self.classes + self.tail_offsets[in_tail]
        return np.where(features > self.features, self.size, starts)

    def zeros(self) -> Array:
        return aligned(self.size, np.float32)

    def view(self, parameters: Array) -> Weights:
        return Weights(parameters, parameters[self.weight_count :], *self)

    def matrix(self, parameters: Array) -> Array:
        """The head's weights as [head, classes]."""
        return parameters[: self.head * self.classes].reshape(self.head, self.classes)

    def keep(self, features: Array) -> Layout:
        """Of the given features only, which must ascend."""
        tail = features[features >= self.head] - self.head
        chosen = np.isin(owners_of(self.tail_offsets), tail)
        offsets = offsets_of(np.diff(self.tail_offsets)[tail])
        return Layout(self.classes, len(features) - len(tail), offsets, self.tail_classes[chosen])


def weights_per_feature(classes: int) -> int:
    """To size a dictionary by: in the tail, an average that includes the class numbers."""
    return classes if classes <= TAIL_CLASSES else TAIL_CLASSES // 2


def _is_small(features: int, classes: int, room: int) -> bool:
    return 4 * features * classes <= room // 16


def needs_shortlists(features: int, classes: int, room: int) -> bool:
    """For sparse rows. A few features cannot name all the classes, but they can afford them."""
    return classes > MOST_EXACT_CLASSES and not _is_small(features, classes, room)


def list_length(entries: float, labels: float) -> int:
    """The most classes of one feature without a head, given the numbers of a mean row."""
    length = max(_CANDIDATE_WORK / max(entries, 1), _LIST_LENGTH_PER_LABEL * labels)
    return int(np.clip(length, *_LIST_LENGTHS))


def head_size(features: int, classes: int, room: int) -> int:
    """How many features get a weight for every class, given `room` bytes for the model."""
    if classes <= TAIL_CLASSES or _is_small(features, classes, room):
        return features
    if classes <= 4 * TAIL_CLASSES:  # a few whole vectors are quicker than the tail's entries
        return room // (64 * classes)
    return min(max(_HEAD_BYTES // (4 * classes), _SMALLEST_HEAD), room // (16 * classes), features)
