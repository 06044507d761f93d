"""Times the library's entry points, on a corpus that is already in memory."""

import json
import sys
import time

import dask.bag
import dask.dataframe
import pyarrow.parquet

import streamclf as sc


def jobs(path, label):
    frame = pyarrow.parquet.read_table(path, columns=["text", label]).to_pandas()
    texts, labels = frame["text"].tolist(), frame[label].tolist()
    lazy = dask.dataframe.read_parquet(path, columns=["text", label]).repartition(npartitions=8)
    bag = dask.bag.from_sequence(texts, npartitions=8)
    model, vectorizer, stream = sc.SoftmaxClassifier(), sc.Vectorizer(), sc.SoftmaxClassifier()
    return {
        "fit: lists": lambda: model.fit(texts, labels),
        "fit: pandas": lambda: model.fit(frame["text"], frame[label]),
        "fit: a Dask DataFrame": lambda: model.fit(sc.read(lazy, label=label)),
        "partial_fit: ten batches": lambda: [
            stream.partial_fit(texts[first::10], labels[first::10]) for first in range(10)
        ],
        "predict: a list": lambda: model.predict(texts),
        "predict_proba: pandas": lambda: model.predict_proba(frame["text"]),
        "predict: a Dask DataFrame": lambda: model.predict(lazy["text"]).compute(),
        "predict: a Dask bag": lambda: model.predict(bag).compute(scheduler="threads"),
        "score: lists": lambda: model.score(texts, labels),
        "Vectorizer.fit: pandas": lambda: vectorizer.fit(frame["text"]),
        "Vectorizer.transform: pandas": lambda: vectorizer.transform(frame["text"]),
    }


if __name__ == "__main__":
    seconds = {}
    for name, job in jobs(*sys.argv[1:]).items():
        started = time.perf_counter()
        job()
        seconds[name] = time.perf_counter() - started
    print(json.dumps(seconds))
