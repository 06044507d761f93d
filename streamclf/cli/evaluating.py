"""The commands that measure a model."""

import click

from streamclf.cli.applying import open_classifier, open_data
from streamclf.cli.commands import command
from streamclf.cli.display import print_json, print_table
from streamclf.cli.flags import JSON, LABELLED_DATA, MODEL, Flag, Values, flags
from streamclf.options import ColumnOptions, FileOptions, NeighborOptions, RunOptions
from streamclf.options.evaluation import ThresholdOptions
from streamclf.wording import printable
lazy from streamclf.metrics.thresholds import describe

_LISTED_CLASSES = 40
_BY_K = ["k", "accuracy", "macro_f1", "weighted_f1", "log_loss"]


def _describe(choice: Values) -> str:
    return printable(describe(choice))


def _spread(own: Values | None) -> str:
    return "± {deviation:.4f} ({lowest:.4f} to {highest:.4f})".format(**own) if own else ""


def print_figures(result: Values) -> None:
    single = {name: value for name, value in result.items() if not isinstance(value, list | dict)}
    shown = {name: value for name, value in single.items() if value or not name.startswith("rows_")}
    ranges = {name: "{:.4f} to {:.4f}".format(*own) for name, own in result["intervals"].items()}
    rows = [[name.replace("_", " "), value, ranges.get(name, "")] for name, value in shown.items()]
    heading = ["", "", "95% interval"]
    if "spread" in result:
        heading.append(f"over {len(result['folds'])} folds")
        for row, name in zip(rows, shown, strict=True):
            row.append(_spread(result["spread"].get(name)))
    print_table(rows, heading)
    click.echo()
    classes = result["classes"]
    if len(classes) > _LISTED_CLASSES:
        classes = sorted(classes, key=lambda each: -each["rows"])[:_LISTED_CLASSES]
    print_table([list(each.values()) for each in classes], list(classes[0]) if classes else [])
    if hidden := len(result["classes"]) - len(classes):
        click.echo(f"... and {hidden:,} smaller classes, which --json shows.")
    if result["confusions"]:
        click.echo()
        print_table(
            [list(each.values()) for each in result["confusions"]],
            ["label", "confused with", "rows"],
        )
    if "threshold" in result:
        click.echo("\n" + _describe(result["threshold"]))


def _print_by_k(results: list[Values]) -> None:
    print_table([[each[name] for name in _BY_K] for each in results], _BY_K)
    for each in results:
        if "threshold" in each:
            click.echo(f"k = {each['k']}: {_describe(each['threshold'])}")


@command(
    MODEL,
    *LABELLED_DATA,
    JSON,
    Flag("--report", metavar="FILE.html", help="Also write a page with charts and mistakes."),
    *flags(ThresholdOptions),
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
    *flags(NeighborOptions, only=["vote", "max_distance"]),
    *flags(RunOptions, without=["resume"]),
)
def evaluate(values: Values) -> Values:
    """Measure a model on labelled rows.

    \b
      streamclf evaluate reviews.model test.csv --report report.html
      streamclf evaluate fraud.model test.csv --positive fraud --precision 0.9
    """
    classifier = open_classifier(values)
    corpus = open_data(values)
    asked = {"report": values.get("report"), **ThresholdOptions.pick(values).values()}
    if "ks" in values:
        ks = ",".join(values["ks"]).split(",")
        results = classifier.evaluate_each(corpus, ks=ks, **asked)
    else:
        results = [classifier.evaluate(corpus, **asked)]
    names = [name for name in [*_BY_K, "intervals", "threshold"] if name in results[0]]
    by_k = [{name: each[name] for name in names} for each in results] if len(results) > 1 else []
    result = results[0] | ({"by_k": by_k} if by_k else {})
    if values.get("json"):
        print_json(result)
    elif by_k:
        _print_by_k(by_k)
    else:
        print_figures(result)
    return {"rows": result["rows"], "rows_skipped": result["rows_skipped"], "metrics": result}
