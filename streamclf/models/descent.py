"""Stochastic gradient descent: its defaults, one lane's pass over a chunk, and merging lanes."""

import math
import os
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels import sgd
from streamclf.models.examples import Examples
from streamclf.models.softmax import Softmax
from streamclf.options import SoftmaxOptions

RM, BM, RN, BN, BF = (
    float(os.environ.get(k, d)) for k, d in dict(RM=4, BM=0.3, RN=2, BN=32, BF=1).items()
)
BN = int(BN)


class Recipe(NamedTuple):
    """Every setting of the descent, with the defaults filled in."""

    epochs: int
    rate: float
    batch_size: int
    initial_accumulator: float
    bias_feature: float
    negligible: float
    l1: float
    l2: float


def default_epochs(rows: int, classes: int) -> int:
    """Ten for tens of thousands of rows; more for few, and down to two for millions."""
    if rows < 3000:
        return min(round(10 * math.sqrt(3000 / rows)), 50)
    effort = rows * max(1, classes / 300)
    return min(max(round(10 * (30_000 / effort) ** 0.35), 2), 10)


def choose_recipe(
    options: SoftmaxOptions,
    rows: int,
    classes: int,
    independent: bool,
    numeric_entries: float | None,
) -> Recipe:
    """`numeric_entries` is the mean number of values in a numeric row, or None for text."""
    epochs = options.epochs or default_epochs(rows, classes)
    # The right class must outscore the others by about ln(classes), in however many epochs.
    rate = (0.4 + 0.25 * math.log(classes)) * max(10 / epochs, 1) ** 0.3
    batch_size, accumulator, bias_feature = 16, 0.02, 0.1
    if independent:
        rate, bias_feature = RM * max(10 / epochs, 1) ** 0.3, BM
    if numeric_entries is not None:
        # Each standardised value moves the score as much as a whole unit row of text does.
        rate = RN / math.sqrt(max(numeric_entries, 1))
        batch_size, accumulator, bias_feature = BN, 1.0, BF
    penalised = options.l1 or options.l2  # then the exact optimum is wanted
    return Recipe(
        epochs,
        options.rate or rate,
        options.batch_size or batch_size,
        accumulator,
        bias_feature * options.bias,
        0.0 if penalised else 1e-3 if classes < 300 or independent else 5e-3,
        options.l1,
        options.l2,
    )


def descend(
    model: Softmax, examples: Examples, order: Array, recipe: Recipe, rates: tuple[float, float]
) -> None:
    """Update `model` in place from `examples[order]`, the rate moving from one value to the other."""
    descent = sgd.Descent(
        *rates, recipe.batch_size, model.independent, recipe.bias_feature, recipe.negligible
    )
    errors = np.zeros((recipe.batch_size, len(model.weights.bias)), np.float32)
    common = examples.targets, order, descent, model.weights, model.accumulators, errors
    if isinstance(examples.rows, SparseRows):
        sgd.descend_sparse(examples.rows, *common, np.empty(errors.shape[1], np.int64))
    else:
        sgd.descend_dense(examples.rows, *common, model.layout.matrix(model.parameters))


def _damping(before: Array, total: Array, squares: Array, rate: float) -> Array:
    """What to multiply the sum of the lanes' changes by, for each feature.

    A lane that saw a feature often has moved it most of the way to its optimum, so such changes
    must be averaged; the changes to a rare feature are small steps, which must be added up. With
    the growth g of its accumulator as the measure, a lane covers 1 - exp(-a g) of the way, and one
    lane with all the rows would have covered 1 - exp(-a sum(g)).
    """
    total = np.maximum(total, 1e-18)
    typical = np.maximum(squares / total, 1e-18)
    pace = np.float32(-0.5 * rate) / np.sqrt(before + typical / 2)
    return np.minimum(np.expm1(pace * total) / np.expm1(pace * typical) * typical / total, 1)


def merge(
    start: tuple[Array, Array],
    lanes: Iterable[tuple[Array, Array]],
    offsets: Array,
    rate: float,
    penalised_steps: Array,
    recipe: Recipe,
) -> tuple[Array, Array]:
    """Merge some features' (parameters, accumulators), taking in one lane at a time. Overwrites them.

    `rate` is the round's mean rate. `penalised_steps` is, for each feature, the sum of the rates of
    all rows since the penalty was last applied. It is applied here since a sum keeps no zeros.
    """
    parameters, before = start
    change, grown, squares = np.zeros_like(parameters), np.zeros_like(before), np.zeros_like(before)
    count = 0
    for own, accumulators in lanes:
        change += np.subtract(own, parameters, out=own)
        growth = accumulators - before
        grown, squares, count = grown + growth, squares + growth * growth, count + 1
    with np.errstate(all="ignore"):  # a run that diverged is reported by the caller
        damping = np.nan_to_num(_damping(before, grown, squares, rate), nan=1)
        strides = damping * penalised_steps / np.sqrt(before + grown / (2 * count))
    sgd.apply_changes(offsets, parameters, change, damping, strides, recipe.l1, recipe.l2)
    return parameters, before + grown
