"""A fitted text encoding: dictionary, IDF and the options that made them."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from streamclf.arrays import (
    Array,
    Inputs,
    Rows,
    SparseRows,
    Strings,
    aligned,
    largest,
    offsets_of,
    owners_of,
    row_count,
    to_arrow,
)
from streamclf.errors import DataError, UnknownContentError, expect_only
from streamclf.features.defaults import settled, with_defaults
from streamclf.features.dictionary import Candidates, choose_terms
from streamclf.features.encoder import (
    Arrays,
    Encoder,
    EncoderSpec,
    Fitted,
    MapFunction,
    Packed,
    Totals,
)
from streamclf.features.hashes import bucket_shift
from streamclf.features.naming import gather_names, spell_columns
from streamclf.features.numbers import NumberRows
from streamclf.features.packing import Packing
from streamclf.features.terms import CountedTerms, count_terms, growth_of
from streamclf.features.tokens import TOKENISER_VERSION, Tokens, tokenise
from streamclf.kernels import hashing
from streamclf.kernels.packing import LEVELS
from streamclf.kernels.text import weighing
from streamclf.kernels.text.terms import UNSPACED_RUN
from streamclf.options import TextOptions
from streamclf.spaces import TEXT, FeatureSpace


def _only(rows: SparseRows, kept: Array) -> SparseRows:
    return SparseRows(offsets_of(kept)[rows.offsets], rows.columns[kept], rows.values[kept])


@dataclass(frozen=True, eq=False)
class TextEncoder(Encoder):
    """Column i stands for `keys[i]`: a term's fingerprint, or a bucket that training filled."""

    options: TextOptions
    keys: Array  # uint64, commonest first
    document_frequency: Array
    documents: int
    idf_total: int  # D in the IDF formula
    names: Strings | None = None  # None under hashing. Until pass 2 ends, new columns have none
    candidates: Candidates | None = None
    term_weights: Array | None = None  # float16, of the first columns. Those after them weigh 1
    # An unknown term then takes its part of a row's length, and leaves the row shorter than 1.
    counts_unknown: bool = False

    kind = "text"
    unit_rows = sparse = True

    @classmethod
    def prepare(cls, inputs: Inputs, options: TextOptions) -> Tokens:
        return tokenise(Strings(*inputs), options)

    @classmethod
    def unpack_prepared(cls, arrays: Arrays) -> Tokens:
        return Tokens.unpack(arrays)

    @classmethod
    def fit(cls, totals: Totals, spec: EncoderSpec, earlier: TextEncoder | None) -> Fitted:
        spec.rows.refuse("applies to numbers, and this is text", "scale")
        if spec.finds_copies and not spec.text.hash_bits:
            spec = spec._replace(text=spec.text.replace(min_df=spec.text.min_df or 1))
        spec = spec._replace(text=with_defaults(spec, totals))
        keys, frequency, sources, candidates, is_whole = choose_terms(totals, spec, earlier)
        documents = totals.rows + (earlier.documents if earlier else 0)
        total = len(keys) if spec.text.idf == "dictionary" else documents
        frequency = frequency.astype(np.min_scalar_type(documents))
        weights = earlier.term_weights if earlier else None
        encoder = cls(spec.text, keys, frequency, documents, total, None, candidates, weights)
        encoder = replace(encoder, counts_unknown=spec.finds_copies and is_whole)
        if spec.text.hash_bits:
            return Fitted(encoder)
        return Fitted(replace(encoder, names=earlier.names if earlier else Strings.of([])), sources)

    @property
    def growth(self) -> float:  # type: ignore[override]
        return growth_of(self.options)

    @cached_property
    def identity(self) -> int:
        """Two encoders that share it give a text the same row."""
        settings = repr([self.options.values(), self.idf_total]).encode()
        frequency = self.document_frequency.astype(np.int64)
        return zlib.crc32(frequency.data, zlib.crc32(self.keys.data, zlib.crc32(settings)))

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

    def column_weights(self) -> Array:
        weights = self.idf(self.document_frequency)
        if self.term_weights is not None:
            weights[: len(self.term_weights)] *= self.term_weights
        return weights

    def with_term_weights(self, weights: Array) -> TextEncoder:
        """Terms that have a weight keep it, since the classifier's were learned with it."""
        weights = weights.astype(np.float16)
        if self.term_weights is not None:
            weights[: len(self.term_weights)] = self.term_weights
        return replace(self, term_weights=weights)

    @cached_property
    def table(self) -> Array:
        table = aligned(2 * self.width + 1, hashing.ENTRY)
        hashing.fill_table(self.keys, self.column_weights(), table)
        return table

    def warm_up(self) -> None:
        _ = self.table

    @cached_property
    def _weight_by_shape(self) -> Array:
        # A run of unspaced characters does the work of a word, and weighs as much as one.
        weights = np.ones(2 * UNSPACED_RUN, np.float32)
        weights[0] = self.options.char_weight
        weights[2:UNSPACED_RUN] = self.options.ngram_weight
        return weights

    def check(self, space: FeatureSpace) -> None:
        if space.vectoriser is None and space != TEXT:
            raise DataError(f"This model was trained on text, but was given {space}.")
        if space != TEXT and space.vectoriser != self.identity:
            raise DataError(
                "These rows were not encoded by this model's vectoriser. Give it the texts, or"
                " encode them with the vectoriser in the folder that it was trained on."
            )

    def _count(self, texts: Inputs) -> CountedTerms:
        return count_terms(self.prepare(texts, self.options), self.options)

    def look_up(self, keys: Array) -> tuple[Array, Array]:
        """Each key's column (-1 if unknown), and its IDF times its term weight."""
        columns = np.empty(len(keys), np.int32)
        idf = np.empty(len(keys), np.float32)
        weighing.look_up(keys, self.table, columns, idf)
        return columns, idf

    def _look_up_for_export(self, keys: Array) -> tuple[Array, Array]:
        """As `look_up`, but hashing gives buckets; an unfilled one counts as seen once."""
        columns, idf = self.look_up(keys)
        if not self.options.hash_bits:
            return columns, idf
        idf[columns < 0] = self.idf(np.ones(1))[0]
        return (keys >> bucket_shift(self.options.hash_bits)).astype(np.int32), idf

    def _term_frequency(self, most: int) -> Array:
        """What a term weighs for each count up to `most`."""
        frequency = np.arange(most + 1, dtype=np.float32)
        if self.options.term_frequency == "sublinear":
            frequency[1:] = 1 + np.log(frequency[1:], dtype=np.float64)
        elif self.options.term_frequency == "binary":
            frequency[1:] = 1
        return frequency

    @cached_property
    def _usual_frequency(self) -> Array:
        return self._term_frequency(255)

    def weigh(
        self, counted: CountedTerms, columns: Array, idf: Array, *, unit: bool = True
    ) -> SparseRows:
        """`columns` and `idf` are those of the counted terms. The rows overwrite their bags."""
        bags, origins = counted.bags, counted.terms.origins
        frequency = self._usual_frequency
        if (most := largest(bags.counts)) >= len(frequency):
            frequency = self._term_frequency(most)
        factors = idf, frequency, self._weight_by_shape
        offsets = np.zeros(len(bags.offsets), np.int64)
        rows = SparseRows(offsets, bags.terms, bags.counts.view(np.float32))
        weighing.weigh(bags, origins, columns, *factors, unit, rows)
        return SparseRows(offsets, rows.columns[: offsets[-1]], rows.values[: offsets[-1]])

    def encode(self, inputs: Inputs, space: FeatureSpace = TEXT) -> SparseRows:
        self.check(space)
        if space != TEXT:
            return self._adopt(SparseRows(*inputs))
        counted = self._count(inputs)
        columns, idf = self.look_up(counted.terms.keys)
        if not self.counts_unknown:
            return self.weigh(counted, columns, idf)
        idf[columns < 0], columns[columns < 0] = self.idf(np.ones(1))[0], self.width
        rows = self.weigh(counted, columns, idf)
        return _only(rows, rows.columns < self.width)

    def encode_prepared(
        self, prepared: Any, space: FeatureSpace, unnamed: Array | None, exporting: bool
    ) -> tuple[Rows, Arrays | None]:
        if isinstance(prepared, NumberRows):
            return self.encode(prepared.rows, space), None
        counted = count_terms(prepared, self.options)
        look_up = self._look_up_for_export if exporting else self.look_up
        columns, idf = look_up(counted.terms.keys)
        names = None if unnamed is None else spell_columns(counted, columns, unnamed)
        return self.weigh(counted, columns, idf), names

    def count_prepared(self, tokens: Any, unnamed: Array | None) -> tuple[Rows, Arrays | None]:
        """As `encode_prepared`, short of what `packing` does as it unpacks the rows."""
        counted = count_terms(tokens, self.options)
        columns, idf = self.look_up(counted.terms.keys)
        names = None if unnamed is None else spell_columns(counted, columns, unnamed)
        idf.fill(1)
        return self.weigh(counted, columns, idf, unit=False), names

    def packing(self) -> Packing:
        shapes = np.unique(self._weight_by_shape)
        levels = np.outer(self._term_frequency(LEVELS // len(shapes))[1:], shapes).ravel()
        return Packing(levels, self.column_weights())

    def with_names(self, parts: Sequence[Arrays], each: MapFunction) -> TextEncoder:
        """The look-up table is left behind, to make room for training."""
        if not parts or self.names is None:
            return replace(self)
        return replace(self, names=gather_names(self.names, self.width, parts, each))

    def as_if_unseen(self, rows: Rows, unseen: Array) -> Rows:
        """A new text loses its unknown terms, and the others then fill its unit length."""
        offsets, columns, values = rows
        owners = owners_of(offsets)
        own = np.bincount(columns[unseen[owners]], minlength=self.width)[columns]
        known = self.document_frequency[columns] - own >= self.document_frequency.min()
        lengths = np.sqrt(np.bincount(owners[known], values[known] ** 2, len(unseen)))
        values = (values[known] / lengths[owners[known]].clip(1e-30)).astype(np.float32)
        return SparseRows(offsets_of(known)[offsets], columns[known], values)

    @property
    def exported_width(self) -> int:
        return 1 << self.options.hash_bits if self.options.hash_bits else self.width

    def export(self, inputs: Inputs, space: FeatureSpace) -> SparseRows:
        """As `encode`, but under hashing a column is a bucket, even one that is still empty."""
        if space != TEXT:
            raise DataError(f"A vectoriser reads text, but was given {space}.")
        counted = self._count(inputs)
        return self.weigh(counted, *self._look_up_for_export(counted.terms.keys))

    def _adopt(self, rows: SparseRows) -> SparseRows:
        """The inverse of `export`'s numbering, for rows that this vectoriser wrote."""
        if len(rows.columns) and rows.columns.max() >= self.exported_width:
            raise DataError("The encoded rows have more columns than their vectoriser.")
        if not self.options.hash_bits:
            return rows
        columns, _ = self.look_up(
            rows.columns.astype(np.uint64) << bucket_shift(self.options.hash_bits)
        )
        return _only(rows._replace(columns=columns.view(np.uint32)), columns >= 0)

    def _names_of(self, columns: Array) -> pa.Array:
        assert self.names is not None
        return self.names.to_arrow().take(to_arrow(columns))

    def name_columns(self, columns: Array, input_names: Sequence[str] = ()) -> list[str]:
        if self.names is None:
            return [f"#{bucket}" for bucket in self.buckets[columns]]
        return self._names_of(columns).to_pylist()

    def name_entries(self, inputs: Inputs) -> pa.Array | None:
        """Terms are spelled from the document itself, so hashing hides none."""
        if not isinstance(inputs, Strings):
            return None
        counted = self._count(inputs)
        known, terms = self.look_up(counted.terms.keys)[0] >= 0, counted.bags.terms
        return counted.spell(terms[known[terms]]).to_arrow()

    def keep(self, columns: Array) -> TextEncoder:
        """The same encoding, of the given columns only."""
        names = self.names and Strings.from_arrow(self._names_of(columns))
        counts = self.keys[columns], self.document_frequency[columns]
        weights = self.term_weights
        weights = None if weights is None else weights[columns[columns < len(weights)]]
        totals = self.documents, self.idf_total
        return TextEncoder(self.options, *counts, *totals, names, term_weights=weights)

    def pack(self) -> Packed:
        meta = {
            "tokeniser": TOKENISER_VERSION,
            "options": self.options.values(),
            "documents": self.documents,
            "idf_total": self.idf_total,
            "counts_unknown": self.counts_unknown,
        }
        narrow = np.min_scalar_type(self.documents)
        arrays = {"keys": self.keys, "document_frequency": self.document_frequency.astype(narrow)}
        if self.names is not None:
            arrays["name_lengths"] = np.diff(self.names.offsets).astype(np.uint16)
            arrays["names"] = self.names.data[self.names.offsets[0] : self.names.offsets[-1]]
        if self.candidates:
            arrays["candidate_keys"], arrays["candidate_frequency"] = self.candidates
        if self.term_weights is not None:
            arrays["term_weights"] = self.term_weights
        return meta, arrays

    @classmethod
    def unpack(cls, meta: Mapping[str, Any], arrays: Arrays) -> TextEncoder:
        expect_only(meta, "tokeniser", "options", "documents", "idf_total", "counts_unknown")
        if meta["tokeniser"] != TOKENISER_VERSION:
            raise UnknownContentError(f"tokeniser {meta['tokeniser']}")
        names = candidates = None
        if "names" in arrays:
            names = Strings(offsets_of(arrays["name_lengths"]), arrays["names"])
        if "candidate_keys" in arrays:
            candidates = Candidates(arrays["candidate_keys"], arrays["candidate_frequency"])
        options = settled(TextOptions.stored(meta["options"]))
        frequency, weights = arrays["document_frequency"], arrays.get("term_weights")
        spelled = not names or (
            row_count(names) <= len(frequency) and names.offsets[-1] == len(names.data)
        )
        if frequency.shape != arrays["keys"].shape or not spelled:
            raise ValueError("the dictionary's parts differ in length")
        if weights is not None and (weights.ndim != 1 or len(weights) > len(frequency)):
            raise ValueError("the term weights do not fit the dictionary")
        totals = meta["documents"], meta["idf_total"]
        encoder = cls(options, arrays["keys"], frequency, *totals, names, candidates, weights)
        return replace(encoder, counts_unknown=meta.get("counts_unknown", False))
