"""Settles the kinds of a table's columns after the first pass, and reports them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from streamclf.errors import DataError, OptionError
from streamclf.execution.runtime.job import Job
from streamclf.features.tables.encoder import TableEncoder
from streamclf.readers.batch import Corpus, Request
from streamclf.readers.columns import plain
from streamclf.readers.tables.census import Census
from streamclf.spaces import FREE_TEXT, UNSETTLED, Heading

log = logging.getLogger(__name__)

_LISTED_COLUMNS = 30  # of one kind
_LEFT_OUT = "left out, as a row number or id"


def as_table(request: Request) -> Request:
    """For a new model, whose features may be of any kind."""
    kinds = (FREE_TEXT,) * len(request.text) + (UNSETTLED,) * len(request.features)
    return replace(request, kinds=kinds)


def settled(request: Request, census: Census, corpus: Corpus) -> tuple[Request, bool]:
    """With the kinds that all the rows show, and whether some block read a column as another."""
    kinds = census.settle(request.features, request.categories, has_text=bool(request.text))
    misread, declared = [], {*map(plain, corpus.columns.categories or ())}
    for name, kind in zip(request.features, kinds, strict=True):
        if name not in census.columns:
            continue
        if plain(name) in declared and census.has_lists_of_words(name):
            raise OptionError(
                f"--categories names {name!r}, which holds lists whose items are categories"
                " already. Make it a feature with --features, or join each list into one value."
            )
        if census.is_misread(name, kind):
            misread.append((name, kind))
        else:
            census.refuse_strays(name, kind, may_skip=bool(corpus.paths))
    if misread and corpus.reads_once:
        raise DataError(
            "Some stretches of column {!r} do not show its kind ({}), and a pipe or an iterator"
            " cannot be read again. Save the rows to a file, or if the column holds codes, name it"
            " with --categories.".format(*misread[0])
        )
    return replace(request, kinds=(*request.kinds[: len(request.text)], *kinds)), bool(misread)


def headings_of(request: Request) -> list[Heading]:
    return [
        Heading(
            name,
            kind,
            not request.takes_all or name in request.categories,
            name in request.categories,
        )
        for name, kind in zip(request.text + request.features, request.kinds, strict=True)
    ]


def kinds_in_words(headings: Sequence[Heading], encoder: TableEncoder) -> dict[str, str]:
    """For every column that was read."""
    kinds = dict(zip(encoder.names, map(str, encoder.kinds), strict=True))
    return {name: kinds.get(name, _LEFT_OUT) for name, *_ in headings}


def by_kind(kinds: Mapping[str, str]) -> dict[str, str]:
    """Each kind, with a list of its columns."""
    columns: dict[str, list[str]] = {}
    for name, kind in kinds.items():
        columns.setdefault(kind, []).append(name)
    for names in columns.values():
        if more := len(names[_LISTED_COLUMNS:]):
            names[_LISTED_COLUMNS:] = [f"and {more:,} more"]
    return {kind: ", ".join(names) for kind, names in columns.items()}


def report_kinds(job: Job, kinds: Mapping[str, str]) -> None:
    for kind, names in by_kind(kinds).items():
        if kind == _LEFT_OUT:
            message = "Left out %s: a row number or an id says nothing of new rows. To keep such a"
            log.warning(f"{message} column, list it in --features.", names)
        else:
            job.phase.inform("%s: %s.", kind.capitalize(), names)
