"""The commands that run a model over data."""

import logging
from typing import Any

import click

import streamclf as sc
from streamclf.cli.commands import command
from streamclf.cli.flags import DATA, MODEL, Flag, Values, flags, refuse, take
from streamclf.cli.paths import take_reading
from streamclf.options import ColumnOptions, FileOptions, NeighborOptions, OutputOptions, RunOptions
from streamclf.options.output import FilterOptions
from streamclf.wording import readable_size

log = logging.getLogger(__name__)

DELIVERY = [
    Flag(
        "-o",
        "--output",
        metavar="FILE|FOLDER/",
        help="A .jsonl, .csv or .parquet file, with .zst or .gz to compress; or a folder that"
        " mirrors the input. Default: stdout.",
    ),
    Flag("--shards", is_flag=True, help="Make the output a folder, with a file for each block."),
    Flag(
        "--verbatim", is_flag=True, help="Leave CSV cells that a spreadsheet would run unchanged."
    ),
]
_FOR_TRAINING = ["label", "label_separator", "weight", "categories", "ignore"]
READING = [*flags(ColumnOptions, without=_FOR_TRAINING), *flags(FileOptions)]
_VOTING = flags(NeighborOptions, without=["metric", "no_label"])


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
    *_VOTING,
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


@command(
    MODEL,
    DATA,
    Flag(
        "-o",
        "--output",
        metavar="FILE|FOLDER/",
        help="For the kept rows: a file, - for stdout, or a folder that mirrors the input.",
    ),
    Flag("--rejects", metavar="FILE|FOLDER/", help="For all other rows."),
    *flags(FilterOptions),
    *flags(ColumnOptions, without=[*_FOR_TRAINING, "id"]),
    *flags(FileOptions),
    *_VOTING,
    *flags(RunOptions),
)
def filter(values: Values) -> Values:
    """Copy the rows that have a label, or the best share of them.

    \b
      streamclf filter quality.model crawl/ --keep good --top 0.1 -o kept/
      streamclf filter spam.model mail.csv --keep ham -o ham.csv --rejects spam.csv
    """
    if "output" not in values:
        raise click.UsageError("Missing option '-o' / '--output'.")
    classifier = open_classifier(values)
    corpus = open_data(values)
    values.pop("storage_options", None)
    summary = classifier.filter(corpus, keep=values.pop("keep", None), **values)
    rows, kept = summary["rows"], summary["rows_kept"]
    sizes = readable_size(summary["bytes_kept"]), readable_size(summary["bytes"])
    log.info(
        "Kept %s of %s rows (%s), %s of %s.",
        f"{kept:,}",
        f"{rows:,}",
        f"{kept / max(rows, 1):.1%}",
        *sizes,
    )
    if quantiles := summary["quantiles"]:
        pairs = (f"{float(share):.0%} {score:.3f}" for share, score in quantiles.items())
        log.info("Quantiles of the scores: %s.", ", ".join(pairs))
    return summary
