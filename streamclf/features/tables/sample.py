"""A sample of a table's rows, and what it shows of each column: free text, ids and quantiles.

The sample is the table's sketch. A row belongs to it by its number alone, so blocks merge by being
put end to end, and the result is the same however the corpus is divided.
"""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamclf.arrays import Array, Strings, offsets_of
from streamclf.features.encoder import Arrays, Totals
from streamclf.features.tables.prepared import table_of, text_prints
from streamclf.features.tables.spellings import does_spelling_matter, respelled
from streamclf.spaces import CATEGORIES, CATEGORY, FREE_TEXT, NUMBER, Heading, Kind

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 256, 1 << 16, 1 << 21
_ROWS_TO_TELL_IDS = 20  # fewer may all differ by chance
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|key|index|no|number))$|[a-z]I[Dd]$")
_SPARSEST_NUMBERING = 10  # numbers in its range for each row, if rows were taken out since
_SURE_COLLISIONS = 8  # so many are expected among measurements, and none is a 1 in 3,000 chance
# Free text has several words, and a new row often has a value that no other has had. Whole
# sentences are text even where they repeat.
_SEVERAL_WORDS, _PHRASE, _SENTENCE, _OFTEN_NEW = 1.5, 3, 7, 0.1
_GAPS = np.isin(np.arange(256), list(b" \t\n|;"))
_UNSPACED_FROM, _UNSPACED_TO = 0xE3, 0xE9  # the first bytes of Chinese and Japanese characters


class Sample(NamedTuple):
    """In the order of the corpus."""

    numbers: Array  # float64 [rows, columns]
    prints: Array  # uint64 [rows, columns], of the texts; [rows, 0] if the table has none
    uniform: Array  # likewise, of the `respelled` texts
    words: Array  # float32, likewise
    labels: Array  # a checksum of each row's first label, or 0

    def only(self, columns: list[int]) -> Sample:
        parts = (own.take(columns, axis=1) if own.shape[1] else own for own in self[:-1])
        return Sample(*parts, self.labels)  # type: ignore[call-arg]

    def loose_columns(self, kinds: Sequence[Kind]) -> list[int]:
        """Those of categories whose spelling says nothing about the label."""

        def is_loose(at: int) -> bool:
            if kinds[at].name != CATEGORY.name:
                return kinds[at] == CATEGORIES
            return not does_spelling_matter(self.prints[:, at], self.uniform[:, at], self.labels)

        return list(filter(is_loose, range(len(kinds))))

    def respelled(self, columns: Sequence[int]) -> Sample:
        is_loose = np.isin(np.arange(self.prints.shape[1]), columns)
        return self._replace(prints=np.where(is_loose, self.uniform, self.prints))


def _word_counts(texts: Strings) -> Array:
    """Roughly. Where words are not spaced, two characters count as one."""
    offsets, data = texts
    is_gap = _GAPS[data]
    is_unspaced = (data >= _UNSPACED_FROM) & (data <= _UNSPACED_TO)
    is_unspaced[:-1] |= (data[:-1] == 0xE0) & (data[1:] >= 0xB8)  # Thai and Lao
    is_gap[1:] &= ~is_gap[:-1].copy()
    gaps, characters = (np.diff(offsets_of(own)[offsets]) for own in (is_gap, is_unspaced))
    return np.maximum(gaps + 1, characters / 2).astype(np.float32)


def _summarise(has_texts: bool, prepared: Any) -> Arrays:
    table = table_of(prepared)
    codes = np.zeros((len(table.numbers), table.numbers.shape[1] if has_texts else 0), np.int32)
    codes = table.codes if has_texts and table.codes.size else codes
    return {
        "numbers": table.numbers.astype(np.float64),
        "prints": text_prints(table)[codes],
        "uniform": text_prints(respelled(table, range(codes.shape[1])))[codes],
        "words": _word_counts(table.texts)[codes],
    }


def take_sample(totals: Totals, headings: Sequence[Heading], is_glance: bool) -> Sample:
    """A glance is enough to find row numbers."""
    has_texts = any(own.kind.name in (CATEGORY.name, FREE_TEXT.name) for own in headings)
    rows = _FEWEST_ROWS if is_glance else min(_MOST_ROWS, _MOST_CELLS // len(headings))
    return Sample(**totals.sample(max(rows, _FEWEST_ROWS), partial(_summarise, has_texts)))


def are_whole(values: Array) -> bool:
    return bool((values == np.floor(values)).all())


def _numbers_rows(name: str, values: Array, rows: int) -> bool:
    first = values[:_ROWS_TO_TELL_IDS]
    if len({*first.tolist()}) < _ROWS_TO_TELL_IDS or not are_whole(values):
        return False
    if len(np.unique(values)) < len(values):
        return False
    span = values.max() - values.min() + 1
    is_no_accident = (
        len(values) ** 2 / (2 * span) >= _SURE_COLLISIONS or (np.diff(values) > 0).all()
    )
    return bool(_ID_NAME.search(name) or (span <= _SPARSEST_NUMBERING * rows and is_no_accident))


def refined(heading: Heading, column: int, sample: Sample, rows: int) -> Kind | None:
    """Its kind now that values can be compared across blocks; None if it only tells rows apart."""
    name, kind, is_named, is_declared = heading
    if kind == NUMBER and not is_named:
        return None if _numbers_rows(name, sample.numbers[:, column], rows) else kind
    if kind.name != CATEGORY.name or is_declared:
        return kind
    filled = sample.prints[:, column] != 0
    if not (count := np.count_nonzero(filled)):
        return kind
    alone = np.count_nonzero(np.unique(sample.prints[filled, column], return_counts=True)[1] == 1)
    words = sample.words[filled, column].mean()
    # In a handful of rows every value is new, and only its length says what it is.
    is_varied = alone >= _OFTEN_NEW * count and (alone >= _ROWS_TO_TELL_IDS or words >= _PHRASE)
    if words >= _SENTENCE or (words >= _SEVERAL_WORDS and is_varied):
        return FREE_TEXT
    return None if alone == count >= _ROWS_TO_TELL_IDS and not is_named else kind


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    coarsest = -math.ceil(math.log10(high - low))  # the range has at most one multiple of this
    for digits in range(coarsest, min(coarsest + 3, 300)):
        if (
            low
            < (edge := round(math.floor(high * 10.0**digits + 1e-9) / 10.0**digits, digits))
            <= high
        ):
            return edge
    return high


def quantile_edges(distinct: Array, counts: Array, bins: int) -> list[float]:
    """Between bins of about as many rows. A value as common as a whole bin takes only one."""
    shares = counts.astype(float)
    if len(distinct) <= bins:
        cuts = np.arange(1, len(distinct))
    else:
        for _ in range(8):
            shares = np.minimum(shares, shares.sum() / bins)
        middles = (np.cumsum(shares) - shares / 2) * bins / shares.sum()
        cuts = np.flatnonzero(np.diff(middles.astype(int))) + 1
    # An edge may move by a tenth of a bin, to a number that reads well.
    slack = np.diff(cuts, prepend=0) // 10
    return [
        _roundest(low, high)
        for low, high in zip(
            distinct[cuts - 1 - slack].tolist(), distinct[cuts].tolist(), strict=True
        )
    ]
