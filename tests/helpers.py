"""Made-up corpora, and ways to run the product."""

import csv
import json
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa

from streamclf import read
from streamclf.readers.batch import Request

COMMAND = [sys.executable, "-m", "streamclf"]


def make_corpus(rows, classes=3, words=12, vocabulary=400, signal=0.3, seed=0):
    """Texts and labels, sorted by label. Each class favours some words of its own."""
    random = np.random.default_rng(seed)
    labels = np.sort(np.arange(rows) % classes)
    common = random.zipf(1.3, (rows, words)) % vocabulary
    own = vocabulary + labels[:, None] * 20 + random.integers(0, 20, (rows, words))
    tokens = np.where(random.random((rows, words)) < signal, own, common)
    return [" ".join(f"w{t}" for t in row) for row in tokens.tolist()], [f"c{c}" for c in labels]


def write_jsonl(path, texts, labels, **columns):
    columns = {"text": texts, "label": labels, **columns}
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_csv(path, rows, encoding="utf-8", **dialect):
    with open(path, "w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def batches(path, block_bytes=1 << 20, max_row_bytes=1 << 24, labelled=True, **options):
    corpus = read(path, **options)
    wanted = Request(block_bytes=block_bytes, max_row_bytes=max_row_bytes)
    request = corpus.request(wanted, labelled=labelled)
    return [block.parse() for split in corpus.splits(request) for block in split.blocks(request)]


def read_rows(path, *sizes, **options):
    """(text, label) for each row; None for one that was skipped."""
    rows = []
    for batch in batches(path, *sizes, **options):
        texts = batch.inputs.to_arrow().cast(pa.string()).to_pylist()
        labels = batch.labels.to_list() if batch.labels else [None] * len(batch)
        pairs = zip(texts, labels, batch.readable, strict=True)
        rows += [(text, label) if readable else None for text, label, readable in pairs]
    return rows


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)


def wait_until(condition, process=None, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.002)


def job_folders(folder):
    return sorted(folder.glob("streamclf-job-*"))
