"""k-NN: dense searches that do and do not prune, and the neighbours of an index's own rows."""

import numpy as np

from benchmarks import corpora
from benchmarks.harness import apart, program, streamclf
from benchmarks.speed import unpacked

SHAPE, QUERIES = (70_000, 384), 10_000


def _save(target, rows):
    for split, own in [("train", rows[QUERIES:]), ("test", rows[:QUERIES])]:
        np.savez(target / f"{split}.npz", pixels=own.astype("f4"), labels=np.arange(len(own)) % 10)


@corpora.made_once
def isotropic(target):
    """No projection tells these rows apart."""
    _save(target, np.random.default_rng(0).normal(size=SHAPE))


@corpora.made_once
def embeddings(target):
    """Like those of sentences: unit rows around topics, with a slowly falling spectrum."""
    random, (count, width) = np.random.default_rng(0), SHAPE
    topics = random.normal(size=(1000, width))[random.integers(1000, size=count)]
    rows = (topics + 1.5 * random.normal(size=SHAPE)) / np.sqrt(np.arange(width) + 20)
    rows = rows @ np.linalg.qr(random.normal(size=(width, width)))[0]
    _save(target, rows / np.linalg.norm(rows, axis=1, keepdims=True))


@corpora.made_once
def some_posts(target, folder, count):
    table = corpora.table_of(folder, "train")
    chosen = np.linspace(0, len(table) - 1, count).astype(int)
    corpora.write_jsonl(target / "train.jsonl", table.take(chosen))


def dense_search(bench):
    for title, make, target in [
        ("Fashion-MNIST", corpora.fashion_mnist, "fashion"),
        ("embeddings-like", embeddings, "embeddings"),
        ("isotropic", isotropic, "isotropic"),
    ]:
        command = program("warm_search.py", apart(make, bench.work / target))
        theirs, own = bench.race([*command, "scikit-learn"], [*command, "streamclf"])
        np.testing.assert_allclose(*(t.reported("mean_distance") for t in (theirs, own)), 1e-5)
        peer, seconds = theirs.reported("seconds"), own.reported("seconds")
        bench.record("k-NN", f"{title}, warm: scikit-learn", theirs, seconds=peer)
        bench.record(
            "k-NN", f"{title}, warm: streamclf", own, seconds=seconds, ratio=peer / seconds
        )


def self_join(bench, count=200_000):
    posts = apart(some_posts, bench.work / f"posts-{count}", unpacked(bench, "reddit"), count)
    index = "--classifier", "knn", "--no-label", "-o", "posts.model"
    bench.run(streamclf("train", posts / "train.jsonl", *index))
    command = "neighbors", "posts.model", "-o", "neighbors.parquet"
    whole, near = bench.race(streamclf(*command), streamclf(*command, "--max-distance", 0.1))
    bench.record("k-NN", f"self-join of {count:,} posts", whole)
    bench.record(
        "k-NN", "the same with --max-distance 0.1", near, ratio=whole.seconds / near.seconds
    )
