"""An evaluation as one page of HTML, with no script and nothing to fetch."""

import html
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from streamclf.metrics.tally import Tally

_MATRIX_CLASSES = 24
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


def _chart(
    xs: Sequence[float],
    ys: Sequence[float],
    x_ticks: Sequence[float],
    y_ticks: Sequence[float],
    x_title: str,
    diagonal: bool = False,
) -> str:
    def left(x: float) -> float:
        return round(float(np.interp(x, [x_ticks[0], x_ticks[-1]], [60, 500])), 1)

    def top(y: float) -> float:
        return round(float(np.interp(y, [y_ticks[0], y_ticks[-1]], [240, 10])), 1)

    parts = [f'<line class="grid" x1="60" x2="500" y1="{top(y)}" y2="{top(y)}"/>' for y in y_ticks]
    parts += [f'<text x="52" y="{top(y) + 4}" text-anchor="end">{y:.4g}</text>' for y in y_ticks]
    parts += [f'<text x="{left(x)}" y="258" text-anchor="middle">{x:g}</text>' for x in x_ticks]
    parts.append(f'<text x="280" y="278" text-anchor="middle">{x_title}</text>')
    if diagonal:
        parts.append('<line class="ideal" x1="60" y1="240" x2="500" y2="10"/>')
    points = [(left(x), top(y)) for x, y in zip(xs, ys, strict=True)]
    parts.append(f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}"/>')
    parts += [f'<circle cx="{x}" cy="{y}" r="3"/>' for x, y in points]
    return f'<svg viewBox="0 0 520 285" role="img">{"".join(parts)}</svg>'


def _learning_curve(history: Sequence[Mapping[str, float]]) -> str:
    if not history:
        return _section("Learning curve", "This model was not watched on held-out rows.", "")
    losses = [each["loss"] for each in history]
    epochs = range(1, len(history) + 1)
    step = len(history) // 10 + 1
    margin = (max(losses) - min(losses)) / 10 + 1e-3
    ticks = np.linspace(min(losses) - margin, max(losses) + margin, 5).tolist()
    chart = _chart(epochs, losses, range(0, len(history) + step, step), ticks, "epoch")
    return _section("Learning curve", "Log loss on held-out rows during training.", chart)


def _calibration(tally: Tally) -> str:
    rows, claimed, right = tally.bins[:, tally.bins[0] >= min(5, tally.bins[0].max())]
    ticks = [0, 0.25, 0.5, 0.75, 1]
    chart = _chart(
        claimed / rows, right / rows, ticks, ticks, "predicted probability", diagonal=True
    )
    return _section(
        "Calibration", "The share of predictions that were right. The dashed line is ideal.", chart
    )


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
    return _section(
        "Confusion matrix",
        note,
        f'<table class="matrix"><thead><tr><th></th>{head}</tr></thead>{body}</table>',
    )


def _classes(result: Mapping[str, Any], terms: Mapping[str, Sequence[tuple[str, float]]]) -> str:
    heading = ["Label", "Precision", "Recall", "F1", "Rows"]
    weakest_first = sorted(result["classes"], key=lambda each: (each["f1"], -each["rows"]))
    rows = [list(each.values()) for each in weakest_first]
    if terms:
        heading.append("Top terms")
        rows = [[*row, " · ".join(term for term, _ in terms.get(row[0], ()))] for row in rows]
    return _section("Classes", "Weakest first.", _table(heading, rows))


def render_report(
    result: Mapping[str, Any],
    tally: Tally,
    history: Sequence[Mapping[str, float]],
    terms: Mapping[str, Sequence[tuple[str, float]]],
) -> str:
    single = {
        n: v
        for n, v in result.items()
        if isinstance(v, int | float) and (v or not n.startswith("rows_"))
    }
    tiles = "".join(
        f"<div><b>{_text(value)}</b>{name.replace('_', ' ')}</div>"
        for name, value in single.items()
    )
    mistakes = [(m.row, m.label, m.predicted, m.probability, m.text) for m in tally.mistakes]
    is_multilabel = "micro_f1" in result  # a row of several labels has no cell in a matrix
    sections = [
        f'<div class="figures">{tiles}</div>',
        f'<div class="charts">{_learning_curve(history)}{_calibration(tally)}</div>',
        "" if is_multilabel else _matrix(result, tally),
        _classes(result, terms),
        _section(
            "Most confident mistakes",
            "These rows may be labelled wrongly. They count from 0.",
            _table(["Row", "Label", "Predicted", "Probability", "Text"], mistakes),
        ),
    ]
    style = (files(__package__) / "report.css").read_text("utf-8")
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>streamclf evaluation</title><style>{style}</style></head>"
        f"<body><h1>Evaluation</h1>{''.join(sections)}</body></html>\n"
    )
