"""Draws the decision regions of 1-NN and 15-NN side by side, into decision_regions.png."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

import streamclf as sc

random = np.random.default_rng(0)
labels = np.repeat([0, 1, 2], 80)
points = np.array([[0, 0], [2.2, 0.4], [1, 2]])[labels] + random.normal(0, 0.85, (240, 2))
xs, ys = np.meshgrid(np.linspace(-3, 5, 400), np.linspace(-3, 5, 400))
colours = ListedColormap(["#0072b2", "#e69f00", "#009e73"])

figure = Figure(figsize=(10, 5), layout="constrained")
for axes, k in zip(figure.subplots(1, 2), (1, 15), strict=True):
    model = sc.KNeighborsClassifier(k=k).fit(points, labels)
    regions = model.predict(np.column_stack([xs.ravel(), ys.ravel()])).reshape(xs.shape)
    axes.imshow(regions, colours, alpha=0.3, origin="lower", extent=(-3, 5, -3, 5))
    axes.scatter(*points.T, c=labels, cmap=colours, s=18, edgecolors="white", linewidths=0.5)
    axes.set(title=f"{k}-NN", xticks=[], yticks=[])
figure.savefig("decision_regions.png")
print("Wrote decision_regions.png")
