"""A model that learns from some rows at a time, at a cost that follows their number."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from streamclf.arrays import Array, Rows, SparseRows
from streamclf.errors import DataError, OptionError
from streamclf.execution.online.arrivals import Arrival, Course, totals_of
from streamclf.execution.passes.corpus_stats import CorpusStats
from streamclf.execution.passes.first_pass import Scan
from streamclf.execution.passes.groundwork import classes_of, columns_of
from streamclf.execution.passes.spec import FitSpec
from streamclf.execution.softmax.mixing import weighted
from streamclf.execution.softmax.updates import inherited_calibration, rows_before
from streamclf.features.encoder import Encoder
from streamclf.features.numbers import NumberEncoder, NumberRows
from streamclf.features.randomness import scramble
from streamclf.features.room import too_wide
from streamclf.features.text import TextEncoder
from streamclf.features.vocabulary import Vocabulary
from streamclf.kernels.descent.losses import Targets
from streamclf.models.answers import stretches
from streamclf.models.classes import Classes
from streamclf.models.linear.calibration import UNCALIBRATED, HeldOut
from streamclf.models.linear.descent import Problem, Recipe, choose_recipe, useful_threads
from streamclf.models.linear.examples import Examples, joined
from streamclf.models.linear.growth import GrowingWeights
from streamclf.models.linear.layout import Layout
from streamclf.models.linear.losses import loss_for
from streamclf.models.linear.softmax import Softmax
from streamclf.models.linear.team import Team
from streamclf.models.linear.track_record import Scored, TrackRecord
from streamclf.models.model import Model, Training
from streamclf.readers.batch import Request
from streamclf.readers.libsvm_indexes import check_among_files
from streamclf.wording import readable_size

log = logging.getLogger(__name__)

DIVERGED = "Training diverged. Lower --rate, or scale the numbers and weights."
_MOST_CLASSES = 65_535  # every row scores every class, which takes too long beyond this
_ROWS_PER_THREAD = 1000  # fewer are learned before another thread has started
_REMEMBERED_ROWS = 1000  # whose lengths count as much as so many new ones, in setting the rate


Watch = Callable[[HeldOut], None]


class OnlineTraining(Training, total=False):
    progressive_accuracy: float
    mean_squares: float  # of the lengths of recent rows of numbers


def _joined_rows(parts: Sequence[Rows]) -> Rows:
    if isinstance(parts[0], SparseRows):
        return SparseRows(*joined(parts))  # type: ignore[arg-type]
    return np.concatenate(parts)


def has_shortlists(model: Model | None) -> bool:
    return bool(model and isinstance(own := model.classifier, Softmax) and own.loss.shortlists)


def _check_exact(classes: Classes, earlier: Model | None) -> None:
    """Learning as rows arrive scores every class of every row."""
    if has_shortlists(earlier):
        raise OptionError(
            f"--online does not apply to this model of {len(classes):,} classes, whose"
            " candidates must be counted first. Update it from whole batches, with --from."
        )
    if len(classes) > _MOST_CLASSES:
        raise OptionError(
            f"--online and partial_fit take up to {_MOST_CLASSES:,} classes, and there are"
            f" {len(classes):,}. Train on all the rows at once: without --online, or with fit."
        )


def _classes(scan: Scan, request: Request, spec: FitSpec) -> Classes:
    stats, earlier = scan.stats, spec.earlier
    if not earlier or (spec.classes.numbers_of(list(stats.label_rows)) < 0).any():
        classes = classes_of(scan, request, spec)
    else:  # they were checked when they were new
        rows = stats.label_rows, stats.label_types, stats.multilabel
        classes = spec.classes.extended(*rows, ordered=earlier.columns.label_vectors)
    if earlier and classes.multilabel != earlier.classes.multilabel:
        raise DataError(
            "The new data has lists of labels, and the earlier model one for each row. If rows may"
            " have several labels, the first rows must show it."
        )
    _check_exact(classes, earlier)
    return classes


def _targets(arrival: Arrival, classes: Classes) -> Targets:
    labels = arrival.spill.labels
    assert labels
    numbers = classes.numbers_of(labels.names)[labels.codes].astype(np.uint32)
    return Targets(labels.offsets, numbers, arrival.spill.weights)


def _mean_squares(values: Array, rows: int, encoder: NumberEncoder, earlier: Model | None) -> float:
    """See `Problem.squared_length`."""
    if not math.isfinite(total := float(np.einsum("i,i", values, values))):
        raise DataError("The numbers are too large to learn from unscaled. Leave out --no-scale.")
    before = cast(OnlineTraining, earlier.training if earlier else {}).get("mean_squares", 0)
    remembered = min(rows_before(earlier), _REMEMBERED_ROWS) if before else 0
    mean = (total + remembered * before) / (rows + remembered)
    # A first row is its own mean, and so says nothing of the lengths to come.
    return max(mean, encoder.width) if encoder.scaled and not encoder.sparse else mean


def _training(scan: Scan, problem: Problem, recipe: Recipe, mean_weight: float) -> OnlineTraining:
    training = OnlineTraining(
        rows=scan.stats.rows,
        rows_skipped=scan.report.skipped,
        rows_without_label=scan.stats.unlabelled,
        rows_held_out=0,
        epochs=recipe.epochs,
        rate=recipe.rate,
        batch_size=recipe.batch_size,
        history=[],
        rows_in_all=int(problem.rows),
        mean_weight=mean_weight,
    )
    if problem.squared_length is not None:
        training["mean_squares"] = problem.squared_length
    return training


def _descend(
    softmax: Softmax, recipe: Recipe, threads: int, examples: Examples
) -> Iterator[tuple[Array, Array, Targets]]:
    """Yields some rows' places, their scores from before they were learned, and their targets.

    More rows may follow, so the rate stays at the mean of what a whole schedule would have.
    """
    classes, rates = softmax.layout.classes, (recipe.rate / 2, recipe.rate / 2)
    with Team(softmax, recipe, threads) as team:
        for epoch in range(recipe.epochs):
            order = np.argsort(scramble(examples.keys, epoch))
            for stretch in stretches(len(order), classes):
                lesson = team.lesson(examples, order[stretch])
                scores = np.empty((len(order[stretch]), len(softmax.weights.bias)), np.float32)
                team.descend(lesson, rates, lambda rows: None, scores)
                if not np.isfinite(scores[-1, :classes]).all():
                    raise DataError(DIVERGED)
                if not epoch:
                    yield order[stretch], scores, lesson.targets


def _record_of(earlier: Model | None, classes: Classes) -> TrackRecord:
    """The earlier model's, or a new one, with a place for each of these classes."""
    softmax = earlier and earlier.classifier
    record = softmax.record if isinstance(softmax, Softmax) else None
    loss = loss_for(classes.multilabel)
    record = record or TrackRecord.begun(
        loss, inherited_calibration(0, earlier), rows_before(earlier)
    )
    if record.scores.shape[1] == len(classes):
        return record
    return record.with_classes(
        len(classes), classes.numbers_of(earlier.classes.names if earlier else [])
    )


