"""What fitting any model starts with: the first pass, the classes and the encoder."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from streamclf.arrays import Array
from streamclf.errors import DataError, OptionError
from streamclf.execution.census import check_classes
from streamclf.execution.dictionary import build_dictionary, fit_scaling
from streamclf.execution.estimates import check_scratch_space
from streamclf.execution.job import Job
from streamclf.execution.scanning import Scan, Scanner, scan
from streamclf.features.numbers import NumberEncoder
from streamclf.features.terms import growth_of
from streamclf.features.text import TextEncoder
from streamclf.models.layout import weights_per_feature
from streamclf.options import RowOptions, TextOptions
from streamclf.readers.batch import Corpus, Request
from streamclf.store.model import Classes, Encoder, Model

_GROWTH_WHILE_TUNING = 3


@dataclass(frozen=True)
class Brief:
    """What to fit."""

    kind: str  # softmax, knn or vectorizer
    text: TextOptions
    rows: RowOptions
    options: Mapping[str, Any]  # all of them, for the model to record
    earlier: Model | None = None  # to continue from
    classes: Classes = field(default_factory=Classes)  # known beforehand
    encoder: TextEncoder | None = None  # fitted beforehand
    labelled: bool = True
    tuning: bool = False  # the tokens must serve other text options too


class Groundwork(NamedTuple):
    scan: Scan
    validation: Scan | None
    model: Model  # without a classifier yet
    sources: Array | None  # of the terms that are still unnamed


def with_stop_words_read(options: TextOptions) -> TextOptions:
    """A model holds the words themselves, so that it does not depend on their file."""
    path = options.stop_words
    if not isinstance(path, str) or path.lower() == "english":
        return options.replace(stop_words="english") if isinstance(path, str) else options
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise OptionError(
            f"--stop-words takes english, or a UTF-8 file of words: {error}"
        ) from None
    return options.replace(stop_words=[line for line in lines if line.strip()[:1] not in ("", "#")])


def remembered_columns(model: Model | None) -> Request:
    columns = model.columns if model else {}
    return Request(
        tuple(columns.get("text", ())),
        tuple(columns.get("features", ())),
        (columns["label"],) if columns.get("label") else (),
        columns.get("header", True),
    )


def request_for(job: Job, corpus: Corpus, brief: Brief) -> Request:
    growth = max(growth_of(brief.text), _GROWTH_WHILE_TUNING * brief.tuning)
    remembered = remembered_columns(brief.earlier)
    request = job.request(corpus, remembered, labelled=brief.labelled, growth=growth)
    if brief.kind == "knn" and request.weight:
        raise OptionError("--weight applies to softmax only; k-NN gives every row one vote.")
    return request if brief.kind != "softmax" else replace(request, id=None)


def _fit_encoder(
    job: Job, first_pass: Scan, brief: Brief, classes: Classes
) -> tuple[Encoder, Array | None]:
    earlier = brief.earlier.encoder if brief.earlier else None
    weights = weights_per_feature(len(classes)) if brief.kind == "softmax" else 2
    is_text = first_pass.census.forms == ["text"]
    if is_text or brief.encoder:
        brief.rows.refuse("applies to numbers, and this is text", "scale")
    else:
        brief.text.refuse("applies to text, and these are numbers")
    if brief.encoder:
        return brief.encoder, None
    if earlier and is_text != isinstance(earlier, TextEncoder):
        raise DataError(
            "The earlier model and the new data differ: one is text, the other numbers."
        )
    if isinstance(earlier, NumberEncoder):
        return earlier, None
    if is_text:
        return build_dictionary(job, first_pass, brief.text, weights, earlier)
    if brief.kind == "vectorizer":
        raise DataError("A vectoriser needs text, and these are numbers.")
    scaled = brief.kind == "softmax" if brief.rows.scale is None else brief.rows.scale
    return fit_scaling(job, first_pass, weights, scaled=scaled, precise=brief.kind == "knn"), None


def lay_groundwork(
    job: Job, corpus: Corpus, brief: Brief, validation: Corpus | None = None
) -> Groundwork:
    request = request_for(job, corpus, brief)
    if not job.resumed:
        check_scratch_space(job, corpus, request, brief.text, brief.rows)
    scanner = Scanner(job.workspace, "training", brief.text, brief.rows, brief.tuning)
    watched = None
    if validation:  # first, so that a fault in it shows before the long pass
        own = job.request(validation, request, labelled=True, growth=request.growth)
        watched = scan(
            job, validation, own, replace(scanner, group="validation", rows=RowOptions())
        )
    scanner = replace(
        scanner, counting=not brief.encoder, keep_unlabelled=brief.kind == "vectorizer"
    )
    first_pass = scan(job, corpus, request, scanner)

    census = first_pass.census
    classes = census.classes(brief.classes) if brief.labelled else Classes()
    if brief.kind != "vectorizer":
        check_classes(
            classes, request.labels[0], may_be_unique=brief.kind == "knn" or bool(brief.classes)
        )
    encoder, sources = _fit_encoder(job, first_pass, brief, classes)
    counts = f"{census.rows:,} rows, " + f"{len(classes):,} classes, " * bool(classes)
    job.inform("%s%s features.", counts, f"{encoder.width:,}")

    columns = {
        "text": request.text,
        "features": request.features,
        "label": next(iter(request.labels), None),
        "header": corpus.header,
    }
    training = {
        "rows": census.rows,
        "rows_skipped": census.skipped.rows,
        "rows_without_label": census.unlabelled,
        "memory": job.budget.total,
        "block_bytes": request.block_bytes,
    }
    model = Model(encoder, None, classes, columns, brief.options, training)
    return Groundwork(first_pass, watched, model, sources)
