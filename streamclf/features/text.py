"""A fitted text encoding: dictionary, IDF and the options that made them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from streamclf.arrays import (
    Array,
    Inputs,
    SparseRows,
    Strings,
    aligned,
    offsets_of,
    row_count,
    to_arrow,
)
from streamclf.errors import DataError, ModelError
from streamclf.features.hashes import bucket_shift
from streamclf.features.terms import CountedTerms, count_terms
from streamclf.features.tokens import TOKENISER_VERSION, tokenise
from streamclf.kernels import hashing, weighing
from streamclf.kernels.terms import UNSPACED_RUN
from streamclf.options import TextOptions


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """Column i stands for `keys[i]`: a term's fingerprint, or a bucket that training filled."""

    options: TextOptions
    keys: Array  # uint64, commonest first
    document_frequency: Array
    documents: int
    idf_total: int  # D in the IDF formula
    names: Strings | None = None

    @property
    def width(self) -> int:
        return len(self.keys)

    @property
    def buckets(self) -> Array:
        assert self.options.hash_bits
        return (self.keys >> bucket_shift(self.options.hash_bits)).astype(np.int64)

    def idf(self, document_frequency: Array) -> Array:
        if self.options.idf == "none":
            return np.ones(len(document_frequency), np.float32)
        return (np.log(self.idf_total / document_frequency) + 1).astype(np.float32)

    @cached_property
    def table(self) -> Array:
        table = aligned(2 * self.width + 1, hashing.ENTRY)
        hashing.fill_table(self.keys, self.idf(self.document_frequency), table)
        return table

    @cached_property
    def _weight_by_shape(self) -> Array:
        # A run of unspaced characters does the work of a word, and weighs as much as one.
        weights = np.ones(2 * UNSPACED_RUN, np.float32)
        weights[0] = self.options.char_weight
        weights[2:UNSPACED_RUN] = self.options.ngram_weight
        return weights

    def count(self, inputs: Inputs) -> CountedTerms:
        if not isinstance(inputs, Strings):
            raise DataError("This model was trained on text, but was given numbers.")
        return count_terms(tokenise(inputs, self.options), self.options)

    def look_up(self, keys: Array) -> tuple[Array, Array]:
        """Each key's column (-1 if unknown) and IDF."""
        columns = np.empty(len(keys), np.int32)
        idf = np.empty(len(keys), np.float32)
        weighing.look_up(keys, self.table, columns, idf)
        return columns, idf

    def look_up_for_export(self, keys: Array) -> tuple[Array, Array]:
        """As `look_up`, but hashing gives buckets; an unfilled one counts as seen once."""
        columns, idf = self.look_up(keys)
        if not self.options.hash_bits:
            return columns, idf
        idf[columns < 0] = self.idf(np.ones(1))[0]
        return (keys >> bucket_shift(self.options.hash_bits)).astype(np.int32), idf

    def weigh(self, counted: CountedTerms, columns: Array, idf: Array) -> SparseRows:
        """`columns` and `idf` are those of the counted terms. The rows overwrite their bags."""
        bags, origins = counted.bags, counted.terms.origins
        frequency = np.arange(bags.counts.max(initial=0) + 1, dtype=np.float32)
        if self.options.term_frequency == "sublinear":
            frequency[1:] = 1 + np.log(frequency[1:], dtype=np.float64)
        elif self.options.term_frequency == "binary":
            frequency[1:] = 1
        offsets = np.zeros_like(bags.offsets)
        rows = SparseRows(offsets, bags.terms, bags.counts.view(np.float32))
        weighing.weigh(bags, origins, columns, idf, frequency, self._weight_by_shape, rows)
        return SparseRows(offsets, rows.columns[: offsets[-1]], rows.values[: offsets[-1]])

    def encode(self, inputs: Inputs) -> SparseRows:
        counted = self.count(inputs)
        return self.weigh(counted, *self.look_up(counted.terms.keys))

    @property
    def exported_width(self) -> int:
        return 1 << self.options.hash_bits if self.options.hash_bits else self.width

    def export(self, inputs: Inputs) -> SparseRows:
        counted = self.count(inputs)
        return self.weigh(counted, *self.look_up_for_export(counted.terms.keys))

    def adopt(self, rows: SparseRows) -> SparseRows:
        """The inverse of `export`'s numbering, for rows that a vectoriser wrote."""
        if not self.options.hash_bits:
            return rows
        columns, _ = self.look_up(
            rows.columns.astype(np.uint64) << bucket_shift(self.options.hash_bits)
        )
        known = columns >= 0
        return SparseRows(
            offsets_of(known)[rows.offsets], columns[known].view(np.uint32), rows.values[known]
        )

    def _names_of(self, columns: Array) -> pa.Array:
        assert self.names is not None
        return self.names.to_arrow().take(to_arrow(columns))

    def name_columns(self, columns: Array) -> list[str]:
        if self.names is None:
            return [f"#{bucket}" for bucket in self.buckets[columns]]
        return self._names_of(columns).to_pylist()

    def keep(self, columns: Array) -> "TextEncoder":
        """The same encoding, of the given columns only."""
        names = self.names and Strings.from_arrow(self._names_of(columns))
        frequency = self.document_frequency[columns]
        return replace(self, keys=self.keys[columns], document_frequency=frequency, names=names)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        meta = {
            "kind": "text",
            "tokeniser": TOKENISER_VERSION,
            "options": self.options.values(),
            "documents": self.documents,
            "idf_total": self.idf_total,
        }
        narrow = np.min_scalar_type(self.documents)
        arrays = {"keys": self.keys, "document_frequency": self.document_frequency.astype(narrow)}
        if self.names is not None:
            arrays["name_lengths"] = np.diff(self.names.offsets).astype(np.uint16)
            arrays["names"] = self.names.data[self.names.offsets[0] : self.names.offsets[-1]]
        return meta, arrays

    @classmethod
    def unpack(cls, meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> "TextEncoder":
        if meta["tokeniser"] != TOKENISER_VERSION:
            raise ModelError(f"The model needs tokeniser {meta['tokeniser']}. Upgrade streamclf.")
        names = None
        if "names" in arrays:
            names = Strings(offsets_of(arrays["name_lengths"]), arrays["names"])
        options = TextOptions(**meta["options"])
        frequency = arrays["document_frequency"]
        spelled = not names or (
            row_count(names) == len(frequency) and names.offsets[-1] == len(names.data)
        )
        if frequency.shape != arrays["keys"].shape or not spelled:
            raise ValueError("the dictionary's parts differ in length")
        return cls(options, arrays["keys"], frequency, meta["documents"], meta["idf_total"], names)
