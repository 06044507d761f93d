"""Each phase's speed on one core, beside a library call that does only its unavoidable part."""

import glob
import io
import json
import sys
import timeit

import numpy as np
import pyarrow.json
from threadpoolctl import threadpool_limits

import streamclf as sc
from streamclf.arrays import byte_count, row_count
from streamclf.features.terms import count_terms
from streamclf.features.tokens import tokenise
from streamclf.kernels.descent.losses import Targets
from streamclf.models.linear.descent import Problem, choose_recipe
from streamclf.models.linear.examples import Examples
from streamclf.models.linear.team import Team
from streamclf.models.neighbors.search import search
from streamclf.options import SoftmaxOptions

BLOCKS = 12  # taken in turn, so that no measure finds the last one's data in the cache


def seconds(function, items):
    return min(
        timeit.repeat(lambda: [function(item) and None for item in items], number=1, repeat=3)
    )


def compare(amount, ours, bound):
    """Millions a second. Each side is a function and what to call it on."""
    return {"millions": amount / 1e6 / seconds(*ours), "bound": amount / 1e6 / seconds(*bound)}


def text_phases(model_path, pattern):
    model = sc.load(model_path).model_.ready()
    encoder, options, weights = model.encoder, model.encoder.options, model.classifier
    corpus = sc.read(pattern)
    request = corpus.request(model.request, labelled=True)
    blocks = [b for split in corpus.splits(request)[:BLOCKS] for b in split.blocks(request)]
    with open(min(glob.glob(pattern)), "rb") as file:
        lines = [b"".join(file.readlines(block.size)) for block in blocks[:4]] * (BLOCKS // 4)
    one_thread = pyarrow.json.ReadOptions(use_threads=False)
    yield (
        "JSON, bytes: Arrow's reader",
        compare(
            sum(block.size for block in blocks),
            (lambda block: block.parse(), blocks),
            (lambda data: pyarrow.json.read_json(io.BytesIO(data), one_thread), lines),
        ),
    )

    texts = [block.parse().inputs for block in blocks]
    yield (
        "tokenise, bytes: a table look-up for each byte",
        compare(
            sum(map(byte_count, texts)),
            (lambda own: tokenise(own, options), texts),
            (
                lambda data: data.translate(bytes(range(255, -1, -1))),
                [t.data.tobytes() for t in texts],
            ),
        ),
    )

    tokens = [tokenise(own, options) for own in texts]
    keys = [count_terms(own, options).terms.keys.copy() for own in tokens]
    yield (
        "count documents, tokens: sorting the keys",
        compare(
            sum(len(own.word_ids) for own in tokens),
            (lambda own: count_terms(own, options).document_frequency(), tokens),
            (lambda own: len(np.sort(own)), keys),
        ),
    )

    slots = [((own >> 32) * len(encoder.table) >> 32).astype(int) for own in keys]
    table = encoder.table.view(np.uint64).reshape(-1, 2)
    yield (
        "look up, terms: fetching their slots",
        compare(
            sum(map(len, keys)),
            (encoder.look_up, keys),
            (lambda own: len(table.take(own, 0)), slots),
        ),
    )

    rows = [encoder.encode(own) for own in texts]
    entries, matrix = (
        sum(len(own.columns) for own in rows),
        weights.layout.matrix(weights.parameters),
    )
    whole, rest = divmod(entries, len(matrix))
    fetching = (lambda own: own.max(), [*[matrix] * whole, matrix[: rest + 1]])
    yield (
        "score, entries: streaming as many weights from memory",
        compare(entries, (lambda own: len(weights.scores(own)), rows), fetching),
    )

    recipe = choose_recipe(
        SoftmaxOptions(), Problem(1e6, 1e8, len(model.classes), weights.loss, None)
    )
    random = np.random.default_rng(0)

    def epoch(own):
        count = row_count(own)
        classes = random.integers(len(model.classes), size=count, dtype=np.uint32)
        targets = Targets(np.arange(count + 1), classes, np.ones(count, np.float32))
        with Team(weights, recipe, 1) as team:
            lesson = team.lesson(Examples(own, targets, None, None), random.permutation(count))
            team.descend(lesson, (0.1, 0.1), lambda rows: None)

    yield (
        "SGD, entries: streaming as many weights from memory",
        compare(entries, (epoch, rows), fetching),
    )

    queries, numbers = (
        encoder.encode(texts[0]._replace(offsets=texts[0].offsets[:5001])),
        np.arange(10**6),
    )
    chunks = [(own, numbers[: row_count(own)]) for own in rows[1:5]]
    uses = np.bincount(queries.columns, minlength=encoder.width)
    products = sum(int(uses[own.columns].sum()) for own, _ in chunks)
    floats = np.ones((2, 1 << 12), np.float32)
    yield (
        "sparse k-NN, products: a dot product in the cache",
        compare(
            products,
            (lambda own: search(own, chunks, 15, "cosine", encoder.width, 1.0), [queries]),
            (lambda count: [floats[0] @ floats[1] for _ in range(count)], [products >> 12]),
        ),
    )


def dense_phase(folder):
    train, test = (np.load(f"{folder}/{s}.npz")["pixels"].astype("f4") for s in ("train", "test"))
    chunks, queries = [(train, np.arange(len(train)))], test[:2000]
    yield (
        "dense k-NN, operations: BLAS",
        compare(
            2 * len(queries) * train.size,
            (lambda own: search(own, chunks, 15, "euclidean", train.shape[1]), [queries]),
            (lambda own: len(queries @ own.T), np.array_split(train, 30)),
        ),
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        print(json.dumps(dict([*text_phases(*sys.argv[1:3]), *dense_phase(sys.argv[3])])))
