"""A text encoding that takes in batch after batch, each at a cost that follows its own size."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from streamclf.arrays import Array, SparseRows, Strings, aligned
from streamclf.features.counts import commonest_first, select
from streamclf.features.dictionary import Candidates, least_documents
from streamclf.features.growing import Growing
from streamclf.features.hashes import bucket_shift
from streamclf.features.terms import CountedTerms
from streamclf.features.text import TextEncoder
from streamclf.kernels import hashing
from streamclf.kernels.counting import Counts
from streamclf.kernels.text import vocabulary, weighing
from streamclf.options import TextOptions

_MOST_LISTED_BITS = 23  # a list of more buckets would be larger than a table of the filled ones
_NO_KEYS, _NO_COUNTS = np.empty(0, np.uint64), np.empty(0, np.int64)


class _Counted:
    """Keys in the order of their arrival, each with its number of documents."""

    def __init__(self, keys: Array, documents: Array, hash_bits: int | None = None) -> None:
        self.keys, self.documents = Growing(_NO_KEYS), Growing(_NO_COUNTS.astype(np.uint32))
        self._shift = None
        if hash_bits and hash_bits <= _MOST_LISTED_BITS:  # each bucket's column plus one
            self._shift, self._table = bucket_shift(hash_bits), aligned(1 << hash_bits, np.int32)
        else:
            self._table = aligned(1, hashing.ENTRY)
        self.count_up_to(int(documents.max(initial=0)))
        self.extend(keys, documents)

    def __len__(self) -> int:
        return len(self.keys)

    def count_up_to(self, most: int) -> None:
        """Counts take 32 bits as long as they can, since more of them then stay in the cache."""
        if most > np.iinfo(self.documents.values.dtype).max:
            self.documents = Growing(self.documents.values.astype(np.int64))

    def columns_of(self, keys: Array) -> Array:
        """-1 for a key that is unknown."""
        columns = np.empty(len(keys), np.int32)
        if self._shift:
            vocabulary.look_up_buckets(keys, self._shift, self._table, columns)
        else:
            weighing.look_up(keys, self._table, columns, np.empty(len(keys), np.float32))
        return columns

    def extend(self, keys: Array, documents: Array) -> None:
        first, table = len(self), self._table
        self.keys.extend(keys)
        self.documents.extend(documents)
        if self._shift:
            table[keys >> self._shift] = np.arange(first + 1, len(self) + 1)
            return
        if len(table) <= 2 * len(self):
            table, first = aligned(4 * len(self), hashing.ENTRY), 0
        vocabulary.enter(self.keys.values[first:], first, table)
        self._table = table  # only now, since another thread may be predicting


@dataclass(frozen=True, eq=False, kw_only=True)
class _Current(TextEncoder):
    """Reads a vocabulary's own table. That holds no IDF, which changes with every document."""

    known: _Counted
    waiting: _Counted | None

    def __post_init__(self) -> None:
        del vars(self)["candidates"]  # to be sorted only if they are asked for

    @cached_property  # type: ignore[misc]
    def candidates(self) -> Candidates | None:
        if self.waiting is None:
            return None
        keys, documents = self.waiting.keys.values, self.waiting.documents.values
        order = np.argsort(keys)
        order = order[self.look_up(keys[order])[0] < 0]
        return Candidates(keys[order], documents[order].astype(np.int64))

    def warm_up(self) -> None:
        pass

    def weights_of(self, columns: Array, document_frequency: Array) -> Array:
        """Some of the `column_weights`."""
        weights = self.idf(document_frequency)
        if self.term_weights is not None:
            weighed = np.flatnonzero((columns >= 0) & (columns < len(self.term_weights)))
            weights[weighed] *= self.term_weights[columns[weighed]]
        return weights

    def look_up(self, keys: Array) -> tuple[Array, Array]:
        columns, weights = self.known.columns_of(keys), np.zeros(len(keys), np.float32)
        columns[columns >= self.width] = -1  # entered since
        known = columns[columns >= 0]
        weights[columns >= 0] = self.weights_of(known, self.document_frequency[known])
        return columns, weights


