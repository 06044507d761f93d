"""Draws training time against accuracy: python -m benchmarks.chart results.json chart.svg"""

import json
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "streamclf"})
COLOURS = {"streamclf": "#0072b2", "VW": "#d55e00", "fastText": "#009e73"}

results = json.loads(Path(sys.argv[1]).read_text())
figure = Figure(figsize=(7.5, 4), layout="constrained")
axes = figure.subplots()
for result in results:
    name = result["job"].removeprefix("train: ")
    if result["target"] in ("training", "one_pass", "context") and "hashed" not in name:
        point, colour = (result["seconds"], 100 * result["accuracy"]), COLOURS[name.split(",")[0]]
        axes.plot(*point, "o", color=colour)
        axes.annotate(name, point, (0, 7), textcoords="offset points", ha="center", color=colour)
axes.margins(0.14)
axes.set(
    xlabel="training time (s)", ylabel="test accuracy (%)", title="A million documents, 16 classes"
)
axes.set_xlim(left=-1.5)
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[2], metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
