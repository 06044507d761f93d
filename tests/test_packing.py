"""The compact forms of scratch data lose nothing, and are compact."""

from collections import Counter

import numpy as np
import pytest
from helpers import make_corpus
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import normalize

import streamclf as sc
from streamclf.arrays import SparseRows, offsets_of
from streamclf.execution.reduce.key_counts import SOURCES, commonest_keys, write_counts
from streamclf.execution.runtime.job import Job
from streamclf.features.packing import Packing
from streamclf.kernels.counting import Counts
from streamclf.options import RunOptions
from streamclf.readers.memory import MemoryCorpus
from streamclf.store.workspace import Files, Workspace

LEVELS = np.float32([1, 0.6, 0.25])
EDGES = [0, 255, 256, 65_535, 65_536, 2**24 - 1, 2**24, 2**32 - 1]
entries = st.tuples(
    st.sampled_from(EDGES) | st.integers(0, 2**32 - 1),
    st.sampled_from(LEVELS.tolist()) | st.floats(width=32, allow_nan=False),
)


def sparse_rows(rows):
    flat = [entry for row in rows for entry in row]
    columns, values = np.uint32([c for c, _ in flat]), np.float32([v for _, v in flat])
    return SparseRows(offsets_of([len(row) for row in rows]), columns, values)


@given(st.lists(st.lists(entries, max_size=9), min_size=1, max_size=9), st.data())
def test_any_rows_come_back_in_any_order(rows, data):
    chosen = data.draw(st.lists(st.integers(0, len(rows) - 1)))
    found = Packing(LEVELS).unpack(Packing(LEVELS).pack(sparse_rows(rows)), np.int64(chosen))
    expected = sparse_rows([rows[row] for row in chosen])
    assert [part.tobytes() for part in found] == [part.tobytes() for part in expected]


def test_counted_rows_come_back_weighted_and_of_unit_length():
    rows = sparse_rows([[(0, 1), (2, 7.5)], [], [(1, 0.6)]])
    packing = Packing(LEVELS, np.float32([2, 3, 4]))
    found = packing.unpack(packing.pack(rows), np.arange(3)).to_scipy(3).toarray()
    np.testing.assert_allclose(found, normalize([[2, 0, 30], [0, 0, 0], [0, 1.8, 0]]), rtol=1e-6)


# Neighbours that share a word's gap, others that do not, and counts on both sides of what fits.
keys = st.integers(0, 2**64 - 1) | st.integers(0, 50) | st.integers(2**54 - 9, 2**54 + 9)
runs = st.dictionaries(keys, st.sampled_from([1, 2, 2047, 2048, 2**40]), max_size=30)


@given(st.lists(runs, min_size=1, max_size=4), st.sampled_from([1, 10**8]))
def test_packed_counts_add_up_exactly(runs, claimed_keys):
    with Job(RunOptions(workers=1), [MemoryCorpus(["a"])]) as job:
        files = Files("counts", [str(SOURCES * number) for number in range(len(runs))])
        for number, (name, run) in enumerate(zip(files.names, runs, strict=True)):
            own = sorted(run)
            sources = np.uint32([SOURCES * number + key % SOURCES for key in own])
            counts = Counts(np.uint64(own), np.int64([run[key] for key in own]), sources)
            write_counts(job.workspace, name, counts)
        found = commonest_keys(job, "", files, claimed_keys, lambda own: own, 1000).counts
    expected = sum(map(Counter, runs), Counter())
    assert dict(zip(found.keys.tolist(), found.counts.tolist(), strict=True)) == expected
    for key, source in zip(found.keys.tolist(), found.sources.tolist(), strict=True):
        assert key in runs[source // SOURCES] and source % SOURCES == key % SOURCES


@pytest.fixture
def written(monkeypatch):
    """The bytes that each group of scratch files got."""
    sizes, write = Counter(), Workspace.write

    def counted(workspace, name, arrays, meta=None):
        sizes[name.partition("/")[0]] += sum(array.nbytes for array in arrays.values())
        write(workspace, name, arrays, meta)

    monkeypatch.setattr(Workspace, "write", counted)
    return sizes


def test_encoded_text_takes_under_half_the_room_of_its_matrix(written):
    texts, labels = make_corpus(3000, words=80)
    sc.SoftmaxClassifier(term_weights="none", epochs=1, holdout=0).fit(texts, labels)
    assert 0 < written["rows"] < 8 * sc.Vectorizer().fit_transform(texts).nnz / 2


def test_the_model_is_the_same_when_blocks_share_runs(
    corpus_file, block_bytes, tmp_path, monkeypatch
):
    monkeypatch.setattr("streamclf.execution.runtime.job.machine_cores", lambda: 64)
    block_bytes(2000)
    for workers in (1, 64):  # one thread takes many blocks at a time, and 64 take one each
        model = sc.SoftmaxClassifier(workers=workers, epochs=2)
        model.fit(sc.read(corpus_file), output=str(workers))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "64").read_bytes()
