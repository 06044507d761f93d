"""Runs the benchmarks, and writes their figures as JSON."""

import argparse
import compileall
import json
import math
import sys
import zlib
from pathlib import Path

from benchmarks import (
    accuracy,
    awkward_numbers,
    classes,
    corpora,
    crossval,
    filtering,
    interfaces,
    neighbors,
    scale,
    speed,
    streams,
    tables,
    wide,
)
from benchmarks.harness import Bench, apart

ON_OWN_FILES = [speed.training, speed.one_pass, speed.prediction, streams.online]
SUITES = {
    suite.__name__.replace("_", "-"): suite
    for suite in [
        *ON_OWN_FILES,
        *(speed.thousand_classes, speed.vectorizing, speed.small_jobs, speed.tenfold, speed.cores),
        *(speed.sparse_search, speed.images, neighbors.dense_search, neighbors.self_join),
        *(tables.table_accuracy, tables.table_speed, tables.one_record),
        *(filtering.filtering, filtering.filtering_tenfold, streams.one_row, streams.serving),
        *(scale.threads, scale.scratch, scale.lanes, scale.clusters, scale.larger_than_memory),
        *(classes.subject_labels, classes.place_names, crossval.five_folds, crossval.wrong_labels),
        *(accuracy.defaults, accuracy.tuned, awkward_numbers.awkward_numbers),
        *(wide.formats, wide.wide, wide.library, wide.limits, wide.bounds),
        *(interfaces.interfaces, interfaces.remote_input),
    ]
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "data", type=Path, help="the folder of corpora, or your own JSON Lines file"
    )
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--test", type=Path, help="the test rows for your own file")
    parser.add_argument("--label", default="label", help="the label field of your own file")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--once-above",
        type=float,
        default=math.inf,
        metavar="SECONDS",
        help="run slower commands once",
    )
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="needs about 70 GB")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        arguments.data.resolve(), arguments.work.resolve(), arguments.repeats, arguments.once_above
    )
    root = Path(__file__).parents[1]
    compileall.compile_dir(root / "streamclf", quiet=1)  # as pip has done for the peers
    bench.run([sys.executable, str(root / "docker/compile_kernels.py")])
    try:
        if bench.data.is_dir():
            for name in arguments.only:
                SUITES[name](bench)
            return
        files = bench.data, (arguments.test or bench.data).resolve()
        name = (
            f"own-{zlib.crc32(repr([(file, file.stat().st_mtime) for file in files]).encode()):x}"
        )
        duel = speed.Duel(
            bench, apart(corpora.own_corpus, bench.work / name, *files), arguments.label
        )
        for suite in (SUITES[name] for name in arguments.only):
            if suite in ON_OWN_FILES:
                suite(bench, duel)
    finally:
        (bench.work / "results.json").write_text(json.dumps(bench.results, indent=1))


if __name__ == "__main__":
    main()
