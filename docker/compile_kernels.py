"""Runs each usual kind of job once on a few rows, so that an image holds its compiled kernels."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import streamclf as sc

FILES = {
    "a.jsonl": '{"text": "red fox", "label": "a"}\n{"text": "blue owl", "label": "b"}\n',
    "a.csv": "text,label\nred fox,a\nblue owl,b\n",
    "a.txt": "__label__a red fox\n__label__b blue owl\n",
}

with tempfile.TemporaryDirectory() as folder:
    for name, content in FILES.items():
        Path(folder, name).write_text(content)
    corpus = sc.read(str(Path(folder, "a.*")))
    for model in (sc.SoftmaxClassifier(lanes=2, char_ngrams=3), sc.KNeighborsClassifier()):
        model.fit(corpus).predictions(corpus)
    model.predictions(sc.read(Path(folder, "a.jsonl")), keep_columns="text")
    for name in FILES:
        model.filter(sc.read(Path(folder, name)), Path(folder, f"kept-{name}"), keep="a", top=0.5)

texts, labels = [f"fox {row} {row % 2}" for row in range(600)], [0, 1] * 300
sc.SoftmaxClassifier().fit(texts, labels)  # enough rows to hold some out
sc.crossval(texts, labels, folds=2)
sc.SoftmaxClassifier(online=True).fit(texts, labels).predict(texts)
sc.SoftmaxClassifier().partial_fit(texts, labels)
names = [f"name{row}" for row in range(6000)] * 2  # so many classes get shortlists
sc.SoftmaxClassifier().fit(names, names).predict(names)
sc.Vectorizer(memory="400MB").fit(["red fox " * 100_000] * 2)  # two blocks, whose counts are added
for kind in (np.uint8, np.float32, np.float64):
    rows = np.eye(2, dtype=kind)
    for model in (sc.SoftmaxClassifier(), sc.KNeighborsClassifier()):
        model.fit(rows, [0, 1]).predict(rows)
    sc.SoftmaxClassifier().partial_fit(rows, [0, 1])
random, rows = np.random.default_rng(0), len(labels)  # enough to seek bins and pairs
table = pa.table(
    {
        "amount": random.lognormal(labels),
        "country": random.choice(["NO", "SE", "DK"], rows),
        "time": np.datetime64("2024-01-01", "s") + random.integers(0, 10**7, rows),
        "tags": [["red", "sale"][: 1 + row % 2] for row in range(rows)],
        "note": [f"order {row} of some red shoes" for row in range(rows)],
    }
)
for model in (sc.SoftmaxClassifier(), sc.KNeighborsClassifier()):
    model.fit(table, labels).evaluate(table, labels)
sc.crossval(table, labels, folds=2)
sc.KNeighborsClassifier(no_label=True).fit(texts).kneighbors(max_distance=0.1)
line = random.random((6000, 1), np.float32).repeat(256, axis=1)  # it prunes
sc.KNeighborsClassifier(k=1, no_label=True, workers=1).fit(line).kneighbors(line)
