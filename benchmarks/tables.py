"""Tables of mixed columns, beside LightGBM with its defaults."""

from benchmarks import corpora
from benchmarks.harness import apart, program, streamclf

ALL = "--features", "all"


def _peer(name, *arguments):
    return program("table_scripts.py", name, *arguments)


def _table(bench, name):
    folder = apart(corpora.unpacked, bench.work / name, bench.data / name)
    return folder / "train.csv", folder / "test.csv"


@corpora.made_once
def _repeated(target, source, times):
    header, _, rows = source.read_bytes().partition(b"\n")
    (target / "train.csv").write_bytes(header + b"\n" + rows * times)


def _repeated_file(target, source, times):
    return _repeated(target, source, times) / "train.csv"


def table_accuracy(bench):
    for name, label, figure in [
        ("adult", "label", "roc_auc"),
        ("flights", "label", "roc_auc"),
        ("creditcard", "Class", "average_precision"),
    ]:
        train, test = _table(bench, name)
        timing = bench.run(streamclf("train", train, *ALL, "--label", label, "-o", "table.model"))
        peer = bench.run(_peer("lightgbm", train, label, "lightgbm.txt", test))
        figures = {figure: bench.figure("table.model", test, name=figure)}
        bench.record("tables", name, timing, **figures, lightgbm=peer.reported(figure))

    train, test = _table(bench, "clothing")
    texts = "--text", "Title", "--text", "Review Text"
    for job, columns in ("text alone", texts), ("text and the rest", texts + ALL):
        timing = bench.run(streamclf("train", train, *columns, "-o", "table.model"))
        bench.record(
            "tables", f"clothing, {job}", timing, accuracy=bench.figure("table.model", test)
        )


def table_speed(bench):
    train, _ = _table(bench, "flights")
    larger = apart(_repeated_file, bench.work / "flights-20", train, 20)
    for job, data, options in ("flights", train, ()), ("flights × 20", larger, ("--memory", "1GB")):
        ours, peer = bench.race(
            streamclf("train", data, *ALL, *options, "-o", "table.model"),
            _peer("lightgbm", data, "label", "lightgbm.txt"),
        )
        bench.record("tables", f"train on {job}: pandas and LightGBM", peer)
        bench.record("tables", f"train on {job}", ours, times_faster=peer.seconds / ours.seconds)


def one_record(bench):
    timing = bench.run(_peer("one_record", _table(bench, "adult")[0], "label"))
    for container in "a dictionary", "a DataFrame":
        ours, peer = timing.reported(container), timing.reported(f"{container}, peer")
        job = f"predict one record of adult, as {container}"
        bench.record("tables", job, microseconds=round(1e6 * ours), times_faster=peer / ours)
