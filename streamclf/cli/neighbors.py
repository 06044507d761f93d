"""The command that lists a row's nearest neighbours."""

import click

import streamclf as sc
from streamclf.cli.applying import DELIVERY, READING, deliver, open_classifier, open_data
from streamclf.cli.commands import command
from streamclf.cli.flags import MODEL, Values, flags, refuse
from streamclf.options import NeighborOptions, RunOptions


@command(
    MODEL,
    click.Argument(["data"], nargs=-1),
    *DELIVERY,
    *flags(NeighborOptions, only=["k", "max_distance"]),
    *READING,
    *flags(RunOptions),
)
def neighbors(values: Values) -> Values:
    """List each row's nearest training rows, from a k-NN model.

    Without DATA, list the neighbours of each training row, itself left out.

    \b
      streamclf neighbors reviews.model new.csv -k 5
      streamclf neighbors reviews.model --max-distance 0.1 -o duplicates.jsonl
    """
    path, classifier = values["model"], open_classifier(values)
    if not isinstance(classifier, sc.KNeighborsClassifier):
        raise sc.OptionError(f"{path} is a softmax model. Train one with --classifier knn.")
    if "data" in values:
        return deliver(classifier.neighbors, open_data(values), values)
    refuse(values, "needs DATA", *{str(each.name) for each in READING} - {"storage_options"})
    return deliver(classifier.neighbors, None, values)
