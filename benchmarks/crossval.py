"""Cross-validation: its time beside one training, and how well it finds wrong labels."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import corpora
from benchmarks.harness import apart, streamclf
from benchmarks.speed import unpacked

REPLACED_SHARE = 0.04


@corpora.made_once
def with_wrong_labels(target, folder, seed):
    """Some rows get one of the other classes, at random."""
    table, random = corpora.table_of(folder, "train"), np.random.default_rng(seed)
    names, labels = np.unique(table["label"].to_pylist(), return_inverse=True)
    replaced = random.choice(len(table), round(REPLACED_SHARE * len(table)), replace=False)
    labels[replaced] += random.integers(1, len(names), len(replaced))
    spoiled = pa.table({"text": table["text"], "label": names[labels % len(names)]})
    corpora.write_jsonl(target / "train.jsonl", spoiled)
    np.save(target / "replaced.npy", replaced)


def five_folds(bench):
    data = unpacked(bench, "reddit") / "train*.jsonl", "--label", "group"
    once, folds = bench.race(
        streamclf("train", *data, "-o", "once.model"), streamclf("crossval", *data, "--json")
    )
    bench.record("crossval", "reddit: train", once)
    figures = {"times_train": folds.seconds / once.seconds, "accuracy": folds.reported("accuracy")}
    bench.record("crossval", "reddit: crossval, five folds", folds, **figures)


def wrong_labels(bench):
    for seed in range(3):
        target = bench.work / f"wrong-labels-{seed}"
        folder = apart(with_wrong_labels, target, unpacked(bench, "banking77"), seed)
        timing = bench.run(streamclf("crossval", folder / "train.jsonl", "-o", "folds.parquet"))
        chances = pq.read_table(bench.work / "folds.parquet")["label_probability"].to_numpy()
        replaced = np.load(folder / "replaced.npy")
        lowest = np.argsort(chances, kind="stable")[: len(replaced)]
        found = float(np.isin(lowest, replaced).mean())
        bench.record("crossval", f"banking77, 4% replaced, draw {seed}", timing, found=found)
