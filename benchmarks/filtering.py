"""Filtering compressed shards of long documents, beside a two-process script with fastText.

Run as a program, this file is that script. It imports nothing that it does not need.
"""

import json
import sys
from compression import zstd
from itertools import islice
from multiprocessing import Pool
from pathlib import Path

DOCUMENT_BYTES, CORPUS_BYTES, SHARDS = 6000, 700_000_000, 4
TRAINING_DOCUMENTS = 4000  # of each class
PEER_LEVEL = 1  # of zstd, as streamclf writes it


def filter_shard(model, shard, folder):
    import fasttext

    model, kept = fasttext.load_model(model), 0
    with zstd.open(shard) as lines, zstd.open(folder / shard.name, "w", level=PEER_LEVEL) as file:
        while batch := list(islice(lines, 1000)):
            labels, _ = model.predict([json.loads(line)["text"] for line in batch])
            good = [
                line for line, own in zip(batch, labels, strict=True) if own[0].endswith("good")
            ]
            file.write(b"".join(good))
            kept += len(good)
    return kept


def filter_shards(model, source, target):
    Path(target).mkdir(exist_ok=True)
    work = [(model, shard, Path(target)) for shard in sorted(Path(source).glob("*.zst"))]
    with Pool(2) as pool:
        return {"rows_kept": sum(pool.starmap(filter_shard, work))}


def _documents(folder):
    """Without end: (label, text, its lower-cased words), from posts of one half of the groups."""
    import random
    import re
    from itertools import count

    from benchmarks.corpora import table_of

    table, posts = table_of(folder, "train"), {"good": [], "bad": []}
    groups = sorted(table["group"].unique().to_pylist())
    for text, group in zip(table["text"].to_pylist(), table["group"].to_pylist(), strict=True):
        words = " ".join(re.findall(r"\w+", (text or "").lower()))
        posts["good" if groups.index(group) % 2 else "bad"].append((text or "", words))
    choose = random.Random(0).choice
    for _ in count():
        label, chosen, size = choose(["good", "bad"]), [], 0
        while size < DOCUMENT_BYTES - 600:  # the last post overshoots by about as much
            chosen.append(choose(posts[label]))
            size += len(chosen[-1][0])
        texts, words = zip(*chosen, strict=True)
        yield label, "\n".join(texts), " ".join(words)


def _write_crawl(target, folder):
    """The peer gets shards of its own, whose text is already lower-cased and tokenised."""
    documents = enumerate(_documents(folder))
    with (
        open(target / "good.jsonl", "w") as good,
        open(target / "bad.jsonl", "w") as bad,
        open(target / "train.ft", "w") as tagged,
    ):
        for _, (label, text, words) in islice(documents, 2 * TRAINING_DOCUMENTS):
            print(json.dumps({"text": text}), file=good if label == "good" else bad)
            print(f"__label__{label}", words, file=tagged)
    for name in "shards", "tokenised":
        (target / name).mkdir(exist_ok=True)
    for shard in range(SHARDS):
        name, size = f"part-{shard}.jsonl.zst", 0
        with (
            zstd.open(target / "shards" / name, "wt", encoding="utf-8") as raw,
            zstd.open(target / "tokenised" / name, "wt", encoding="utf-8") as tokenised,
        ):
            while size < CORPUS_BYTES / SHARDS:
                number, (_, text, words) = next(documents)
                record = {"id": number, "url": f"https://example.com/{number}"}
                size += raw.write(json.dumps(record | {"text": text}, ensure_ascii=False) + "\n")
                tokenised.write(json.dumps(record | {"text": words}, ensure_ascii=False) + "\n")


def _write_tenfold(target, crawl):
    for shard in (crawl / "shards").iterdir():
        (target / shard.name).write_bytes(shard.read_bytes() * 10)


def _made(function, target, source):
    from benchmarks.corpora import made_once

    return made_once(function)(target, source)


def _crawl_and_model(bench):
    from benchmarks.harness import apart, streamclf
    from benchmarks.speed import unpacked

    crawl = apart(_made, _write_crawl, bench.work / "crawl", unpacked(bench, "reddit"))
    classes = [f"--class={label}={crawl / label}.jsonl" for label in ("good", "bad")]
    bench.run(streamclf("train", *classes, "-o", "quality.model"))
    return crawl, ("filter", "quality.model", "--keep", "good", "--summary", "filter.json")


def _rows_kept(bench):
    return json.loads((bench.work / "filter.json").read_text())["rows_kept"]


def filtering(bench):
    from benchmarks.harness import program, script, streamclf

    crawl, command = _crawl_and_model(bench)
    peers = {}
    for dim in 16, 100:
        model, settings = f"quality-{dim}.bin", {"dim": dim, "wordNgrams": 2, "lr": 0.5}
        bench.run(script("fasttext_train", crawl / "train.ft", model, json.dumps(settings)))
        peers[dim] = program("filtering.py", model, crawl / "tokenised", "peer-kept")
    *timings, own = bench.race(
        *peers.values(), streamclf(*command, crawl / "shards", "-o", "kept/")
    )
    ratios = {}
    for dim, timing in zip(peers, timings, strict=True):
        job = f"filter: fastText, bigrams, {dim} dimensions"
        bench.record("filtering", job, timing, rows_kept=timing.reported("rows_kept"))
        ratios[f"ratio_{dim}"] = timing.seconds / own.seconds
    bench.record("filtering", "filter: streamclf", own, rows_kept=_rows_kept(bench), **ratios)


def filtering_tenfold(bench):
    from benchmarks.harness import apart, streamclf

    crawl, command = _crawl_and_model(bench)
    sizes = crawl / "shards", apart(_made, _write_tenfold, bench.work / "crawl-tenfold", crawl)
    for job, rule in ("filter", ()), ("filter --top", ("--top", 0.1)):
        small, large = bench.race(
            *(streamclf(*command, data, *rule, "-o", "kept/", "--memory", "1GB") for data in sizes)
        )
        bench.record("filtering", f"{job}, 1x", small)
        bench.record("filtering", f"{job}, 10x", large, times=large.seconds / small.seconds)


if __name__ == "__main__":
    print(json.dumps(filter_shards(*sys.argv[1:])))
