"""What fitting any model starts with: the first pass, the classes and the encoder."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from streamclf.arrays import Array
from streamclf.errors import DataError, JobError, OptionError
from streamclf.execution.passes.column_kinds import as_table, kinds_in_words, report_kinds
from streamclf.execution.passes.dry_run import check_scratch_space
from streamclf.execution.passes.first_pass import Scan, Scanner, scan
from streamclf.execution.passes.fit_encoder import fit_encoder
from streamclf.execution.passes.label_checks import (
    check_classes,
    check_not_joined,
    check_one_form,
    new_ids,
)
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.runtime.blocks import sized
from streamclf.execution.runtime.job import Job
from streamclf.features.defaults import may_add_terms
from streamclf.features.room import memory_advice
from streamclf.features.tables.encoder import TableEncoder
from streamclf.features.terms import growth_of
from streamclf.models.classes import Classes
from streamclf.models.model import Columns, Model, Training
from streamclf.options import RowOptions
from streamclf.readers.batch import Corpus, Request
from streamclf.readers.libsvm_indexes import IndexUse, check_among_files
from streamclf.spaces import UNSETTLED

_GROWTH_WHILE_TUNING = 3
_CLASS_BYTES = 500  # its name and count, in the tables that look it up
_FIRST_ROWS_OF_A_STREAM = 5000  # so few may all have different labels


class Groundwork(NamedTuple):
    scan: Scan
    validation: Scan | None
    model: Model  # without a classifier yet
    naming_sources: Array | None  # see `Fitted`


def request_for(job: Job, corpus: Corpus, spec: FitSpec) -> Request:
    growth = max(growth_of(spec.text), _GROWTH_WHILE_TUNING if spec.tuning else 1)
    given = Request(vector_names=tuple(spec.classes.names) or None)
    remembered = spec.earlier.request if spec.earlier else given
    request = sized(corpus.request(remembered, labelled=spec.labelled), job.budget, growth)
    if request.features and not (spec.earlier or request.bare_inputs or corpus.vectoriser):
        request = as_table(request)
    if not spec.needs.stores_rows:
        return replace(request, id=None)
    if request.weight:
        raise OptionError("--weight applies to softmax only; k-NN gives every row one vote.")
    return request


def _has_label_columns(first_pass: Scan, spec: FitSpec) -> bool:
    if spec.earlier and spec.needs.classifies:
        return spec.earlier.columns.label_vectors
    return spec.label_columns or first_pass.stats.has_label_columns


def classes_of(first_pass: Scan, request: Request, spec: FitSpec) -> Classes:
    stats, ordered = first_pass.stats, _has_label_columns(first_pass, spec)
    if not spec.labelled:
        return Classes()
    known = spec.classes
    if stats.has_label_columns and not spec.earlier:  # the columns set the order
        columns = Classes(list(stats.label_rows), [0] * len(stats.label_rows), stats.label_types[0])
        known = columns.extended(dict.fromkeys(known.names, 0), [], True, ordered)
    classes = known.extended(stats.label_rows, stats.label_types, stats.multilabel, ordered)
    if not request.label_separator and classes.names != spec.classes.names and not ordered:
        check_not_joined(classes, stop=not request.bare_labels)
    if spec.needs.classifies:
        check_one_form(spec.classes, classes)
        has_just_begun = spec.incremental and stats.rows < _FIRST_ROWS_OF_A_STREAM
        may_be_unique = spec.needs.stores_rows or bool(spec.classes) or has_just_begun
        may_be_unique |= ordered or stats.has_label_columns  # columns of 0 and 1 are no ids
        check_classes(classes, request.labels[0], may_be_unique=may_be_unique)
        if spec.earlier and not (spec.incremental or ordered):
            labels = sum(stats.label_rows.values())
            if finding := new_ids(spec.classes, classes, labels, request.labels[0]):
                raise DataError(finding)
    return classes


def columns_of(first_pass: Scan, corpus: Corpus, request: Request, spec: FitSpec) -> Columns:
    uses, earlier = list(first_pass.report.indexes.values()), spec.earlier
    libsvm = any(use.width is None for use in uses)
    if earlier and earlier.columns.indexes:
        uses, libsvm = [*uses, earlier.columns.indexes], libsvm or earlier.columns.libsvm
    indexes = reduce(IndexUse.plus, uses) if uses else None
    if indexes and indexes.width:
        indexes = indexes._replace(highest=indexes.width - 1)
    vectors = _has_label_columns(first_pass, spec)
    # Values that were passed bare have no names, so an update with them keeps the earlier ones.
    inputs = earlier.columns if earlier and request.bare_inputs else request
    labels = earlier.columns if earlier and request.bare_labels else request
    names = inputs.text, inputs.features, labels.labels
    return Columns(*names, corpus.header, request.label_separator, vectors, indexes, libsvm)


def _check_validation(validation: Scan, model: Model, request: Request) -> None:
    try:
        model.encoder.check(validation.stats.space)
    except DataError as error:
        raise DataError(f"The validation data does not fit. {error.in_flags}") from None
    if request.index_shift is None:
        model.check_indexes(validation.report, whole=True)
    stats = validation.stats
    if any(stats.vector_lengths) and (model.classes.numbers_of(list(stats.label_rows)) < 0).any():
        raise DataError(
            "The validation data has 0/1 vectors whose places are not the training data's labels."
            " Write the labels of both in one way."
        )
    if not model.classes.multilabel and sum(stats.label_rows.values()) != stats.rows:
        raise DataError("The validation data has lists of labels, and the training data has not.")


def _with_kinds(job: Job, model: Model, encoder: TableEncoder, first_pass: Scan) -> Model:
    """Later data need not have the columns that were left out."""
    kinds = kinds_in_words(first_pass.headings, encoder)
    report_kinds(job, kinds)
    columns = model.columns._replace(features=tuple(encoder.names[len(model.columns.text) :]))
    return replace(model, columns=columns, training=model.training | Training(column_kinds=kinds))


def _keeps_punctuation(spec: FitSpec) -> bool:
    """Whether marks may yet become terms, though the options do not say so."""
    is_open = spec.text.punctuation is None and may_add_terms(spec.text)
    return spec.tuning or (is_open and not (spec.needs.stores_rows or spec.incremental))


def _check_room_for(labels: int, job: Job) -> None:
    if labels * _CLASS_BYTES > job.budget.half:
        raise JobError(
            f"{labels:,} different labels are too many for this budget."
            f" {memory_advice(labels * _CLASS_BYTES)} If the"
            " label column holds ids or free text, choose another with --label."
        )


def lay_groundwork(
    job: Job,
    corpus: Corpus,
    spec: FitSpec,
    validation: Corpus | None = None,
    *,
    request: Request | None = None,
    scanning: type[Scanner] = Scanner,
) -> Groundwork:
    request = request or request_for(job, corpus, spec)
    if not job.scratch.resumed:
        check_scratch_space(job, corpus, request, spec)
    scanner = scanning(job.workspace, "training", spec.text, spec.rows, _keeps_punctuation(spec))
    own_scanner = replace(scanner, group="validation", rows=RowOptions())
    watched, own_request = None, replace(request, header=corpus.header)
    if validation and UNSETTLED not in request.kinds:  # so that a fault shows before the long pass
        own_request = validation.request(own_request, labelled=True)
        watched = scan(job, validation, own_request, own_scanner)
    scanner = replace(scanner, keep_unlabelled=not spec.needs.classifies)
    first_pass = scan(job, corpus, request, scanner)
    stats, report = first_pass.stats, first_pass.report
    if request.index_shift is None:
        check_among_files(report.indexes)
        if spec.earlier:
            spec.earlier.check_indexes(report, whole=True)

    _check_room_for(len(stats.label_rows), job)
    classes = classes_of(first_pass, request, spec)
    encoder, naming_sources = fit_encoder(job, first_pass, spec, len(classes))
    of_classes = f"{len(classes):,} classes, " if classes else ""
    job.phase.inform("%s rows, %s%s features.", f"{stats.rows:,}", of_classes, f"{encoder.width:,}")
    if not encoder.sparse:
        job.limit_blas()
    training = Training(
        rows=stats.rows,
        rows_skipped=report.skipped,
        rows_without_label=stats.unlabelled,
        memory=job.budget.total,
    )
    columns = columns_of(first_pass, corpus, request, spec)
    model = Model(encoder, None, classes, columns, spec.options, training)
    if isinstance(encoder, TableEncoder) and first_pass.headings and not spec.earlier:
        model = _with_kinds(job, model, encoder, first_pass)
    elif spec.earlier and "column_kinds" in spec.earlier.training:
        training["column_kinds"] = spec.earlier.training["column_kinds"]
    if validation and not watched:  # a table, which is read as the kinds that training found
        own_request = replace(
            own_request, features=model.columns.features, kinds=model.request.kinds
        )
        own_request = validation.request(own_request, labelled=True)
        watched = scan(job, validation, own_request, own_scanner)
    if validation and watched:
        if classes.multilabel and watched.stats.unlabelled_libsvm and not validation.reads_once:
            watched = scan(job, validation, replace(own_request, multilabel=True), own_scanner)
        _check_validation(watched, model, own_request)
    return Groundwork(first_pass, watched, model, naming_sources)
