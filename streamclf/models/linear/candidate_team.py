"""A team that descends on each row's candidate classes alone."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from streamclf.arrays import Array, SparseRows
from streamclf.kernels.descent import candidate_sgd, sgd
from streamclf.kernels.descent.candidates import Candidates
from streamclf.kernels.descent.stripes import APART
from streamclf.models.linear.descent import Recipe
from streamclf.models.linear.examples import Examples
from streamclf.models.linear.shortlists import scratch_for
from streamclf.models.linear.softmax import Softmax
from streamclf.models.linear.team import Lesson, Team


class CandidateTeam(Team):
    """Its threads score whole rows, so a lesson is not dealt out to them."""

    @cached_property
    def _scratch(self) -> list[Candidates]:
        return [scratch_for(self._model.layout.classes) for _ in range(self.threads)]

    def lesson(self, examples: Examples, order: Array | None = None) -> Lesson:
        examples = examples if order is None else examples.take(order)
        return Lesson(examples.plain_rows, examples.targets, self._stripes)

    def _steppers(
        self, lesson: Lesson, settings: sgd.Settings, most: int, scores: Array | None
    ) -> list[Callable[[], bool]]:
        rows, targets, threads = lesson
        assert isinstance(rows, SparseRows) and scores is None
        size, model = settings.batch_size, self._model
        shape = size, np.diff(targets.offsets).max() + candidate_sgd.MOST_RIVALS
        lists = np.zeros(size, np.int64), np.empty(shape, np.uint32), np.empty(shape, np.float32)
        shared = candidate_sgd.Errors(self._steps[: threads * APART], *lists)
        weights = model.weights, model.accumulators, model.priors.log_total
        descend = partial(candidate_sgd.descend_candidates, rows, targets, settings, *weights)
        longest = np.diff(rows.offsets).max()

        def stripe() -> SparseRows:
            return SparseRows(rows.offsets, *(np.empty(longest, own.dtype) for own in rows[1:]))

        return [
            partial(descend, shared, self._scratch[thread], stripe(), thread, most)
            for thread in range(threads)
        ]


def team_for(model: Softmax, recipe: Recipe, threads: int, preparers: int = 1) -> Team:
    return (CandidateTeam if model.loss.shortlists else Team)(model, recipe, threads, preparers)
