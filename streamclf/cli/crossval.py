"""The command that measures a classifier on its own training data."""

import click

import streamclf as sc
from streamclf.cli.commands import command
from streamclf.cli.display import print_json, print_table
from streamclf.cli.evaluating import print_figures
from streamclf.cli.flags import JSON, LABELLED_DATA, Flag, Values, flags, refuse
from streamclf.cli.paths import take_reading
from streamclf.options import (
    ColumnOptions,
    FileOptions,
    NeighborOptions,
    RowOptions,
    RunOptions,
    SoftmaxOptions,
    TextOptions,
)
from streamclf.options.evaluation import ThresholdOptions
from streamclf.options.folds import FoldOptions
lazy from streamclf.metrics.folds import suspects_table

_LISTED_SUSPECTS = 10
_QUOTED_CHARACTERS = 60


def _with_short_text(suspect: Values) -> Values:
    if "text" not in suspect:
        return suspect
    line = " ".join(suspect["text"].split())
    return suspect | {"text": line[:_QUOTED_CHARACTERS] + "…" * (len(line) > _QUOTED_CHARACTERS)}


def _print_suspects(suspects: list[Values]) -> None:
    if not suspects:
        click.echo("\nNo label looks wrong.")
        return
    click.echo("\nThe labels most likely wrong (--report lists more, and -o has every row):")
    heading, rows = suspects_table(list(map(_with_short_text, suspects[:_LISTED_SUSPECTS])))
    print_table(rows, heading)


@command(
    *LABELLED_DATA,
    Flag("-o", "--output", metavar="FILE", help="Write each row's answer: .jsonl, .csv, .parquet."),
    Flag(
        "--verbatim", is_flag=True, help="Leave CSV cells that a spreadsheet would run unchanged."
    ),
    Flag("--classifier", type=click.Choice(["softmax", "knn"], False), help="Default: softmax."),
    JSON,
    Flag("--report", metavar="FILE.html", help="Also write a page with charts and wrong labels."),
    *flags(FoldOptions),
    *flags(ThresholdOptions),
    *flags(ColumnOptions),
    *flags(FileOptions),
    *flags(TextOptions),
    *flags(RowOptions),
    *flags(SoftmaxOptions, without=["online", "save_every"]),
    *flags(NeighborOptions, without=["no_label"]),
    *flags(RunOptions, without=["resume"]),
)
def crossval(values: Values) -> Values:
    """Cross-validate on one corpus, and find wrong labels.

    Each row is answered by a model that was trained on other rows, with train's options.

    \b
      streamclf crossval reviews.csv --label stars --report report.html
      streamclf crossval payments.csv --features all --time date -o answers.csv
    """
    if prints_rows := values.get("output") == "-":
        refuse(values, "and -o - would both write to standard output", "json")
    as_json = values.pop("json", False)
    corpus = take_reading(values)(values.pop("data"))
    result = sc.crossval(corpus, **values)
    if as_json:
        print_json(result)
    elif not prints_rows:
        print_figures(result)
        _print_suspects(result["suspects"])
    return {"rows": result["rows"], "rows_skipped": result["rows_skipped"], "metrics": result}
