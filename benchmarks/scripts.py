"""What a user of each peer, or of the library, would write. Each runs as its own process."""

import glob
import json
import sys
import time
import timeit
from itertools import islice


def rows_of(pattern, label="label"):
    rows = []
    for path in sorted(glob.glob(pattern)):
        with open(path) as file:
            rows += [(row["text"], row[label]) for row in map(json.loads, file)]
    return [text for text, _ in rows], [name for _, name in rows]


def fasttext_train(data, model, settings):
    import fasttext

    fasttext.train_supervised(data, verbose=0, **json.loads(settings)).save_model(model)


def fasttext_predict(model, data, output):
    import fasttext

    model = fasttext.load_model(model)
    with open(data) as lines, open(output, "w") as file:
        while batch := [line[:-1] for line in islice(lines, 10_000)]:
            file.writelines(
                f"{own[0]} {p[0]}\n" for own, p in zip(*model.predict(batch), strict=True)
            )


def agreement(data, predictions):
    with open(data) as truths, open(predictions) as guesses:
        right = [t.split()[0] == g.split()[0] for t, g in zip(truths, guesses, strict=True)]
    return {"accuracy": sum(right) / len(right)}


def tfidf(pattern, ngrams, min_df):
    from sklearn.feature_extraction.text import TfidfVectorizer

    options = {"ngram_range": (1, int(ngrams)), "min_df": int(min_df), "sublinear_tf": True}
    TfidfVectorizer(token_pattern=r"\w+", **options).fit_transform(rows_of(pattern)[0])


def topn(index_folder, query_folder, threads):
    from scipy import sparse
    from sparse_dot_topn import sp_matmul_topn

    index, queries = (
        sparse.vstack(
            [sparse.load_npz(path) for path in sorted(glob.glob(f"{folder}/*.npz"))], "csr"
        )
        for folder in (index_folder, query_folder)
    )
    by_term, started = index.T.tocsr(), time.perf_counter()
    sp_matmul_topn(queries, by_term, top_n=15, sort=True, n_threads=int(threads))
    return {"search": time.perf_counter() - started}


def search(model, query_folder):
    import streamclf as sc

    model = sc.load(model)
    model.kneighbors(["the kernels are loaded by a first query"])
    started = time.perf_counter()
    model.kneighbors(sc.read(query_folder))
    return {"search": time.perf_counter() - started}


def images(folder, name):
    import numpy as np

    if name.startswith("streamclf"):
        import streamclf as sc

        model = (
            sc.KNeighborsClassifier(k=int(name.split("-")[1]))
            if "-" in name
            else sc.SoftmaxClassifier()
        )
    elif name == "neighbors":
        from sklearn.neighbors import KNeighborsClassifier

        model = KNeighborsClassifier(15)
    else:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        model = make_pipeline(
            StandardScaler(), LogisticRegression(max_iter=int(name.split("-")[1]))
        )
    train, test = (np.load(f"{folder}/{split}.npz") for split in ("train", "test"))
    model.fit(train["pixels"].astype(np.float32), train["labels"])
    return {"accuracy": model.score(test["pixels"].astype(np.float32), test["labels"])}


def _text_model(name):
    if name == "streamclf":
        import streamclf as sc

        return sc.SoftmaxClassifier()
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    return make_pipeline(TfidfVectorizer(), LogisticRegression())


def fit(name, pattern, label="label", test=None):
    texts, labels = rows_of(pattern, label)
    started, model = time.perf_counter(), _text_model(name).fit(texts, labels)
    return {
        "fit": time.perf_counter() - started,
        "accuracy": test and model.score(*rows_of(test, label)),
    }


def tokeniser(pattern):
    from streamclf.arrays import Strings
    from streamclf.features.tokens import tokenise
    from streamclf.options import TextOptions

    block, size = [], 0
    for text in rows_of(pattern)[0] * 10:
        if size < 4e6:
            block.append(text)
            size += len(text.encode())
    texts = Strings.of(block)
    return {
        "mb_per_second": size
        / 1e6
        / min(timeit.repeat(lambda: tokenise(texts, TextOptions()), number=1))
    }


def on_one_core(*command):
    import os

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    os.execv(command[0], command)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:]) or {}))
