"""Numbers that are hard to scale, beside scikit-learn's standardised logistic regression.

Run as a program, it is the process that `awkward_numbers` measures.
"""

import json
import sys

ROWS, COLUMNS, TRAINED = 250_000, 20, 200_000
KINDS = ("plain", "correlated", "sentinels")


def _problem(kind):
    """Every kind has the same classes, so the plain one's accuracy is the best possible."""
    import numpy as np

    random = np.random.default_rng(0)
    matrix, effects = random.normal(size=(ROWS, COLUMNS)), random.normal(size=COLUMNS)
    labels = matrix @ (effects - effects.mean()) + random.logistic(size=ROWS) > 0
    if kind == "correlated":
        matrix += random.uniform(10, 5000, (ROWS, 1))
    if kind == "sentinels":
        matrix[random.random(matrix.shape) < 0.002] = -999
    return matrix, labels


def _model(name):
    if name == "streamclf":
        import streamclf as sc

        return sc.SoftmaxClassifier()
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), LogisticRegression())


def awkward_numbers(bench):
    from benchmarks.harness import program

    names = "scikit-learn", "streamclf"
    for kind in KINDS:
        timings = bench.race(*(program("awkward_numbers.py", name, kind) for name in names))
        for name, timing in zip(names, timings, strict=True):
            bench.record("numbers", f"{kind}: {name}", timing, accuracy=timing.reported("accuracy"))


if __name__ == "__main__":
    matrix, labels = _problem(sys.argv[2])
    model = _model(sys.argv[1]).fit(matrix[:TRAINED], labels[:TRAINED])
    print(json.dumps({"accuracy": model.score(matrix[TRAINED:], labels[TRAINED:])}))
