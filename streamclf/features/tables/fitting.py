"""Fits a table's encoder: the kinds and the plan from a sample, then each part from all rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streamclf.arrays import Array
from streamclf.errors import DataError, OptionError
from streamclf.features.counts import commonest_first, select
from streamclf.features.defaults import may_add_terms, settled
from streamclf.features.dictionary import least_documents
from streamclf.features.encoder import EncoderSpec, Fitted, Totals
from streamclf.features.numbers import NumberEncoder, NumberRows
from streamclf.features.room import warn_if_capped
from streamclf.features.tables.encoder import TableEncoder
from streamclf.features.tables.planning import (
    are_wide_numbers,
    can_have_bins,
    can_have_pairs,
    choose_groups,
    groups_for_distances,
)
from streamclf.features.tables.prepared import texts_of
from streamclf.features.tables.sample import refined, take_sample
from streamclf.features.tables.terms import Plan, Terms
from streamclf.features.text import TextEncoder
from streamclf.features.tokens import Tokens
from streamclf.kernels.counting import Counts
from streamclf.options import RowOptions, TextOptions
from streamclf.spaces import NUMBER, TEXT, FeatureSpace, Heading

_FOR_CATEGORIES = ("min_df", "max_features", "hash_bits", "keep_case")  # of the text options
_NO_SOURCES = np.empty(0, np.uint32)


# These run where the blocks are, with an encoder that knows only its columns and its plan.
def _numbers_in(outline: TableEncoder, prepared: Any) -> NumberRows:
    return NumberRows(outline.table_of(prepared[0]).matrix(outline.number_columns))


def _tokens_in(outline: TableEncoder, column: int, options: TextOptions, prepared: Any) -> Tokens:
    return TextEncoder.prepare(texts_of(outline.table_of(prepared[0]), column), options)


def _terms_in(outline: TableEncoder, prepared: Any) -> Counts:
    return outline.plan.count(outline.table_of(prepared[0]))


def _at_least(least: int, counts: Counts) -> Counts:
    return select(counts, counts.counts >= least)


def _outline(totals: Totals, spec: EncoderSpec) -> tuple[TableEncoder, list[float]]:
    """An encoder without its fitted parts, and the words in a row of each text column."""
    if totals.space.sparse:
        raise OptionError("--bins and --pairs apply to tables and dense matrices, not sparse rows.")
    headings = totals.headings or [Heading(f"[{at}]", NUMBER) for at in range(totals.width)]
    sample = take_sample(
        totals, headings, are_wide_numbers([own.kind for own in headings], spec.rows)
    )
    found = [refined(own, at, sample, totals.rows) for at, own in enumerate(headings)]
    if not any(found):  # then they cannot be in the way of any other
        found = [own.kind for own in headings]
    kept, kinds = [at for at, kind in enumerate(found) if kind], list(filter(None, found))
    sample = sample.only(kept) if len(kept) < len(headings) else sample
    loose = [] if spec.text.keep_case else sample.loose_columns(kinds)
    sample = sample.respelled(loose)
    purpose = "export" if spec.for_export else "distances" if spec.for_distances else "scores"
    if purpose == "distances":
        spec.rows.refuse("applies to softmax; k-NN measures numbers as they are", "bins", "pairs")
        groups = groups_for_distances(kinds)
    else:
        groups = choose_groups(kinds, sample, spec.rows, spec.expects_more)
    plan = replace(Plan.of(groups, kinds, spec.text.hash_bits), loose=loose)
    names = [headings[at].name for at in kept]
    outline = TableEncoder(
        spec.text, names, kinds, None, plan, Terms.none(), [], 0, purpose, None, kept
    )
    words = [float(sample.words[:, at].mean()) for at in outline.text_columns]
    return outline, words


def _refuse_idle_options(outline: TableEncoder, spec: EncoderSpec) -> None:
    if not outline.text_columns:
        own = (
            ()
            if outline.is_numeric or len(outline.number_columns) == len(outline.kinds)
            else _FOR_CATEGORIES
        )
        idle = [each.name for each in spec.text.declared() if each.name not in own]
        spec.text.refuse("applies to text, and this table has none", *idle)
    if not outline.number_columns:
        spec.rows.refuse("applies to numbers, and this table has none", "scale")
    if spec.rows.bins and not any(map(can_have_bins, outline.kinds)):
        spec.rows.refuse("applies to numbers and dates, and no column holds single ones", "bins")
    if spec.rows.pairs and not can_have_pairs(outline.kinds, spec.rows.bins):
        spec.rows.refuse("needs two columns of categories, booleans or binned numbers", "pairs")


def _fit_numbers(
    totals: Totals, spec: EncoderSpec, outline: TableEncoder, earlier: NumberEncoder | None
) -> NumberEncoder | None:
    if not (width := sum(outline.kinds[at].width for at in outline.number_columns)):
        return None
    scale = spec.rows.scale
    if scale is None and not earlier and (spec.for_export or not outline.is_numeric):
        scale = True  # or a salary would drown every category
    exact = outline.purpose == "distances" and not (outline.plan or outline.text_columns)
    kinds = [outline.kinds[at] for at in outline.number_columns]
    are_moments = np.repeat([own.is_moment for own in kinds], [own.width for own in kinds])
    wanted = spec._replace(
        text=TextOptions(),
        rows=RowOptions(scale=scale),
        for_distances=exact,
        always_scaled=tuple(np.flatnonzero(are_moments).tolist()),
    )
    space = FeatureSpace("numbers", width=width)
    part = totals.part(partial(_numbers_in, outline), space, width, width * totals.rows)
    encoder = NumberEncoder.fit(part, wanted, earlier).encoder
    assert isinstance(encoder, NumberEncoder)
    return encoder


def _fit_terms(
    totals: Totals, spec: EncoderSpec, outline: TableEncoder, known: Terms, room: int
) -> tuple[Terms, Array]:
    """Also the naming sources of the new ones."""
    if not outline.plan:
        return known, _NO_SOURCES
    entries = 0 if outline.purpose == "distances" else totals.rows * len(outline.plan.all_groups)
    least, limit = least_documents(spec.text, entries), min(spec.text.max_features or room, room)
    survivors = totals.commonest_keys(
        partial(_terms_in, outline),
        partial(_at_least, least),
        max(limit, len(known.keys)),
        known.keys if len(known.keys) else None,
    )
    warn_if_capped("the table's dictionary", spec, room, survivors.eligible, len(known.keys))
    columns, counts = known.look_up(survivors.counts.keys), known.counts.astype(np.int64)
    counts[columns[columns >= 0]] += survivors.counts.counts[columns >= 0]
    new = select(survivors.counts, columns < 0)
    order = commonest_first(new.counts)[: max(limit - len(known.keys), 0)]
    keys, counts = np.append(known.keys, new.keys[order]), np.append(counts, new.counts[order])
    return replace(known, keys=keys, counts=counts), new.sources[order]


def _text_options(spec: EncoderSpec) -> TextOptions:
    """Settled now, since the tokens depend on them. Marks help a classifier, as in "Love it!"."""
    text = spec.text
    if text.punctuation is None and may_add_terms(text) and not spec.for_distances:
        text = text.replace(punctuation=True)
    return settled(text)


def _in_order(encoder: TableEncoder, earlier: TableEncoder | None, sources: list[Array]) -> Fitted:
    """The new columns of all parts follow the earlier ones, commonest first."""
    if not encoder.texts:
        return Fitted(encoder, sources[0] if encoder.plan else None)
    first = earlier.width if earlier else encoder.starts[1]
    ranks, is_new = (
        np.arange(encoder.width, dtype=np.uint32),
        np.arange(encoder.width) >= encoder.starts[1],
    )
    if earlier and earlier.ranks is not None:
        for start, known in zip(
            encoder.starts, np.split(earlier.ranks, earlier.starts[1:-1]), strict=False
        ):
            ranks[start : start + len(known)], is_new[start : start + len(known)] = known, False
    parts = [encoder.terms.counts, *(text.document_frequency for text in encoder.texts)]
    order = commonest_first(np.concatenate(parts, dtype=np.int64)[is_new[encoder.starts[1] :]])
    ranks[np.flatnonzero(is_new)[order]] = np.arange(first, encoder.width)
    return Fitted(replace(encoder, ranks=ranks), np.concatenate(sources)[order])


def fit_table(totals: Totals, spec: EncoderSpec, earlier: TableEncoder | None) -> Fitted:
    if earlier:
        outline = replace(earlier, terms=Terms.none(), texts=[], ranks=None)
        words = [float(text.document_frequency.sum()) / text.documents for text in earlier.texts]
    else:
        outline, words = _outline(totals, spec)
        if not spec.may_lack_values:
            _refuse_idle_options(outline, spec)
    numbers = _fit_numbers(totals, spec, outline, outline.numbers)
    room = max(spec.most_features - (numbers.width if numbers else 0), 0)
    terms, own = _fit_terms(
        totals, spec, outline, (earlier or outline).terms, room // (2 if words else 1)
    )
    room, sources, texts = room - len(terms.keys), [own], list[TextEncoder]()
    for number, column in enumerate(outline.text_columns):
        before = earlier.texts[number] if earlier else None
        options = before.options if before else _text_options(spec)
        share = room // (len(words) - number)
        wanted = spec._replace(
            text=options,
            rows=spec.rows.replace(scale=None, bins=None, pairs=None, given=frozenset()),
            most_features=share,
        )
        select_tokens = partial(_tokens_in, outline, column, options)
        part = totals.part(select_tokens, TEXT, 0, int(words[number] * totals.rows))
        try:
            text, named_by = TextEncoder.fit(part, wanted, before)
        except DataError as error:
            raise DataError(f"Column {outline.names[column]!r}: {error.in_flags}") from None
        assert isinstance(text, TextEncoder)
        new = text.width - (before.width if before else 0)
        sources.append(np.zeros(new, np.uint32) if named_by is None else named_by)
        texts.append(text)
        room -= text.width
    documents = totals.rows + outline.documents
    encoder = replace(outline, numbers=numbers, terms=terms, texts=texts, documents=documents)
    encoder = replace(encoder, fills_texts=outline.purpose == "distances")
    return _in_order(encoder, earlier, sources)
