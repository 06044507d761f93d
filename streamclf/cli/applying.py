"""The commands that run a model over data."""

import logging
from typing import Any

import streamclf as sc
from streamclf.cli.flags import (
    DATA,
    MODEL,
    Flag,
    Values,
    command,
    flags,
    refuse,
    take,
    take_reading,
)
from streamclf.options import ColumnOptions, FileOptions, NeighborOptions, OutputOptions, RunOptions

log = logging.getLogger(__name__)

DELIVERY = [
    Flag(
        "-o", "--output", metavar="FILE", help="A .jsonl, .csv or .parquet file. Default: stdout."
    ),
    Flag("--shards", is_flag=True, help="Make the output a folder, with a file for each block."),
    Flag(
        "--verbatim", is_flag=True, help="Leave CSV cells that a spreadsheet would run unchanged."
    ),
]
READING = [
    *flags(ColumnOptions, without=["label", "label_separator", "weight"]),
    *flags(FileOptions),
]


def open_classifier(values: Values) -> Any:
    """Takes the model, and the options for running it, out of `values`."""
    path = values.pop("model")
    running = take(values, RunOptions)
    classifier = sc.load(path, **running)
    values["storage_options"] = running.get("storage_options")  # the data needs them too
    if isinstance(classifier, sc.Vectorizer):
        raise sc.ModelError(f"{path} is a vectoriser, not a classifier. Train on its folder first.")
    if not isinstance(classifier, sc.KNeighborsClassifier):
        refuse(
            values, f"needs a k-NN model, and {path} is softmax", "k", "vote", "ks", "max_distance"
        )
    return classifier.set_params(**take(values, NeighborOptions))


def open_data(values: Values) -> Any:
    return take_reading(values)(values.pop("data"))


def deliver(method: Any, corpus: Any, values: Values) -> Values:
    output = values.pop("output", "-")
    values.pop("storage_options", None)
    summary = method(corpus, output, **values)
    if output != "-":
        log.info("Wrote %s rows to %s.", f"{summary['rows']:,}", output)
    return summary


@command(
    MODEL,
    DATA,
    *DELIVERY,
    *flags(OutputOptions),
    *READING,
    *flags(NeighborOptions, without=["metric", "no_label"]),
    *flags(RunOptions),
)
def predict(values: Values) -> Values:
    """Predict a label for each row, in order.

    \b
      streamclf predict reviews.model new.csv --id review_id -o predictions.parquet
      echo 'arrived broken' | streamclf predict reviews.model -
    """
    classifier = open_classifier(values)
    return deliver(classifier.predictions, open_data(values), values)
