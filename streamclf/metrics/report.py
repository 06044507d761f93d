"""An evaluation as one page of HTML, with no script and nothing to fetch."""

import html
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from streamclf.arrays import Array
from streamclf.metrics.charts import Axis, Chart, round_ticks
from streamclf.metrics.curves import Points
from streamclf.metrics.folds import suspects_table
from streamclf.metrics.intervals import of_share
from streamclf.metrics.tally import FAINTEST_LABEL, Tally
from streamclf.metrics.thresholds import describe

_MATRIX_CLASSES, _TABLE_CLASSES = 24, 1200
_ROOMY_CLASSES = 5  # so few leave room in the matrix for level headings
_CURVE_POINTS = 150  # about one for every three pixels
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else html.escape(str(value))


def _section(title: str, note: str, content: str) -> str:
    return f'<section><h2>{title}</h2><p class="note">{note}</p>{content}</section>'


def _table(heading: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    rows = list(rows)
    kinds = [
        ' class="number"' if isinstance(value, int | float) else ""
        for value in (rows[0] if rows else heading)
    ]

    def line(tag: str, values: Sequence[Any]) -> str:
        cells = (f"<{tag}{k}>{_text(v)}</{tag}>" for k, v in zip(kinds, values, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    lines = [line("th", heading), *(line("td", row) for row in rows)]
    return f'<div class="scroll"><table>{"".join(lines)}</table></div>'


def _learning_curve(history: Sequence[Mapping[str, float]]) -> str:
    if not history:
        return _section("Learning curve", "This model was not watched on held-out rows.", "")
    losses = [each["loss"] for each in history]
    epochs = range(1, len(history) + 1)
    step = len(history) // 10 + 1
    ticks = round_ticks(min(losses), max(losses))
    chart = Chart(Axis("epoch", range(0, len(history) + step, step)), Axis("log loss", ticks))
    svg = chart.svg(chart.line(epochs, losses), chart.dots(epochs, losses))
    return _section(
        "Learning curve", "Log loss on held-out rows in training; lower is better.", svg
    )


def _band(chart: Chart, xs: Array, shares: Array, counts: Array) -> str:
    """The intervals of shares of so many rows."""
    lows, highs = np.transpose(list(map(of_share, shares, counts, strict=True)))
    return chart.band(xs, lows, highs)


def _calibration(tally: Tally) -> str:
    rows, claimed, right = tally.bins[:, tally.bins[0] >= min(5, tally.bins[0].max())]
    chart, (xs, ys) = (
        Chart(Axis("predicted probability"), Axis("accuracy")),
        [claimed, right] / rows,
    )
    band, ideal = _band(chart, xs, ys, rows), chart.line([0, 1], [0, 1], "ideal")
    svg = chart.svg(band, ideal, chart.line(xs, ys), chart.dots(xs, ys))
    return _section(
        "Calibration", "The share of predictions that were right. The dashed line is ideal.", svg
    )


def _curve(titles: tuple[str, str], points: Points, xs: Array, chosen: float | None) -> str:
    """Precision against `xs`, in a band of its intervals, with the `chosen` threshold marked."""
    if not len(xs):
        return ""
    steps = np.searchsorted(xs, np.linspace(0, xs[-1], _CURVE_POINTS))
    places = np.union1d(steps, np.flatnonzero(points.thresholds == chosen))
    xs, ys, thresholds = xs[places], points.precision[places], points.thresholds[places]
    lowest = next(floor for floor in (0.96, 0.8, 0.6, 0) if ys.min() >= floor)
    chart = Chart(Axis(titles[0]), Axis(titles[1], np.linspace(lowest, 1, 5).tolist()))
    shapes = [_band(chart, xs, ys, points.kept[places]), chart.line([0, *xs], [ys[0], *ys])]
    shapes.append(chart.dots(xs, ys) if len(xs) < _CURVE_POINTS / 5 else "")
    for x, y, threshold in zip(xs, ys, thresholds, strict=True):
        tip = f"threshold {threshold:.7g}: {titles[0]} {x:.3f}, {titles[1]} {y:.3f}"
        shapes.append(chart.mark(x, y, tip, "chosen" if threshold == chosen else "tip"))
    return chart.svg(*shapes)


def _threshold_curves(result: Mapping[str, Any], tally: Tally) -> str:
    choice, label = result.get("threshold", {}), result.get("positive_label")
    chosen = choice.get("threshold")
    marks = (chosen, None) if "recall" in choice else (None, chosen)
    found, confident = tally.found.points(), tally.confident.points()
    if label is None:
        wanted, note = (
            tally.truths.total(),
            f"For all labels, down to probability {FAINTEST_LABEL}.",
        )
    else:
        wanted, note = tally.truths[label,], f"For “{_text(label)}”."
    recall = wanted and _curve(("recall", "precision"), found, found.right / wanted, marks[0])
    coverage = _curve(("coverage", "accuracy"), confident, confident.kept / tally.rows, marks[1])
    return _section("Precision and recall", note, recall or "<p>Nothing to draw.</p>") + _section(
        "Accuracy and coverage",
        "Coverage is the share of rows whose answer reaches a threshold.",
        coverage,
    )


def _in_words(figure: str) -> str:
    return figure.replace("_", " ").replace("f1", "F1").replace("roc auc", "ROC AUC")


def _tile(name: str, value: float, interval: Sequence[float] | None) -> str:
    bounds = f"<small>{_text(interval[0])} to {_text(interval[1])}</small>" if interval else ""
    return f"<div><b>{_text(value)}</b>{_in_words(name)}{bounds}</div>"


def _figures(result: Mapping[str, Any]) -> str:
    """And the chosen threshold."""
    tiles = (
        _tile(name, value, result["intervals"].get(name))
        for name, value in result.items()
        if isinstance(value, int | float) and (value or not name.startswith("rows_"))
    )
    note = "Ranges and bands are 95% confidence intervals. Point at a curve to see its thresholds."
    if result.get("roc_auc") is not None:
        note = f"ROC AUC and average precision are for “{_text(result['positive_label'])}”. {note}"
    page = f'<div class="figures">{"".join(tiles)}</div><p class="note">{note}</p>'
    if not (choice := result.get("threshold")):
        return page
    dot = " A red dot marks it on its curve." * choice["reached"]
    return f'{page}<p class="choice">{_text(describe(choice))}{dot}</p>'


def _matrix(result: Mapping[str, Any], tally: Tally) -> str:
    names = [each["label"] for each in result["classes"]]
    note = "True labels down, predicted labels across."
    if len(names) > _MATRIX_CLASSES:
        confused = Counter({pair: rows for pair, rows in tally.pairs.items() if pair[0] != pair[1]})
        ordered = dict.fromkeys(
            [*(name for pair, _ in confused.most_common() for name in pair), *names]
        )
        note += f" The {_MATRIX_CLASSES} classes in the commonest confusions, of {len(names):,}."
        names = list(ordered)[:_MATRIX_CLASSES]

    def cell(true: str, predicted: str) -> str:
        if not (rows := tally.pairs[true, predicted]):
            return "<td></td>"
        hue = "37,99,176" if true == predicted else "214,69,48"
        strength = (rows / tally.truths[true,]) ** 0.5
        return f'<td style="background:rgba({hue},{0.6 * strength:.2f})">{rows:,}</td>'

    head = "".join(f"<th><span>{_text(name[:32])}</span></th>" for name in names)
    body = "".join(
        f"<tr><th>{_text(t[:32])}</th>{''.join(cell(t, p) for p in names)}</tr>" for t in names
    )
    kind = "matrix roomy" if len(names) <= _ROOMY_CLASSES else "matrix"
    table = f'<table class="{kind}"><thead><tr><th></th>{head}</tr></thead>{body}</table>'
    return _section("Confusion matrix", note, table)


def _classes(result: Mapping[str, Any], terms: Mapping[str, Sequence[tuple[str, float]]]) -> str:
    heading = ["Label", "Precision", "Recall", "F1", "Rows"]
    shown, note = result["classes"], "Weakest first."
    if len(shown) > _TABLE_CLASSES:
        note += f" The {_TABLE_CLASSES:,} classes with the most rows, of {len(shown):,}."
        shown = sorted(shown, key=lambda each: -each["rows"])[:_TABLE_CLASSES]
    weakest_first = sorted(shown, key=lambda each: (each["f1"], -each["rows"]))
    rows = [list(each.values()) for each in weakest_first]
    if terms:
        heading.append("Top terms")
        rows = [[*row, " · ".join(term for term, _ in terms.get(row[0], ()))] for row in rows]
    return _section("Classes", note, _table(heading, rows))


def _mistakes(tally: Tally) -> str:
    mistakes = [(m.row, m.label, m.predicted, m.probability, m.text) for m in tally.mistakes]
    return _section(
        "Most confident mistakes",
        "These rows may be labelled wrongly. Rows are numbered from 0.",
        _table(["Row", "Label", "Predicted", "Probability", "Text"], mistakes),
    )


def _folds(result: Mapping[str, Any]) -> str:
    folds = result["folds"]
    rows = [["rows", "", *(fold["rows"] for fold in folds)]]
    for name, own in result["spread"].items():
        values = ("" if fold.get(name) is None else fold[name] for fold in folds)
        rows.append([_in_words(name), "{mean:.3f} ± {deviation:.3f}".format(**own), *values])
    heading = ["", "Mean ± standard deviation", *(f"Fold {fold['fold']}" for fold in folds)]
    trained_on = "all earlier rows" if "rows_only_trained_on" in result else "the other folds"
    note = f"Each fold was answered by a model that was trained on {trained_on}."
    return _section("Folds", note, _table(heading, rows))


def _suspects(result: Mapping[str, Any]) -> str:
    heading, rows = suspects_table(result["suspects"])
    return _section(
        "Labels most likely wrong",
        "The rows whose labels were least likely to a model that had not seen them."
        " Rows are numbered from 0.",
        _table([name.capitalize() for name in heading], rows) if rows else "<p>There are none.</p>",
    )


def render_report(
    result: Mapping[str, Any],
    tally: Tally,
    history: Sequence[Mapping[str, float]],
    terms: Mapping[str, Sequence[tuple[str, float]]],
) -> str:
    """The rows must have been tallied with a focus `for_report`. The result may have `folds`."""
    has_folds = "folds" in result
    title = "Cross-validation" if has_folds else "Evaluation"
    learning = "" if has_folds else _learning_curve(history)
    is_multilabel = "micro_f1" in result  # a row of several labels has no cell in a matrix
    matrix = "" if is_multilabel else _matrix(result, tally)
    charts = _threshold_curves(result, tally) + learning + _calibration(tally) + matrix
    sections = [
        _figures(result),
        _folds(result) + _suspects(result) if has_folds else "",
        f'<div class="charts">{charts}</div>',
        _classes(result, terms),
        "" if has_folds else _mistakes(tally),
    ]
    style = (files(__package__) / "report.css").read_text("utf-8")
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>streamclf {title.lower()}</title><style>{style}</style></head>"
        f"<body><h1>{title}</h1>{''.join(sections)}</body></html>\n"
    )
