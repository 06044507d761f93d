"""The command that lists a row's nearest neighbours."""

import streamclf as sc
from streamclf.cli.applying import DELIVERY, READING, deliver, open_classifier, open_data
from streamclf.cli.flags import (
    DATA,
    MODEL,
    Values,
    command,
    flags,
)
from streamclf.options import NeighborOptions, RunOptions


@command(MODEL, DATA, *DELIVERY, *flags(NeighborOptions, only=["k"]), *READING, *flags(RunOptions))
def neighbors(values: Values) -> Values:
    """List each row's nearest training rows, from a k-NN model.

    \b
      streamclf neighbors reviews.model new.csv -k 5
    """
    path, classifier = values["model"], open_classifier(values)
    if not isinstance(classifier, sc.KNeighborsClassifier):
        raise sc.OptionError(f"{path} is a softmax model. Train one with --classifier knn.")
    return deliver(classifier.neighbors, open_data(values), values)
