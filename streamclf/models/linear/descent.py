"""Stochastic gradient descent: its defaults, and merging lanes."""

import math
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array
from streamclf.kernels import sgd
from streamclf.kernels.simd import VECTOR_SIZE
from streamclf.models.linear.basis import Basis
from streamclf.models.linear.losses import Loss
from streamclf.options import SoftmaxOptions

# Larger minibatches let threads meet less often. They cost no accuracy while an epoch has thousands
# of them, and no time while their scores fit in a core's cache.
_SMALLEST_BATCH, _BATCHES_IN_AN_EPOCH, _SCORES_IN_A_BATCH = 16, 4000, 1 << 15
# Work is counted in entries of text. A small corpus needs more passes, and can afford them.
_WORK_FOR_ONE_EPOCH, _MOST_EPOCHS = 1e9, 40
_NUMBER_ROW_WORK = 33  # few weights settle after so many rows, however wide those are
_CLASSES_PER_UNIT_OF_WORK = 300  # up to which an entry's time goes on fetching its weights
_VECTORS_PER_MEETING = 2000  # of weights; some 10 µs of work, where a meeting takes about one
_DENSE_SPEED = 10  # times as many vectors, since the weights of dense rows stay in the cache
_MOST_THREADS = 256  # stripes are numbered in a byte


class Recipe(NamedTuple):
    """Every setting of the descent, with the defaults filled in."""

    epochs: int
    rate: float
    batch_size: int
    initial_accumulator: float
    bias_rate: float
    negligible: float
    l1: float
    l2: float
    margin: float = 0.0  # see `Settings`; this is its size at the full rate

    @property
    def is_penalised(self) -> bool:
        return bool(self.l1 or self.l2)


class Problem(NamedTuple):
    """The measured properties that the defaults follow."""

    rows: float
    entries: float  # stored values in all rows
    classes: int
    loss: Loss
    squared_length: float | None  # of a mean numeric row; None for text, whose rows have length 1
    continues: bool = False  # the weights are an earlier model's, or more rows will follow
    sparse: bool = True


def _default_epochs(problem: Problem) -> int:
    """A thousand times the work gets a tenth of the passes."""
    work = problem.entries if problem.squared_length is None else _NUMBER_ROW_WORK * problem.rows
    work *= max(1, problem.classes / _CLASSES_PER_UNIT_OF_WORK)
    return min(max(round((_WORK_FOR_ONE_EPOCH / max(work, 1)) ** (1 / 3)), 2), _MOST_EPOCHS)


def _default_batch_size(problem: Problem) -> int:
    most = _SCORES_IN_A_BATCH // max(problem.classes, VECTOR_SIZE)
    return max(min(int(problem.rows) // _BATCHES_IN_AN_EPOCH, most), _SMALLEST_BATCH)


def choose_recipe(options: SoftmaxOptions, problem: Problem) -> Recipe:
    epochs = options.epochs or _default_epochs(problem)
    rate, accumulator, bias_rate, negligible = problem.loss.pace(problem.classes, epochs)
    batch_size = _default_batch_size(problem)
    margin = 0.0
    if problem.squared_length is not None:
        # Each standardised value moves a score as much as a whole row of text does.
        rate, accumulator = 3 / math.sqrt(max(problem.squared_length, 1e-6)), 1.0
        batch_size = min(max(int(problem.rows) // 50, 1), 64)
    elif not (options.l1 or options.l2 or problem.continues):
        margin = problem.loss.margin
    batch_size = options.batch_size or batch_size
    return Recipe(
        epochs,
        options.rate or float(f"{rate:.3g}"),
        batch_size,
        accumulator,
        min(bias_rate, 2 / batch_size) if options.bias else 0.0,
        0.0 if options.l1 or options.l2 else negligible,  # a penalty asks for the exact optimum
        options.l1,
        options.l2,
        margin,
    )


def useful_threads(recipe: Recipe, problem: Problem) -> int:
    """Threads meet twice for each minibatch, which must have enough work to repay that."""
    vectors = (
        recipe.batch_size
        * problem.entries
        / problem.rows
        * math.ceil(problem.classes / VECTOR_SIZE)
    )
    vectors /= 1 if problem.sparse else _DENSE_SPEED
    return min(int(vectors / _VECTORS_PER_MEETING) + 1, _MOST_THREADS)


def _damping(before: Array, total: Array, squares: Array, rate: float) -> Array:
    """What to multiply the sum of the lanes' changes by, for each feature.

    A lane that saw a feature often has moved it most of the way to its optimum, so such changes
    must be averaged; the changes to a rare feature are small steps, which must be added up. With
    the growth g of its accumulator as the measure, a lane covers 1 - exp(-a g) of the way, and one
    lane with all the rows would have covered 1 - exp(-a sum(g)).
    """
    total = np.maximum(total, 1e-18)
    typical = np.maximum(squares / total, 1e-18)
    pace = np.float32(-1.5 * rate) / np.sqrt(before + typical / 2)
    return np.minimum(np.expm1(pace * total) / np.expm1(pace * typical) * typical / total, 1)


def merge(
    start: tuple[Array, Array],
    lanes: Iterable[tuple[Array, Array]],
    offsets: Array,
    rate: float,
    penalised_steps: float,
    has_bias: bool,
    recipe: Recipe,
    basis: Basis | None = None,
) -> tuple[Array, Array]:
    """Merge some features' (parameters, accumulators). The parameters of `start` and of every lane
    are overwritten, so that only one lane need be held at a time.

    `rate` is the round's mean rate. `penalised_steps` is the sum of the rates of all rows since the
    penalty was last applied. It is applied here, since adding lanes up would undo lasso's zeros.
    """
    parameters, before = start
    change = parameters[:0]
    grown = np.zeros_like(before)
    squares = np.zeros_like(before)
    count = 0
    for own, accumulators in lanes:
        own -= parameters
        change = np.add(change, own, out=change) if count else own
        growth = accumulators - before
        grown += growth
        squares += growth * growth
        count += 1
    with np.errstate(all="ignore"):  # a run that diverged is reported by the caller
        damping = np.nan_to_num(_damping(before, grown, squares, rate), nan=1)
        strides = damping * np.float32(penalised_steps) / np.sqrt(before + grown / (2 * count))
    if has_bias:  # every lane has moved it all the way
        damping[-1], strides[-1] = 1 / count, 0
    penalty = recipe.l1, recipe.l2
    apply = partial(sgd.apply_changes, offsets, parameters, change, damping, strides, *penalty)
    if basis and basis.stretch is not None and penalised_steps:
        places = offsets[basis.columns, None] + np.arange(offsets[1])
        old, own_strides = parameters[places], strides[basis.columns]
        strides[basis.columns] = 0  # the penalty is on their plain weights, which mix them all
        apply()
        parameters[places] = basis.penalised(old, parameters[places], own_strides, *penalty)
    else:
        apply()
    return parameters, before + grown
