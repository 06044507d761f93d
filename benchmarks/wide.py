"""Every reader, output and kind of model, on input that nothing was tuned to."""

from benchmarks import corpora
from benchmarks.harness import apart, program, script, streamclf
from benchmarks.speed import Duel, unpacked


def _train(data, *options, model="wide.model"):
    return streamclf("train", data, "--label", "group", "-o", model, *options)


def _train_on_own_labels(data):
    """For a format that has no label column."""
    return streamclf("train", data, "-o", "wide.model")


def formats(bench):
    reddit = unpacked(bench, "reddit")
    shapes = apart(corpora.reshaped, bench.work / "reshaped", reddit)
    inputs = {
        "JSON Lines": reddit / "train*.jsonl",
        "CSV": shapes / "train.csv",
        "Parquet": shapes / "train.parquet",
    }
    timings = bench.race(*(_train(data, model=f"{name}.model") for name, data in inputs.items()))
    for name, timing in zip(inputs, timings, strict=True):
        accuracy = bench.figure(f"{name}.model", reddit / "test.jsonl")
        bench.record(
            "formats",
            f"train: {name}",
            timing,
            times=timing.seconds / timings[0].seconds,
            accuracy=accuracy,
        )


def wide(bench):
    reddit = unpacked(bench, "reddit")
    shapes = apart(corpora.reshaped, bench.work / "reshaped", reddit)
    train = reddit / "train*.jsonl"
    more = apart(corpora.other_formats, bench.work / "other-formats", reddit)
    columns = apart(corpora.wide_table, bench.work / "wide-table") / "wide.csv"
    jobs = {
        "train: JSON Lines": _train(train, model="main.model"),
        "train: four zstd files": _train(bench.data / "reddit/train*"),
        "train: one gzip file": _train(shapes / "one.jsonl.gz"),
        "train: 5,000 files": _train(shapes / "many"),
        "train: Cyrillic": _train(shapes / "cyrillic.jsonl"),
        "train: documents of 30 characters": _train(shapes / "tiny.jsonl"),
        "train: four documents of 64 MB": _train(shapes / "huge.jsonl", "--epochs", 3),
        "train: hashed": _train(train, "--hash-bits", 22),
        "train: character 3- and 4-grams too": _train(train, "--char-ngrams", "3-4"),
        "train: lasso": _train(train, "--l1", 1e-6),
        "train: multi-label": _train(shapes / "tags.jsonl"),
        "train: fastText's format": _train_on_own_labels(Duel(bench).peers / "train.ft"),
        "train: TSV": _train(more / "train.tsv"),
        "train: UTF-16 CSV": _train(more / "utf16.csv", "--encoding", "utf-16"),
        "train: 50,000 documents in folders": _train_on_own_labels(more / "folders"),
        "vectorize": streamclf("vectorize", train, "--label", "group", "-o", "vectors"),
        "train: vectorize's output": streamclf("train", "vectors", "-o", "wide.model"),
        "train: LIBSVM, 20 million entries": _train_on_own_labels(more / "train.svm"),
        "train: 1,000,000 rows of 30 numbers, CSV": _train(
            more / "numbers.csv", "--features", "all"
        ),
        "train: the same as JSON Lines": _train(more / "numbers.jsonl", "--features", "all"),
        "train: the same as Parquet": _train(more / "numbers.parquet", "--features", "all"),
        "predict: the same": streamclf(
            "predict", "wide.model", more / "numbers.parquet", "-o", "out.jsonl"
        ),
        "train: 30,000 rows of 1,000 columns, CSV": _train(columns, "--features", "all"),
        "train: k-NN": _train(train, "--classifier", "knn"),
        "predict: to JSON Lines": streamclf("predict", "main.model", train, "-o", "out.jsonl"),
        "predict: to CSV, top 3": streamclf(
            "predict", "main.model", train, "-o", "out.csv", "--top-k", 3
        ),
        "predict: to Parquet": streamclf("predict", "main.model", train, "-o", "out.parquet"),
        "predict: to shards": streamclf("predict", "main.model", train, "-o", "shards/"),
        "evaluate, with a report": streamclf(
            "evaluate", "main.model", train, "--report", "out.html"
        ),
        "explain: 52,824 rows": streamclf(
            "explain", "main.model", reddit / "test.jsonl", "-o", "out.jsonl"
        ),
        "info": streamclf("info", "main.model"),
    }
    for job, command in jobs.items():
        timing = bench.run(command)
        bench.record("wide", job, timing, **(timing.reports[0] if timing.reports else {}))
    for name in ("imdb", "thucnews_zh", "langid_dsl"):
        timing = bench.run(script("tokeniser", unpacked(bench, name) / "train.jsonl"))
        bench.record("wide", f"tokeniser: {name}", **timing.reports[0])


def library(bench):
    shapes = apart(corpora.reshaped, bench.work / "reshaped", unpacked(bench, "reddit"))
    timing = bench.run(program("library.py", shapes / "train.parquet", "group"))
    for job, seconds in timing.reports[0].items():
        bench.record("library", job, seconds=seconds)


def bounds(bench):
    duel = Duel(bench)
    bench.run(duel.training("streamclf"))
    fashion = apart(corpora.fashion_mnist, bench.work / "fashion")
    timing = bench.run(program("bounds.py", duel.model("streamclf"), duel.train, fashion))
    for phase, speeds in timing.reports[0].items():
        bench.record("bounds", phase, **speeds)


def limits(bench):
    reddit = unpacked(bench, "reddit")
    timing = bench.run(
        _train(apart(corpora.reshaped, bench.work / "reshaped", reddit) / "classes.jsonl")
    )
    classes = len(bench.run(streamclf("info", "wide.model", "--json")).reports[0]["classes"])
    bench.record("limits", "train: very many classes", timing, classes=classes)
