"""Accuracy on the test sets: with no options, and after tuning."""

from benchmarks import corpora
from benchmarks.harness import apart, streamclf
from benchmarks.speed import unpacked

TEXT = ["20news", "imdb", "banking77", "ohsumed", "thucnews_zh", "langid_dsl", "reddit"]


def _score(bench, target, job, folder, command, *options, figure="accuracy"):
    [test] = folder.glob("test.parquet" if folder.name == "fashion" else "test.*")
    label = ["--label", "group"] * (folder.name == "reddit")
    timing = bench.run(
        streamclf(command, folder / f"train*{test.suffix}", "-o", "a.model", *label, *options)
    )
    result = bench.run(streamclf("evaluate", "a.model", test, "--json")).reports[0]
    figures = {name: result[name] for name in (figure, "calibration_error")}
    bench.record(
        target, job, timing, **figures, model_mb=(bench.work / "a.model").stat().st_size / 1e6
    )


def defaults(bench):
    for name in [*TEXT, "a9a", "cooking"]:
        _score(bench, "defaults", name, unpacked(bench, name), "train")
    columns = "--features", "all", "--label", "Class"
    _score(
        bench,
        "defaults",
        "creditcard",
        unpacked(bench, "creditcard"),
        "train",
        *columns,
        figure="average_precision",
    )
    fashion = apart(corpora.fashion_mnist, bench.work / "fashion")
    _score(bench, "defaults", "Fashion-MNIST", fashion, "train", "--features", "pixels")
    _score(
        bench,
        "defaults",
        "Fashion-MNIST, 1-NN",
        fashion,
        "train",
        "--features",
        "pixels",
        "--classifier",
        "knn",
        "-k",
        1,
    )
    _score(
        bench,
        "defaults",
        "imdb in 2 MB",
        unpacked(bench, "imdb"),
        "train",
        "--max-model-size",
        "2MB",
    )


def tuned(bench):
    for name in TEXT:
        _score(
            bench,
            "tuned",
            name,
            unpacked(bench, name),
            "tune",
            "--time-limit",
            300 if name == "reddit" else 60,
        )
