"""Runs the benchmarks, and writes their figures as JSON."""

import argparse
import compileall
import json
import math
import sys
import zlib
from pathlib import Path

from benchmarks import accuracy, corpora, speed, wide
from benchmarks.harness import Bench, apart

SUITES = {f"S{number}": getattr(speed, f"s{number}") for number in range(1, 12)}
SUITES |= {
    s.__name__: s
    for s in (
        accuracy.defaults,
        accuracy.lanes,
        accuracy.tuned,
        wide.formats,
        wide.wide,
        wide.library,
        wide.limits,
        wide.bounds,
    )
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
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="needs about 25 GB")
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
        for name in sorted({"S1", "S2", "S3"} & set(arguments.only)):
            SUITES[name](bench, duel)
    finally:
        (bench.work / "results.json").write_text(json.dumps(bench.results, indent=1))


if __name__ == "__main__":
    main()
