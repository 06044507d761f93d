"""Chooses the terms of a dictionary from their document frequencies."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import DataError
from streamclf.features.counts import Survivors, commonest_first, places_in, select
from streamclf.features.encoder import EncoderSpec, Totals
from streamclf.features.room import warn_if_capped
from streamclf.features.terms import count_terms
from streamclf.features.tokens import Tokens
from streamclf.kernels.counting import Counts
from streamclf.options import TextOptions

if TYPE_CHECKING:
    from streamclf.features.text import TextEncoder

_SINGLETONS_UP_TO = 1_000_000  # tokens. In more text, terms of one document only cost memory
# In more text still, terms of two documents make up nearly half of a softmax model, and add a fifth
# of a point to its accuracy. But a class of few rows depends on them.
_PAIRS_OF_DOCUMENTS_UP_TO, _ROWS_OF_A_LARGE_CLASS = 30_000_000, 500


class Candidates(NamedTuple):
    """Terms that --min-df or --max-df has kept out so far, and that further rows may let in."""

    keys: Array  # uint64, ascending
    document_frequency: Array  # int64


class Dictionary(NamedTuple):
    keys: Array
    document_frequency: Array
    naming_sources: Array  # of the new terms, which come last
    candidates: Candidates | None
    is_whole: bool  # it has every term of the corpus


def least_documents(options: TextOptions, tokens: float) -> int:
    return options.min_df or (1 if options.hash_bits or tokens <= _SINGLETONS_UP_TO else 2)


def _least_in_corpus(totals: Totals, spec: EncoderSpec) -> int:
    options = spec.text
    is_open = options.term_weights == "class" and not (options.min_df or options.hash_bits)
    is_large = totals.entries > _PAIRS_OF_DOCUMENTS_UP_TO
    if is_open and is_large and totals.rows > _ROWS_OF_A_LARGE_CLASS * spec.classes:
        return 3
    return least_documents(options, totals.entries)


def _document_frequency(options: TextOptions, tokens: Tokens) -> Counts:
    return count_terms(tokens, options).document_frequency()


def _within(least: float, most: float, counts: Counts) -> Counts:
    return select(counts, (counts.counts >= least) & (counts.counts <= most))


def _why_empty(options: TextOptions, least: int, survivors: Survivors) -> str:
    if not survivors.distinct and options.stop_words:
        return "--stop-words removed every word"
    if not survivors.distinct:
        return "the texts have no words (check --text)"
    if survivors.commonest < least:
        return f"no term is in {least} documents, as --min-df asks"
    left = " that --min-df left" if least > 1 else ""
    return f"--max-df {options.max_df:g} removed every term{left}"


def _add_to_known(earlier: TextEncoder, counts: Counts) -> tuple[Array, Counts]:
    """The earlier terms' frequencies with these counts added, and the counts of other terms."""
    columns, _ = earlier.look_up(counts.keys)
    frequency = earlier.document_frequency.astype(np.int64)
    frequency[columns[columns >= 0]] += counts.counts[columns >= 0]
    return frequency, select(counts, columns < 0)


def _admit(
    new: Counts, waiting: Candidates | None, least: int, most: float, room: int
) -> tuple[Counts, Candidates]:
    """The new terms that qualify with their earlier counts added, and those that must wait."""
    waiting = waiting or Candidates(np.empty(0, np.uint64), np.empty(0, np.int64))
    places = places_in(waiting.keys, new.keys)
    new.counts[places >= 0] += waiting.document_frequency[places[places >= 0]]
    is_admitted = (new.counts >= least) & (new.counts <= most)
    keys, frequency = (
        np.append(np.delete(old, places[places >= 0]), own[~is_admitted])
        for old, own in zip(waiting, new[:2], strict=True)
    )
    kept = commonest_first(frequency)[:room]
    kept = kept[np.argsort(keys[kept])]
    return select(new, is_admitted), Candidates(keys[kept], frequency[kept])


def choose_terms(totals: Totals, spec: EncoderSpec, earlier: TextEncoder | None) -> Dictionary:
    options, room = spec.text, spec.most_features
    least, limit = _least_in_corpus(totals, spec), min(options.max_features or room, room)
    waiting, known = (earlier.candidates, earlier.width) if earlier else (None, 0)
    prunes = (options.min_df or 1) > 1 or options.max_df < 1
    keeps_candidates = prunes and (spec.expects_more or waiting is not None)

    bounds = (0, np.inf) if keeps_candidates else (least, options.max_df * totals.rows)
    survivors = totals.commonest_keys(
        partial(_document_frequency, options),
        partial(_within, *bounds),
        max(room if keeps_candidates else limit, known),
        earlier.keys if earlier else None,
    )
    if not (len(survivors.counts.keys) or earlier or spec.may_lack_values):
        raise DataError(f"The dictionary is empty: {_why_empty(options, least, survivors)}.")
    warn_if_capped("the dictionary", spec, room, survivors.eligible, known)

    keys, frequency, new = np.empty(0, np.uint64), np.empty(0, np.int64), survivors.counts
    if earlier:
        keys, (frequency, new) = earlier.keys, _add_to_known(earlier, new)
    if keeps_candidates:
        documents = totals.rows + (earlier.documents if earlier else 0)
        new, waiting = _admit(new, waiting, least, options.max_df * documents, room)
    order = commonest_first(new.counts)[: max(limit - known, 0)]
    keys, frequency = np.append(keys, new.keys[order]), np.append(frequency, new.counts[order])
    return Dictionary(keys, frequency, new.sources[order], waiting, len(keys) == survivors.distinct)
