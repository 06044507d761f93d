"""The commands that measure a model."""

import click

from streamclf.cli.applying import open_classifier, open_data
from streamclf.cli.display import print_json, print_table
from streamclf.cli.flags import (
    DATA,
    JSON,
    MODEL,
    Flag,
    Values,
    command,
    flags,
)
from streamclf.options import ColumnOptions, FileOptions, NeighborOptions, RunOptions

_LISTED_CLASSES = 40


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
