"""Times `fit` and `kneighbors` on dense rows, after a small search has loaded all code."""

import json
import sys
import time

import numpy as np


def classifier(name):
    if name == "streamclf":
        import streamclf as sc

        return sc.KNeighborsClassifier(k=15)
    from sklearn.neighbors import KNeighborsClassifier

    return KNeighborsClassifier(15)


if __name__ == "__main__":
    folder, model = sys.argv[1], classifier(sys.argv[2])
    train, test = (np.load(f"{folder}/{split}.npz") for split in ("train", "test"))
    rows, queries = (own["pixels"].astype(np.float32) for own in (train, test))
    labels = train["labels"]
    model.fit(rows[:2000], labels[:2000]).kneighbors(queries[:100])
    started = time.perf_counter()
    distances, _ = model.fit(rows, labels).kneighbors(queries)
    seconds = time.perf_counter() - started
    print(json.dumps({"seconds": seconds, "mean_distance": float(distances.mean())}))
