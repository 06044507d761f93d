"""Fits an encoder from what the first pass counted."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclf.arrays import Array, Strings, offsets_of, row_count
from streamclf.errors import DataError
from streamclf.execution.counting import Survivors, commonest_keys
from streamclf.execution.job import Job
from streamclf.execution.scanning import Scan
from streamclf.execution.trees import Arrays, collect_files, concatenate, reduce_files
from streamclf.features.counts import commonest_first, select
from streamclf.features.numbers import Moments, NumberEncoder, pooled
from streamclf.features.text import TextEncoder
from streamclf.kernels.counting import Counts
from streamclf.kernels.rows import put_strings
from streamclf.options import TextOptions
from streamclf.wording import readable_size

log = logging.getLogger(__name__)

_SINGLETONS_UP_TO = 1_000_000  # tokens. In more text, terms of one document only cost memory


class Dictionary(NamedTuple):
    """An encoder whose new terms are still unnamed. Pass 2 spells each in one block that has it."""

    encoder: TextEncoder
    sources: Array  # for each new column, the `source_number` of that block


def least_documents(options: TextOptions, tokens: float) -> int:
    return options.min_df or (1 if options.hash_bits or tokens <= _SINGLETONS_UP_TO else 2)


def _within(least: int, most: float, counts: Counts) -> Counts:
    return select(counts, (counts.counts >= least) & (counts.counts <= most))


def _why_empty(options: TextOptions, least: int, survivors: Survivors) -> str:
    if not survivors.distinct and options.stop_words:
        return "--stop-words removed every word"
    if not survivors.distinct:
        return "the texts have no words (check --text)"
    if survivors.commonest < least:
        return f"no term is in {least} documents, as --min-df asks"
    return f"--max-df {options.max_df:g} removed every term" + " that --min-df left" * (least > 1)


def _joined(earlier: TextEncoder, counts: Counts, room: int) -> tuple[Array, Array, Array]:
    """An earlier model's terms keep their columns, and add up their counts; new terms follow."""
    columns, _ = earlier.look_up(counts.keys)
    frequency = earlier.document_frequency.astype(np.int64)
    frequency[columns[columns >= 0]] += counts.counts[columns >= 0]
    new = np.flatnonzero(columns < 0)[: max(room - earlier.width, 0)]
    keys = np.append(earlier.keys, counts.keys[new])
    return keys, np.append(frequency, counts.counts[new]), counts.sources[new]


def build_dictionary(
    job: Job,
    scan: Scan,
    options: TextOptions,
    weights_per_feature: int,
    earlier: TextEncoder | None = None,
    group: str = "counts",
) -> Dictionary:
    census = scan.census
    least = least_documents(options, census.entries)
    room = job.budget.max_features(weights_per_feature)
    limit = min(options.max_features or room, room)
    prune = partial(_within, least, options.max_df * census.rows)
    runs = [f"{group}/{part.name}" for part in scan.parts]
    survivors = commonest_keys(
        job, "Building the dictionary", runs, census.counted_keys, prune, limit
    )
    if not len(survivors.counts.keys) and not earlier:
        raise DataError(f"The dictionary is empty: {_why_empty(options, least, survivors)}.")
    if room < min(survivors.eligible, options.max_features or survivors.eligible):
        message = "--memory %s caps the dictionary: it keeps the commonest %s of %s terms."
        log.warning(
            message, readable_size(job.budget.total), f"{room:,}", f"{survivors.eligible:,}"
        )

    order = commonest_first(survivors.counts.counts)
    keys, frequency, sources = counts = Counts(*job.map_here(itemgetter(order), survivors.counts))
    documents = census.rows
    if earlier:
        keys, frequency, sources = _joined(earlier, counts, limit)
        documents += earlier.documents
    total = len(keys) if options.idf == "dictionary" else documents
    frequency = frequency.astype(np.min_scalar_type(documents))
    encoder = TextEncoder(
        options, keys, frequency, documents, total, earlier.names if earlier else None
    )
    return Dictionary(encoder, sources[:0] if options.hash_bits else sources)


def with_names(job: Job, encoder: TextEncoder, files: Sequence[str]) -> TextEncoder:
    """Gather the names that pass 2 spelled. The look-up table is left behind."""
    if not files:
        return replace(encoder)
    parts = collect_files(job, "names", files, concatenate)
    known = 0 if encoder.names is None else row_count(encoder.names)
    lengths = np.empty(encoder.width - known, np.uint16)
    for part in parts:
        lengths[part["columns"] - known] = part["lengths"]
    offsets = offsets_of(lengths)
    names = Strings(offsets, np.empty(offsets[-1], np.uint8))

    def put(part: Arrays) -> None:
        own = Strings(offsets_of(part["lengths"]), part["data"])
        put_strings(own, part["columns"] - known, names)

    job.map_here(put, parts)
    if encoder.names is not None:
        names = Strings.from_arrow(pa.concat_arrays([encoder.names.to_arrow(), names.to_arrow()]))
    return replace(encoder, names=names)


def _pool(parts: Sequence[Arrays]) -> Arrays:
    return pooled([Moments(**part) for part in parts])._asdict()


def fit_scaling(
    job: Job, scan: Scan, weights_per_feature: int, *, scaled: bool, precise: bool
) -> NumberEncoder:
    census = scan.census
    if census.width > job.budget.max_features(weights_per_feature):
        raise DataError(f"Rows of {census.width:,} columns need a model too large for --memory.")
    moments = Moments(
        **reduce_files(job, "moments", [f"moments/{part.name}" for part in scan.parts], _pool)
    )
    sparse = census.forms == ["sparse"]
    return NumberEncoder.fit(
        moments, census.rows, census.width, sparse=sparse, scaled=scaled, precise=precise
    )
