"""Out-of-core softmax and k-NN classification of text and numeric rows."""

import logging

from streamclf.errors import (
    DataError,
    JobError,
    KeywordHandler,
    ModelError,
    OptionError,
    StreamclfError,
)

# Lazily, so that `streamclf --help` loads neither Numba nor Dask.
lazy from streamclf.estimators import (
    Corpus,
    KNeighborsClassifier,
    SoftmaxClassifier,
    Vectorizer,
    crossval,
    load,
    read,
    tune,
)

__version__ = "0.2.0"
__all__ = [
    "Corpus",
    "DataError",
    "JobError",
    "KNeighborsClassifier",
    "ModelError",
    "OptionError",
    "SoftmaxClassifier",
    "StreamclfError",
    "Vectorizer",
    "crossval",
    "load",
    "read",
    "tune",
]

logging.getLogger(__name__).addHandler(KeywordHandler())
