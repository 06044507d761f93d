"""Out-of-core softmax and k-NN classification of text and numeric rows."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamclf.errors import (
    DataError,
    JobError,
    KeywordHandler,
    ModelError,
    OptionError,
    StreamclfError,
)

if TYPE_CHECKING:
    from streamclf.estimators import (
        Corpus,
        KNeighborsClassifier,
        SoftmaxClassifier,
        Vectorizer,
        crossval,
        load,
        read,
        tune,
    )

__version__ = "0.2.0.dev0"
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


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `streamclf --help` loads neither Numba nor Dask.
    if name in __all__:
        return getattr(import_module("streamclf.estimators"), name)
    raise AttributeError(f"module 'streamclf' has no attribute {name!r}")
