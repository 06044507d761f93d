"""Very many classes, beside Omikuji. `ratio` is its time over streamclf's.

Run as a program, this file is Omikuji's side: TF-IDF by scikit-learn, and then its default trees.
"""

import json
import os
import pickle
import random
import sys
from pathlib import Path

_WORDS = {"sublinear_tf": True, "min_df": 2}
_TERMS = {"words": _WORDS, "characters": _WORDS | {"analyzer": "char_wb", "ngram_range": (2, 4)}}
_RANKS = 1, 3, 5
_TIMED_ROWS = 5000  # of predictions, since Omikuji takes milliseconds for each


def _rows(path):
    with open(path) as file:
        rows = list(map(json.loads, file))
    labels = [row["label"] if isinstance(row["label"], list) else [row["label"]] for row in rows]
    return [row["text"] for row in rows], labels


def _entries(matrix):
    for start, stop in zip(matrix.indptr, matrix.indptr[1:], strict=False):
        yield zip(
            matrix.indices[start:stop].tolist(), matrix.data[start:stop].tolist(), strict=True
        )


def omikuji_train(data, model, terms):
    import omikuji
    from sklearn.feature_extraction.text import TfidfVectorizer

    (texts, labels), vectorizer, numbers = _rows(data), TfidfVectorizer(**_TERMS[terms]), {}
    matrix = vectorizer.fit_transform(texts).sorted_indices()
    labels = [[numbers.setdefault(name, len(numbers)) for name in own] for own in labels]
    with open(vectors := f"{model}.txt", "w") as file:
        print(*matrix.shape, len(numbers), file=file)
        for own, entries in zip(labels, _entries(matrix), strict=True):
            print(",".join(map(str, own)), *(f"{n}:{x:.5f}" for n, x in entries), file=file)
    omikuji.Model.train_on_data(vectors).save(model)
    Path(f"{model}.pickle").write_bytes(pickle.dumps((vectorizer, list(numbers))))


def omikuji_predict(model, data):
    import omikuji

    vectorizer, names = pickle.loads(Path(f"{model}.pickle").read_bytes())
    (texts, labels), trees = _rows(data), omikuji.Model.load(model)
    trees.densify_weights()  # as its own command does before it predicts
    hits = dict.fromkeys(_RANKS, 0)
    for own, entries in zip(labels, _entries(vectorizer.transform(texts)), strict=True):
        best = [names[number] for number, _ in trees.predict(list(entries), top_k=5)]
        for rank in _RANKS:
            hits[rank] += len(set(best[:rank]) & set(own))
    return {f"precision_at_{rank}": hits[rank] / rank / len(texts) for rank in _RANKS}


def _split_at_random(target, folder):
    train, test = ((folder / f"{n}.jsonl").read_bytes().splitlines(True) for n in ("train", "test"))
    random.Random(0).shuffle(rows := train + test)
    target.mkdir(exist_ok=True)
    (target / "train.jsonl").write_bytes(b"".join(rows[: len(train)]))
    (target / "test.jsonl").write_bytes(b"".join(rows[len(train) :]))
    return target


def _race(bench, target, folder, terms, figures):
    """`figures` pairs streamclf's names for them with the peer's."""
    import shutil

    from benchmarks.harness import PEER_PYTHON, program, streamclf

    train, test = folder / "train.jsonl", folder / "test.jsonl"
    model, trees = bench.work / "classes.model", bench.work / "omikuji"
    shutil.rmtree(trees, ignore_errors=True)
    peer = bench.run(
        program("classes.py", "omikuji_train", train, trees, terms, python=PEER_PYTHON)
    )
    [own] = bench.race(streamclf("train", train, "-o", model))
    rows, some = test.read_bytes().splitlines(True), bench.work / "some-test-rows.jsonl"
    some.write_bytes(b"".join(random.Random(0).sample(rows, _TIMED_ROWS)))
    own_answers, peer_answers = bench.race(
        streamclf("predict", model, some, "--top-k", 5, "-o", bench.work / "classes.jsonl"),
        program("classes.py", "omikuji_predict", trees, some, python=PEER_PYTHON),
    )
    measured = bench.run(streamclf("evaluate", model, test, "--json"))
    ours = {name: measured.reported(name) for name in [*figures, "calibration_error"]}
    sampled = bench.run(streamclf("evaluate", model, some, "--json"))
    ours |= {f"{name}_of_sample": sampled.reported(name) for name in figures}
    theirs = {f"{name}_of_sample": peer_answers.reported(its) for name, its in figures.items()}
    bench.record(target, f"train on {folder.name}", own, ratio=peer.seconds / own.seconds, **ours)
    bench.record(target, f"Omikuji, train on {folder.name}", peer, **theirs)
    ratio = peer_answers.seconds / own_answers.seconds
    bench.record(target, f"predict --top-k 5 on {folder.name}", own_answers, ratio=ratio)
    bench.record(target, f"Omikuji, predict on {folder.name}", peer_answers)


def subject_labels(bench):
    from benchmarks.harness import apart
    from benchmarks.speed import unpacked

    folder, figures = unpacked(bench, "tib_sid"), [f"precision_at_{rank}" for rank in _RANKS]
    for own in (folder, apart(_split_at_random, bench.work / "tib_sid-at-random", folder)):
        _race(bench, "labels", own, "words", {name: name for name in figures})


def place_names(bench):
    from benchmarks.speed import unpacked

    folder = unpacked(bench, "geonames")
    _race(bench, "classes", folder, "characters", {"accuracy": "precision_at_1"})


if __name__ == "__main__":
    with open(os.dup(1), "w") as output:
        os.dup2(2, 1)  # Omikuji logs to standard output
        print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:]) or {}), file=output)
