"""The commands that run a model over data."""

import logging
from typing import Any

import click

import streamclf as sc
from streamclf.cli.display import print_json, print_table
from streamclf.cli.flags import (
    DATA,
    JSON,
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

_LISTED_CLASSES = 40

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
        refuse(values, f"needs a k-NN model, and {path} is softmax", "k", "vote", "ks")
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
    *flags(NeighborOptions, without=["metric"]),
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


def _print_figures(result: Values) -> None:
    single = {name: value for name, value in result.items() if not isinstance(value, list | dict)}
    shown = {name: value for name, value in single.items() if value or not name.startswith("rows_")}
    print_table([(name.replace("_", " "), value) for name, value in shown.items()])
    click.echo()
    classes = result["classes"]
    if len(classes) > _LISTED_CLASSES:
        classes = sorted(classes, key=lambda each: -each["rows"])[:_LISTED_CLASSES]
    print_table([list(each.values()) for each in classes], list(classes[0]) if classes else [])
    if hidden := len(result["classes"]) - len(classes):
        click.echo(f"... and {hidden:,} smaller classes, which --json and --report show.")
    if result["confusions"]:
        click.echo()
        print_table(
            [list(each.values()) for each in result["confusions"]],
            ["label", "confused with", "rows"],
        )


@command(
    MODEL,
    DATA,
    JSON,
    Flag("--report", metavar="FILE.html", help="Also write a page with charts and mistakes."),
    *flags(ColumnOptions, without=["id", "weight"]),
    *flags(FileOptions),
    Flag(
        "-k",
        "ks",
        heading=str(NeighborOptions.__doc__),
        metavar="K,K",
        multiple=True,
        help="Score each of these from one search.",
    ),
    *flags(NeighborOptions, only=["vote"]),
    *flags(RunOptions, without=["resume"]),
)
def evaluate(values: Values) -> Values:
    """Measure a model on labelled rows.

    \b
      streamclf evaluate reviews.model test.csv --report report.html
    """
    classifier = open_classifier(values)
    corpus, report = open_data(values), values.get("report")
    if "ks" in values:
        results = classifier.evaluate_each(
            corpus, ks=",".join(values["ks"]).split(","), report=report
        )
    else:
        results = [classifier.evaluate(corpus, report=report)]
    names = ["k", "accuracy", "macro_f1", "weighted_f1", "log_loss"]
    by_k = [{name: each[name] for name in names} for each in results] if len(results) > 1 else []
    result = results[0] | ({"by_k": by_k} if by_k else {})
    if values.get("json"):
        print_json(result)
    elif by_k:
        print_table([list(each.values()) for each in by_k], names)
    else:
        _print_figures(result)
    return {"rows": result["rows"], "rows_skipped": result["rows_skipped"], "metrics": result}
