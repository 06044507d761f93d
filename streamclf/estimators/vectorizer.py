"""The features of text or of a table, on their own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
lazy from scipy import sparse
lazy from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

from streamclf.arrays import Array
from streamclf.errors import OptionError
from streamclf.estimators.base import Estimator
from streamclf.estimators.inputs import as_corpus
from streamclf.execution.broadcasting import broadcast_model
from streamclf.execution.dask_collections import broadcast_lazily, map_batches
from streamclf.execution.passes.spec import VECTORS
from streamclf.execution.runtime.blocks import Blocks, sized
from streamclf.execution.runtime.broadcast import Broadcast
from streamclf.execution.vectorize import vectorise
from streamclf.features.registry import Vectorising
from streamclf.features.text import TextEncoder
from streamclf.models.model import Model, Training
from streamclf.options import RowOptions, RunOptions, TextOptions
from streamclf.options.keywords import ForVectorizer
from streamclf.options.values import Path
from streamclf.readers.batch import Batch
from streamclf.store.outputs import check_output


class Chunk(NamedTuple):
    """Consecutive rows of a corpus."""

    matrix: Any  # SciPy CSR
    labels: list[Any] | None


def _chunk(shared: Broadcast[Model], batch: Batch, name: str = "") -> Chunk:
    encoder = shared.get().encoder
    assert isinstance(encoder, Vectorising)
    return Chunk(
        encoder.export(batch.inputs, batch.space).to_scipy(encoder.exported_width),
        batch.labels and batch.labels.to_list(),
    )


class Vectorizer(Estimator):
    """Turns text into sparse TF-IDF rows of unit length, or a table into sparse rows.

    >>> Vectorizer(ngrams=1).fit_transform(["red fox", "red owl"]).shape
    (2, 3)

    Its keywords are the options of `streamclf vectorize`, with underscores for dashes.
    """

    kind = "vectorizer"
    groups = (TextOptions, RowOptions, RunOptions)
    needs = VECTORS
    written_: Training  # what the last `write` read
    _sample_of_fit = 1.0

    def __init__(self, **options: Unpack[ForVectorizer]) -> None:
        self._store(options)

    def __sklearn_tags__(self) -> Any:
        inputs = InputTags(two_d_array=False, string=True)
        return Tags(
            None,
            TargetTags(required=False),
            transformer_tags=TransformerTags([]),
            input_tags=inputs,
        )

    @property
    def _encoder(self) -> Vectorising:
        assert isinstance(self._model.encoder, Vectorising)
        return self._model.encoder

    @property
    def _is_hashed(self) -> bool:
        return isinstance(self._encoder, TextEncoder) and self._encoder.names is None

    @property
    def _text_encoder(self) -> TextEncoder:
        if not isinstance(self._encoder, TextEncoder):
            raise AttributeError("Only a vectoriser of text has this, and this one reads a table.")
        return self._encoder

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the dictionary and document frequencies."""
        corpus = as_corpus(X)
        spec = self._spec(corpus, labelled=False)
        self._sample_of_fit = spec.rows.sample
        return self._fit([corpus], spec, None, lambda job: vectorise(job, corpus, spec, None))

    def write(self, data: Any, output: Path, y: Any = None) -> Self:
        """Write a folder of sparse shards with their labels, and the dictionary.

        An unfitted vectoriser is fitted in the same two passes.
        """
        corpus, location = as_corpus(data, y), self._destination(output)
        if corpus.vectoriser:
            raise OptionError(f"{corpus.paths[0]} is already vectorize's output.")
        check_output(location, "folder", [corpus])
        earlier = vars(self).get("model_")
        spec = self._spec(
            corpus, earlier, labelled=corpus.has_labels(), encoder=earlier and earlier.encoder
        )
        if not earlier:
            self._sample_of_fit = spec.rows.sample
        elif spec.rows.sample == self._sample_of_fit:  # it chose the rows to fit on, not these
            spec = replace(
                spec, rows=spec.rows.replace(sample=1), options={**spec.options, "sample": 1}
            )
        settings = [spec.options, earlier and earlier.fingerprint()]
        with self._job([corpus], location, settings, on_disk=True) as job:
            written = vectorise(job, corpus, spec, location)
        self.model_ = earlier or written
        self.seconds_ = job.phase.seconds
        self.written_ = written.training
        return self

    def transform(self, X: Any) -> Any:
        """SciPy CSR for data in memory. For a corpus or Dask data, a lazy bag of `Chunk`s."""
        model, corpus = self._model, as_corpus(X)
        with self._job([corpus]) as job:
            request = corpus.request(
                model.request, labelled=not corpus.is_local and corpus.has_labels()
            )
            request = sized(request, job.budget, model.encoder.growth)
            if not corpus.is_local:
                return map_batches(
                    corpus, request, partial(_chunk, broadcast_lazily(model, job.run))
                )
            work = partial(_chunk, broadcast_model(job, "model", model))
            chunks = Blocks(job, corpus, request).map(work)
        empty = sparse.csr_matrix((0, self._encoder.exported_width), dtype=np.float32)
        return sparse.vstack([empty, *(chunk.matrix for chunk in chunks)], "csr")

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        X = list(X) if isinstance(X, Iterator) else X  # it is read twice
        return self.fit(X).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Each column's term, commonest first. Hashed columns have no names."""
        if self._is_hashed:
            raise OptionError("Hashed columns have no names; leave out hash_bits for a dictionary.")
        return np.array(self._encoder.name_columns(np.arange(self._encoder.width)), object)

    @property
    def vocabulary_(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.get_feature_names_out())}

    @property
    def document_frequency_(self) -> Array:
        """For each column, the training documents that have it."""
        encoder = self._text_encoder
        frequency = np.zeros(encoder.exported_width, np.int64)
        columns = encoder.buckets if encoder.names is None else slice(None)
        frequency[columns] = encoder.document_frequency
        return frequency

    @property
    def idf_(self) -> Array:
        return self._text_encoder.idf(np.maximum(self.document_frequency_, 1))
