"""The command that says what a model is."""

import heapq
from collections.abc import Iterator, Sequence

from streamclf.cli.commands import command
from streamclf.cli.display import print_json, print_table
from streamclf.cli.flags import JSON, MODEL, Values, flags
from streamclf.cli.paths import location
from streamclf.options import RunOptions
from streamclf.wording import counted, readable_size
lazy from streamclf.estimators.loading import describe
lazy from streamclf.execution.passes.column_kinds import by_kind

_LISTED_NAMES = 12
_KINDS = {"softmax": "softmax regression", "knn": "nearest neighbours", "vectorizer": "vectoriser"}
Lines = Iterator[tuple[str, str]]


def _some(names: Sequence[str], total: int) -> str:
    more = f", and {total - _LISTED_NAMES:,} more" if total > _LISTED_NAMES else ""
    return ", ".join(names[:_LISTED_NAMES]) + more


def _columns(names: Sequence[str]) -> str:
    return f"the column{'s' if names[1:] else ''} {_some(names, len(names))}"


def _model(facts: Values) -> Lines:
    classifier = facts["classifier"]
    has_shortlists = classifier.get("loss", "").startswith("shortlist")
    yield "model", _KINDS[facts["kind"]] + ", with shortlists" * has_shortlists
    if facts["kind"] == "knn":
        options = facts["options"]
        within = "" if (most := options.get("max_distance")) is None else f", within {most:g}"
        yield "neighbours", f"{options['k']:,} by {classifier['metric']} distance{within}"


def _input(facts: Values) -> Lines:
    columns = facts["columns"]
    if kinds := facts["training"].get("column_kinds"):
        yield "reads", "a table"
        yield from ((f"  {kind}", names) for kind, names in by_kind(kinds).items())
    else:
        names = columns["text"] or columns["features"]
        place = "LIBSVM rows" if columns.get("libsvm") else names and _columns(names)
        yield "reads", facts["input"] + (f" in {place}" if place else "")
    if label := columns.get("label"):
        names = [label] if isinstance(label, str) else label
        several = " (several to a row)" if facts["multilabel"] else ""
        yield "labels", f"in {_columns(names)}{several}"


def _classes(rows: dict[str, int]) -> Lines:
    if rows:
        largest = heapq.nlargest(_LISTED_NAMES, rows, key=rows.__getitem__)
        names = [f"{name} ({counted(rows[name], 'row')})" for name in largest]
        yield "classes", f"{len(rows):,}: {_some(names, len(rows))}"


def _rows(training: Values) -> Lines:
    parts = [f"{training['rows']:,}"]
    if training.get("rows_in_all", 0) > training["rows"]:
        parts.append(f"{training['rows_in_all']:,} with earlier runs")
    for name, cause in [("rows_skipped", "malformed"), ("rows_without_label", "unlabelled")]:
        if training.get(name):
            parts.append(f"{training[name]:,} {cause} left out")
    yield "rows", "; ".join(parts)


def _figures(training: Values) -> Lines:
    if history := training.get("history"):
        kept = history[: training["epochs"]][-1]
        saved = training.get("shrunk", kept)
        before = "" if saved is kept else f" ({kept['accuracy']:.2%} before --max-model-size)"
        yield "held out", f"accuracy {saved['accuracy']:.2%}{before}, loss {saved['loss']:.4f}"
    elif accuracy := training.get("progressive_accuracy"):
        yield "progressive accuracy", f"{accuracy:.2%}"


@command(MODEL, JSON, *flags(RunOptions, only=["storage_options"]), summarised=False)
def info(values: Values) -> None:
    """Describe a model, and check all of it for damage.

    --json adds every option, and the values that training chose.
    """
    facts = describe(location(values["model"], values))
    if values.get("json"):
        return print_json(facts)
    print_table(
        [
            *_model(facts),
            *_input(facts),
            *_classes(facts["classes"]),
            *_rows(facts["training"]),
            *_figures(facts["training"]),
            ("size", f"{readable_size(facts['bytes'])}, with {facts['features']:,} features"),
        ]
    )
