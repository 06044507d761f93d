"""Runs a model over a corpus, block by block."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamclf.arrays import Rows
from streamclf.budget import Budget
from streamclf.errors import DataError, JobError
from streamclf.execution import searching
from streamclf.execution.fitting import remembered_columns
from streamclf.execution.job import Job
from streamclf.execution.sharing import share_model
from streamclf.execution.tasks import Shared
from streamclf.features.text import TextEncoder
from streamclf.models.answers import Answer
from streamclf.models.search import Neighbors
from streamclf.models.softmax import Softmax
from streamclf.models.voting import vote
from streamclf.options import NeighborOptions
from streamclf.readers.batch import Batch, Corpus, Request
from streamclf.store.index import Index
from streamclf.store.model import Model, open_model
from streamclf.wording import readable_size

Result = TypeVar("Result")
_STREAMED_BYTES = 4 << 20


class Finding(NamedTuple):
    """What a model makes of one batch."""

    model: Model
    batch: Batch
    rows: Rows
    neighbors: Neighbors | None
    voting: NeighborOptions

    def answers(self, k: int | None = None) -> Iterator[Answer]:
        classifier = self.model.classifier
        if isinstance(classifier, Softmax):
            return classifier.answers(self.rows)
        assert isinstance(classifier, Index) and self.neighbors
        priors = np.array(self.model.classes.rows) / self.model.training["rows"]
        labels = classifier.labels_of(self.neighbors)
        return vote(
            self.neighbors, labels, priors, k or self.voting.k, self.voting.vote == "distance"
        )


def examine(
    model: Model,
    batch: Batch,
    voting: NeighborOptions,
    find: Callable[[Rows], Neighbors] | None = None,
) -> Finding:
    """Unless told how to `find` neighbours, searches the whole index on this thread."""
    rows, neighbors = model.encode(batch), None
    if isinstance(model.classifier, Index):
        neighbors = find(rows) if find else searching.search_chunks(model, voting.k, rows)
    return Finding(model, batch, rows, neighbors, voting)


@dataclass(frozen=True)
class _Examination:
    model: Shared[Model]
    voting: NeighborOptions
    finder: Callable[[str, Rows], Neighbors] | None
    finish: Callable[[Finding, str], Any]

    def __call__(self, batch: Batch, name: str) -> Any:
        find = partial(self.finder, name) if self.finder else None
        return self.finish(examine(self.model.get(), batch, self.voting, find), name)


def _check_vectoriser(model: Model, corpus: Corpus) -> None:
    if not corpus.vectoriser:
        return
    file, ours = open_model(corpus.vectoriser), model.encoder
    arrays = file.read("encoder/", ["keys", "document_frequency"])
    theirs = TextEncoder.unpack(file.meta["encoder"], arrays)
    is_same = (
        isinstance(ours, TextEncoder)
        and np.array_equal(ours.keys, theirs.keys)
        and ours.options == theirs.options
    )
    if not is_same:
        raise DataError(f"{corpus.paths[0]} was not encoded by the vectoriser of this model.")


def _check_fits(model: Model, budget: Budget) -> None:
    weights = model.classifier.parameters.nbytes if isinstance(model.classifier, Softmax) else 0
    if (size := weights + 64 * model.encoder.width) > 1.5 * budget.half:
        raise JobError(f"This model needs --memory {readable_size(1.4 * size + 330e6)} or more.")


class Inference:
    def __init__(
        self,
        job: Job,
        model: Model,
        corpus: Corpus,
        voting: NeighborOptions,
        *,
        labelled: bool = False,
        results: float = 1,
    ) -> None:
        """`results` tells how many times larger than plain predictions the output will be."""
        _check_vectoriser(model, corpus)
        self.job, self.corpus, self.voting = job, corpus, voting
        if isinstance(model.classifier, Index):
            results *= max(voting.k / 8, 1)
        self.request: Request = job.request(
            corpus,
            remembered_columns(model),
            labelled=labelled,
            growth=model.growth,
            results=results,
        )
        self.splits: Sequence[Any] = corpus.splits(self.request)
        self.streams = job.can_stream(self.splits)
        _check_fits(model, job.budget)
        self.model = share_model(job, "model", model)
        self._searches = isinstance(model.classifier, Index)

    def _work(self, finish: Callable[[Finding, str], Any], *, streaming: bool) -> _Examination:
        finder: Callable[[str, Rows], Neighbors] | None = None
        if self._searches and streaming:
            finder = partial(searching.search_on_threads, self.job, self.model, self.voting.k)
        elif self._searches:
            finder = searching.search_ahead(
                self.job, self.model, self.voting.k, self.splits, self.request
            )
        return _Examination(self.model, self.voting, finder, finish)

    def stream(self, title: str, finish: Callable[[Finding, str], Result]) -> Iterator[Result]:
        """Each block's result as soon as it is known, in order. Only if `streams`."""
        work, request = self._work(finish, streaming=True), self.request
        if not self._searches:  # nothing is stored for each block, and small ones stay in the cache
            request = replace(request, block_bytes=min(request.block_bytes, _STREAMED_BYTES))
        with self.job.phase(title, self.corpus.size, "B"):
            yield from self.job.stream(work, self.splits, request, nested=self._searches)

    def gather(
        self, title: str, finish: Callable[[Finding, str], Result], step: str = "", fold: Any = list
    ) -> Iterator[Result]:
        """The same from tasks, for small results. `fold` may shorten each split's list of them."""
        work = self._work(finish, streaming=False)
        with self.job.phase(title, self.corpus.size, "B"):
            return chain.from_iterable(
                self.job.map_blocks(step, [work], self.splits, self.request, fold)
            )

    def each(
        self, title: str, finish: Callable[[Finding, str], Result], fold: Any = list
    ) -> Iterator[Result]:
        return self.stream(title, finish) if self.streams else self.gather(title, finish, fold=fold)