class Learner:
    """The `earlier` model is left alone. But `model` shares its weights with the next `model`."""

    def __init__(self, earlier: Model | None) -> None:
        self.model = earlier
        self._vocabulary: Vocabulary | None = None
        self._weights: GrowingWeights | None = None

    def _encode_text(
        self, course: Course, parts: Sequence[Arrival], room: int
    ) -> tuple[Encoder, list[Rows]]:
        course.spec.rows.refuse("applies to numbers, and this is text", "scale")
        earlier = self.model and self.model.encoder
        assert earlier is None or isinstance(earlier, TextEncoder)
        self._vocabulary = vocabulary = self._vocabulary or Vocabulary(course.text, earlier)
        was_full = vocabulary.is_full
        rows: list[Rows] = [vocabulary.encode(part.terms, room) for part in parts if part.terms]
        if vocabulary.is_full and not was_full:
            message = "--memory %s has room for %s features, so new terms are left out from here."
            log.warning(message, readable_size(course.job.budget.total), f"{room:,}")
        return vocabulary.encoder, rows

    def _encode_numbers(
        self, course: Course, parts: Sequence[Arrival], room: int, stats: CorpusStats
    ) -> tuple[Encoder, list[Rows]]:
        spec, scale = course.spec, course.spec.rows.scale
        spec.text.refuse("applies to text, and these are numbers")
        encoder = self.model.encoder if self.model else None
        encoder = encoder or NumberEncoder.running(stats.space, scaled=scale is not False)
        assert isinstance(encoder, NumberEncoder)
        if scale not in (None, encoder.scaled):
            spec.rows.refuse("was settled by the earlier model, and cannot change", "scale")
        if stats.width > max(room, encoder.width):
            raise too_wide(stats.width, course.job.budget, room, dense_classes=0)
        inputs = [p.spill.inputs.rows for p in parts if isinstance(p.spill.inputs, NumberRows)]
        for rows in inputs:
            encoder = encoder.updated(rows)
        return encoder, [encoder.encode(rows, stats.space) for rows in inputs]

    def _grown(
        self, course: Course, model: Model, examples: Examples, recipe: Recipe
    ) -> GrowingWeights:
        classes, earlier = model.classes, self.model
        loss, shape = loss_for(classes.multilabel), (model.encoder.width, len(classes))
        if not self._weights:
            empty = Layout.dense(0, 0)
            start = earlier.classifier if earlier else None
            start = start or Softmax(empty, empty.zeros(), np.ones(1, np.float32), loss)
            assert isinstance(start, Softmax)
            self._weights = GrowingWeights(start)
        numbers = classes.numbers_of(earlier.classes.names if earlier else [])
        room, fresh = course.job.budget.half, recipe.initial_accumulator
        softmax = self._weights.fit_to(shape, numbers, examples, room, fresh)
        if not recipe.bias_rate:
            softmax.bias[:] = 0
        elif len(numbers) < len(classes):
            bias = loss.starting_bias(classes.rows, model.training["rows_in_all"])
            new = np.delete(np.arange(len(classes)), numbers)
            softmax.bias[new] = 0 if bias is None else bias[new]
        return self._weights

    def _examples(
        self, course: Course, parts: Sequence[Arrival], classes: Classes, rows: Rows
    ) -> tuple[Examples, float]:
        """With weights that count against the mean of all rows so far; and that mean."""
        option, before = course.options.class_weight, rows_before(self.model)
        if isinstance(option, dict) and course.options.online:  # the others may be yet to come
            option = {n: w for n, w in option.items() if classes.numbers_of([n])[0] >= 0}
        targets = Targets(*joined([_targets(part, classes) for part in parts]))
        targets = weighted(targets, classes, option)
        count, own = len(targets.weights), float(targets.weights.mean(dtype=float))
        earlier = self.model.training.get("mean_weight", own) if self.model else own
        mean = (own * count + earlier * before) / (count + before)
        targets = targets._replace(weights=(targets.weights / (mean or 1)).astype(np.float32))
        keys = scramble(np.arange(before, before + count), course.spec.rows.seed)
        return Examples(rows, targets, keys, np.zeros(count, np.uint32)), mean

    def _scan(self, course: Course, parts: Sequence[Arrival]) -> Scan:
        """What the rows are like, after checking that they suit the model."""
        stats, report = totals_of(parts)
        if course.request.index_shift is None:
            check_among_files(report.indexes)
            if self.model:
                self.model.check_indexes(report, whole=not course.options.online)
        if self.model:
            self.model.encoder.check(stats.space)
        return Scan("", stats, report, [])

    def _problem(self, encoder: Encoder, classes: Classes, examples: Examples) -> Problem:
        """Of all rows so far, as if they were like these."""
        rows, count = examples.plain_rows, len(examples.keys)
        values = rows.values if isinstance(rows, SparseRows) else rows.ravel()
        seen, squares = rows_before(self.model) + count, None
        if isinstance(encoder, NumberEncoder):
            squares = _mean_squares(values, count, encoder, self.model)
        entries, loss = len(values) * seen / count, loss_for(classes.multilabel)
        return Problem(seen, entries, len(classes), loss, squares, True, sparse=encoder.sparse)

    def learn(self, course: Course, parts: Sequence[Arrival], watch: Watch | None = None) -> Model:
        """From these rows, mixed. `watch` is given their scores from before they were learned.

        Without one, the model keeps a record of those scores, and is calibrated by that.
        """
        earlier, spec, options = self.model, course.spec, course.options
        if earlier and earlier is not spec.earlier:
            spec = replace(spec, earlier=earlier, classes=earlier.classes)
        scan, parts = self._scan(course, parts), [part for part in parts if part.stats.rows]
        stats, classes = scan.stats, _classes(scan, course.request, spec)
        columns = columns_of(scan, course.corpus, course.request, spec)

        record = _record_of(earlier, classes) if options.calibrate and not watch else None
        prints = (
            np.concatenate([part.spill.inputs.row_prints() for part in parts])
            if record
            else np.empty(0)
        )

        room = course.job.budget.max_features(spec.needs.weights_per_feature(len(classes)))
        stored = dict(spec.options)
        if stats.space.kind == TextEncoder.kind:
            encoder, rows = self._encode_text(course, parts, room)
            stored["hash_bits"] = course.text.hash_bits
        else:
            encoder, rows = self._encode_numbers(course, parts, room, stats)
        examples, mean_weight = self._examples(course, parts, classes, _joined_rows(rows))
        problem = self._problem(encoder, classes, examples)
        recipe = choose_recipe(options.replace(epochs=options.epochs or 1), problem)
        training = _training(scan, problem, recipe, mean_weight)
        model = Model(encoder, None, classes, columns, stored, training)

        weights = self._grown(course, model, examples, recipe)
        threads = min(useful_threads(recipe, problem), stats.rows // _ROWS_PER_THREAD + 1)
        threads = min(threads, course.threads)
        for places, scores, targets in _descend(weights.softmax, recipe, threads, examples):
            if record:
                record = record.with_rows(Scored(prints[places], scores, targets))
            elif watch:
                watch(HeldOut.of(scores, len(classes), targets))
        calibration = weights.softmax.calibration if options.calibrate else UNCALIBRATED
        if record:
            record = record.after_batch((recipe.epochs - 1) * stats.rows)
        elif options.calibrate:
            calibration = inherited_calibration(stats.rows, earlier)
        self.model = replace(model, classifier=weights.published(calibration, record))
        return self.model
