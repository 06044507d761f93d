"""Spellings of a category: Oslo and OSLO are one city, but AA and Aa are two genotypes."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from streamclf.arrays import Array, Strings, Table, to_arrow
from streamclf.features.randomness import scramble

_MOST_ROWS = 4096  # in which to look for a meaning
_SHUFFLES, _BEYOND_CHANCE = 20, 5  # the latter in standard deviations among the former


def respelled(table: Table, columns: Sequence[int]) -> Table:
    """With those columns in upper case and ordinary width, without a last period or leading zeros.

    Upper case has only one sigma. Spreadsheets and pandas turn the code 007 into 7.
    """
    if not columns:
        return table
    chosen = np.zeros(len(table.texts.offsets) - 1, bool)
    for codes in (own.codes for column, own in table.lists.items() if column in columns):
        chosen[codes] = True
    if table.codes.size:
        chosen[table.codes[:, columns]] = True
    texts, mask = table.texts.to_arrow(), to_arrow(chosen)
    values = texts.filter(mask)
    if not pc.all(pc.string_is_ascii(values), min_count=0).as_py():
        values = pc.utf8_normalize(values, "NFKD")
    values = pc.ascii_rtrim(pc.utf8_upper(values), ".")
    if pc.any(pc.starts_with(values, "0")).as_py():
        values = pc.replace_substring_regex(values, r"^0+(\d+)$", r"\1")
    return table._replace(texts=Strings.from_arrow(pc.replace_with_mask(texts, mask, values)))


def _concentration(values: Array, labels: Array) -> float:
    """The higher, the more each value keeps to few labels."""
    counts = np.unique(values + scramble(labels, 0), return_counts=True)[1]
    return float((counts * np.log(counts)).sum())


def does_spelling_matter(written: Array, uniform: Array, labels: Array) -> bool:
    """Whether a value's spellings tell labels apart, given each row's two fingerprints.

    It is a permutation test, in which the labels are shuffled among the rows of one value.
    """
    values, spellings = np.unique(
        uniform[np.unique(written, return_index=True)[1]], return_counts=True
    )
    rows = np.flatnonzero(np.isin(uniform, values[spellings > 1]))
    if not len(rows):
        return False
    rows = rows[np.argsort(scramble(rows, 0))[:_MOST_ROWS]]
    shuffles = [
        rows[np.lexsort((scramble(rows, seed), uniform[rows]))] for seed in range(_SHUFFLES + 1)
    ]
    found, *by_chance = (_concentration(written[shuffles[0]], labels[own]) for own in shuffles)
    # Where shuffling changes nothing, only rounding could exceed the mean.
    return bool(found > np.mean(by_chance) + _BEYOND_CHANCE * np.std(by_chance) + 1)
