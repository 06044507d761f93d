"""Stochastic gradient descent: its settings and their defaults."""

import math
from typing import NamedTuple

from streamclf.errors import OptionError
from streamclf.kernels.simd import VECTOR_SIZE
from streamclf.models.linear.layout import MOST_EXACT_CLASSES
from streamclf.models.linear.losses import Loss, ShortlistLoss
from streamclf.options import SoftmaxOptions

# Larger minibatches let threads meet less often. They cost no accuracy while an epoch has thousands
# of them, and no time while their scores fit in a core's cache.
_SMALLEST_BATCH, _BATCHES_IN_AN_EPOCH, _SCORES_IN_A_BATCH = 16, 4000, 1 << 15
# Work is counted in entries of text. A small corpus needs more passes, and can afford them.
_WORK_FOR_ONE_EPOCH, _MOST_EPOCHS = 1.2e8, 40
_NUMBER_ROW_WORK = 20  # few weights settle after so many rows, however wide those are
_CLASSES_PER_UNIT_OF_WORK = 300  # up to which an entry's time goes on fetching its weights
# A margin makes weights overshoot, which only many steps at the end, when it has faded, can undo.
_ENTRIES_FOR_FULL_MARGIN = 4e6
# Beyond that, a rare term's first steps shrink, up to this factor: more rows will correct it.
_MOST_STEADINESS = 20
_VECTORS_PER_MEETING = 2000  # of weights; some 10 µs of work, where a meeting takes about one
_DENSE_SPEED = 10  # times as many vectors, since the weights of dense rows stay in the cache
# Each standardised value moves a score as much as a whole row of text does.
_REACH, _REACH_OF_CELLS = 3.0, 0.7
FEW_CLASSES = 32  # up to which SGD on numbers gives each class steps enough
_MOST_THREADS = 256  # stripes are numbered in a byte
_MOST_CANDIDATE_VISITS = 5e7  # rows in all epochs, unless two epochs have more
_LARGEST_CANDIDATE_BATCH, _CANDIDATE_ROWS_PER_THREAD = 256, 4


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
    has_cells: bool = False  # a table's: most entries are bins, categories and pairs


def _may_hurry(options: SoftmaxOptions, problem: Problem) -> bool:
    """Neither a penalty's optimum nor an earlier model's weights should be overshot."""
    return not (options.l1 or options.l2 or problem.continues)


def _has_margin(options: SoftmaxOptions, problem: Problem) -> bool:
    return bool(problem.loss.margin) and _may_hurry(options, problem)


def _default_epochs(options: SoftmaxOptions, problem: Problem) -> int:
    """A hundred times the work gets a tenth of the passes."""
    if isinstance(problem.loss, ShortlistLoss):
        return max(min(problem.loss.epochs, round(_MOST_CANDIDATE_VISITS / problem.rows)), 2)
    is_text = problem.squared_length is None
    work = problem.entries if is_text else _NUMBER_ROW_WORK * problem.rows
    work *= max(1, problem.classes / _CLASSES_PER_UNIT_OF_WORK)
    # One pass is enough only for lanes that are no smaller than by default.
    fewest = 1 if is_text and _may_hurry(options, problem) and (options.lanes or 1) == 1 else 2
    return min(max(round(math.sqrt(_WORK_FOR_ONE_EPOCH / max(work, 1))), fewest), _MOST_EPOCHS)


def _default_batch_size(problem: Problem) -> int:
    most = _SCORES_IN_A_BATCH // max(problem.classes, VECTOR_SIZE)
    most = _LARGEST_CANDIDATE_BATCH if problem.loss.shortlists else most
    return max(min(int(problem.rows) // _BATCHES_IN_AN_EPOCH, most), _SMALLEST_BATCH)


def _pace_for_numbers(problem: Problem) -> tuple[float, float]:
    """The rate times a row's length, and the first accumulator."""
    # A column's accumulator grows with the rows of all classes, but a weight moves with those of
    # one. Most columns of a sparse matrix have few classes, however many there are.
    crowd = math.sqrt(max(problem.classes / FEW_CLASSES, 1))
    if not problem.has_cells:
        return _REACH * (1 if problem.sparse else crowd), 1.0
    # Most of a table's cells have few rows, and long steps would learn their noise. Among many
    # classes, those few rows are all that there is to learn from.
    return min(_REACH_OF_CELLS * crowd, _REACH) * crowd, 10.0


def choose_recipe(options: SoftmaxOptions, problem: Problem) -> Recipe:
    epochs = options.epochs or _default_epochs(options, problem)
    paced = min(epochs, _MOST_EPOCHS // 2)  # whoever asks for more wants to get further
    rate, accumulator, bias_rate, negligible = problem.loss.pace(problem.classes, paced)
    batch_size = _default_batch_size(problem)
    margin = 0.0
    if problem.loss.shortlists:
        if not options.bias:
            raise OptionError(
                f"--no-bias does not apply to more than {MOST_EXACT_CLASSES:,} classes, most of"
                " which a row scores by their bias alone."
            )
        squares = max(problem.squared_length or 1, 1e-6)
        rate, accumulator = rate / math.sqrt(squares), accumulator * squares
        margin = problem.loss.margin * _has_margin(options, problem)
    elif problem.squared_length is not None:
        reach, accumulator = _pace_for_numbers(problem)
        rate = reach / math.sqrt(max(problem.squared_length, 1e-6))
        batch_size = min(max(int(problem.rows) // 50, 1), 64)
    elif _has_margin(options, problem):
        size = problem.entries / _ENTRIES_FOR_FULL_MARGIN
        margin, steadiness = problem.loss.margin * min(size, 1), min(max(size, 1), _MOST_STEADINESS)
        rate, accumulator = rate * steadiness**0.25, accumulator * steadiness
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
    if problem.loss.shortlists:
        return min(max(recipe.batch_size // _CANDIDATE_ROWS_PER_THREAD, 1), _MOST_THREADS)
    vectors = (
        recipe.batch_size
        * problem.entries
        / problem.rows
        * math.ceil(problem.classes / VECTOR_SIZE)
    )
    vectors /= 1 if problem.sparse else _DENSE_SPEED
    return min(int(vectors / _VECTORS_PER_MEETING) + 1, _MOST_THREADS)
