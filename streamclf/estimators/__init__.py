"""The public classes and functions."""

from streamclf.estimators.crossvalidation import crossval
from streamclf.estimators.inputs import read
from streamclf.estimators.loading import load
from streamclf.estimators.neighbors import KNeighborsClassifier
from streamclf.estimators.softmax import SoftmaxClassifier
from streamclf.estimators.tuning import tune
from streamclf.estimators.vectorizer import Vectorizer
from streamclf.readers.batch import Corpus

__all__ = [
    "Corpus",
    "KNeighborsClassifier",
    "SoftmaxClassifier",
    "Vectorizer",
    "crossval",
    "load",
    "read",
    "tune",
]