class Vocabulary:
    """Terms get their columns as they appear. It leaves the encoder that it starts from alone."""

    def __init__(self, options: TextOptions, earlier: TextEncoder | None) -> None:
        nameless = None if options.hash_bits else Strings.of([])
        self.encoder = start = earlier or TextEncoder(options, _NO_KEYS, _NO_COUNTS, 0, 0, nameless)
        self._known = _Counted(start.keys, start.document_frequency, options.hash_bits)
        self._waiting = None
        if start.candidates or (options.min_df or 1) > 1 or options.max_df < 1:
            self._waiting = _Counted(*start.candidates or (_NO_KEYS, _NO_COUNTS))
        self._names = start.names and [Growing(part.copy()) for part in start.names]
        self.is_full = False  # a term was turned away for want of memory

    def _with_earlier_counts(self, new: Counts, room: int) -> Counts:
        """Terms that the options keep out are still counted, since they may qualify later."""
        if (waiting := self._waiting) is None:
            return new
        places = waiting.columns_of(new.keys)
        seen, unseen = places >= 0, np.flatnonzero(places < 0)[: max(room - len(waiting), 0)]
        new.counts[seen] += waiting.documents.values[places[seen]]
        waiting.count_up_to(int(new.counts.max(initial=0)))
        waiting.documents.values[places[seen]] = new.counts[seen]
        waiting.extend(new.keys[unseen], new.counts[unseen])
        return new

    def _admit(self, counted: CountedTerms, unknown: Array, documents: int, room: int) -> None:
        """Enter those of the `unknown` terms that qualify, with their counts before this batch."""
        options, (keys, _, of_words) = self.encoder.options, counted.terms
        words = unknown[: np.searchsorted(unknown, len(of_words))]
        terms = counted.terms._replace(keys=keys[unknown], documents=of_words[words])
        own = replace(counted, terms=terms).document_frequency()
        total = self._with_earlier_counts(own._replace(counts=own.counts.copy()), room)
        least, most = least_documents(options, len(counted.word_ids)), options.max_df * documents
        qualifies = (total.counts >= least) & (total.counts <= most)
        new, before = select(total, qualifies), (total.counts - own.counts)[qualifies]
        free = max(min(options.max_features or room, room) - len(self._known), 0)
        self.is_full |= len(before) > free and room < (options.max_features or np.inf)
        order = commonest_first(new.counts)[:free]
        self._known.extend(new.keys[order], before[order])

    def _name(self, counted: CountedTerms, terms: Array, columns: Array) -> Strings | None:
        """Spell the new columns, from `terms` that have these `columns`."""
        if not self._names:
            return None
        (offsets, data), first = self._names, self.encoder.width
        uses = np.empty(len(self._known) - first, np.int64)
        uses[columns[columns >= 0] - first] = terms[columns >= 0]
        names = counted.spell(uses)
        offsets.extend(names.offsets[1:] + len(data))
        data.extend(names.data)
        return Strings(offsets.values, data.values)

    def encode(self, counted: CountedTerms, room: int) -> SparseRows:
        """Take in a batch, with `room` for so many columns in all, and give its rows."""
        known, earlier, terms = self._known, self.encoder, counted.terms
        documents = earlier.documents + len(counted.bags.offsets) - 1
        known.count_up_to(documents)
        columns, names = known.columns_of(terms.keys), earlier.names
        if len(unknown := np.flatnonzero(columns < 0)):
            self._admit(counted, unknown, documents, room)
            columns[unknown] = found = known.columns_of(terms.keys[unknown])
            names = self._name(counted, unknown, found)
        frequency = np.empty(len(columns), np.float32)
        vocabulary.add_documents(columns, terms.documents, known.documents.values, frequency)

        parts = {each.name: vars(earlier).get(each.name) for each in fields(TextEncoder)}
        parts |= {"keys": known.keys.values, "document_frequency": known.documents.values}
        parts |= {"documents": documents, "names": names}
        parts["idf_total"] = len(known) if earlier.options.idf == "dictionary" else documents
        self.encoder = encoder = _Current(**parts, known=known, waiting=self._waiting)  # type: ignore[arg-type]
        return encoder.weigh(counted, columns, encoder.weights_of(columns, frequency))
