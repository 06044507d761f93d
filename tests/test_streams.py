"""Learning in one pass: `train --online`, and `partial_fit`, which shares its code."""

import copy
import json
import logging
import pickle
import signal
import subprocess
import tracemalloc
from pathlib import Path

import dask.bag
import numpy as np
import pyarrow as pa
import pytest
from helpers import json_lines, make_corpus, start, wait_until, write_jsonl
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

import streamclf as sc


def shuffled(rows, **details):
    texts, labels = make_corpus(rows, **details)
    order = np.random.default_rng(0).permutation(rows)
    return [texts[n] for n in order], [labels[n] for n in order]


def lines(texts, labels):
    rows = zip(texts, labels, strict=True)
    return "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in rows)


def online(**options):
    return sc.SoftmaxClassifier(online=True, **options)


STREAM, TEST = shuffled(3000), make_corpus(600, seed=1)


@pytest.fixture
def stream_file(tmp_path, block_bytes):
    block_bytes(1 << 14)
    return write_jsonl(tmp_path / "stream.jsonl", *STREAM)


def test_an_online_model_is_an_ordinary_one(cli, stream_file, tmp_path, caplog):
    report = cli("train", stream_file, "--online", "-o", "m").stderr
    assert "3,000 rows: progressive accuracy 9" in report
    assert "sorted" not in report
    assert {path.name for path in tmp_path.iterdir()} == {"m", "stream.jsonl"}
    test = write_jsonl(tmp_path / "test.jsonl", *TEST)
    assert json.loads(cli("evaluate", "m", test, "--json").stdout)["accuracy"] > 0.95
    assert json_lines(cli("explain", "m", test, "-o", "-").stdout)[0]["terms"][0]["term"][0] == "w"
    cli("train", test, "--from", "m", "-o", "n", "--epochs", 1)
    cli("train", stream_file, "--from", "n", "--online", "-o", "n")
    assert sc.load("n").model_.training["rows_in_all"] == 6600


def test_running_document_counts_are_those_of_all_rows(stream_file):
    encoder = online(ngrams=1, hash_bits=8).fit(sc.read(stream_file)).model_.encoder
    hashed = HashingVectorizer(n_features=256, alternate_sign=False).transform(STREAM[0])
    counts = np.bincount(encoder.buckets, encoder.document_frequency, 256)
    assert counts.tolist() == hashed.getnnz(axis=0).tolist()


def test_rows_are_predicted_before_they_are_learned(block_bytes):
    block_bytes(1 << 14)
    texts = [f"only{row} once{row}" for row in range(3000)]
    model = online().fit(texts, STREAM[1])
    assert model.score(texts, STREAM[1]) > 0.8
    assert model.model_.training["progressive_accuracy"] == pytest.approx(1 / 3, abs=0.04)


def test_probabilities_can_be_taken_at_their_word(block_bytes):
    block_bytes(1 << 16)
    texts, labels = shuffled(12_000, signal=0.08)
    model = online(rate=8).fit(texts[:9000], labels[:9000])
    claimed = model.predict_proba(texts[9000:]).max(axis=1).mean()
    assert claimed == pytest.approx(model.score(texts[9000:], labels[9000:]), abs=0.04)


def faint(multilabel=False):
    """Rows to learn and rows to test, whose labels are hard to tell."""
    texts, labels = shuffled(9000, classes=10, signal=0.12)
    if multilabel:
        labels = [[label, f"group{int(label[1:]) % 3}"] for label in labels]
    return (texts[:5000], labels[:5000]), (texts[5000:], labels[5000:])


def in_batches(model, rows, size, between=lambda model: model):
    for at in range(0, len(rows[0]), size):
        model = between(model.partial_fit(*(own[at : at + size] for own in rows)))
    return model


def error_of(model, test):
    return model.evaluate(*test)["calibration_error"]


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("size", [20, 5000])
def test_partial_fit_is_calibrated(size, multilabel):
    rows, test = faint(multilabel)
    plain = in_batches(sc.SoftmaxClassifier(calibrate=False), rows, size)
    model = in_batches(sc.SoftmaxClassifier(), rows, size)
    assert np.array_equal(model.coef_, plain.coef_)
    assert error_of(model, test) < 0.05 < 0.08 < error_of(plain, test)  # `fit` reaches 0.04


@pytest.mark.parametrize("most_prints", [2000, 1 << 14])
def test_rows_that_come_again_do_not_make_it_too_sure(monkeypatch, most_prints):
    monkeypatch.setattr("streamclf.models.linear.track_record._MOST_PRINTS", most_prints)
    (rows, test), model = faint(), sc.SoftmaxClassifier()
    for _ in range(6):
        model = pickle.loads(pickle.dumps(in_batches(model, rows, 500)))
        assert error_of(model, test) < 0.075
    assert len(model.model_.classifier.record.seen) == min(most_prints, 5000)


def test_epochs_within_a_call_count_as_repeats(monkeypatch):
    rows, test = faint()
    error = error_of(sc.SoftmaxClassifier(epochs=6).partial_fit(*rows), test)
    monkeypatch.setattr("streamclf.models.linear.track_record._SHARPENING", 0)
    assert error < error_of(sc.SoftmaxClassifier(epochs=6).partial_fit(*rows), test) - 0.01


def test_the_calibration_outlives_saving_and_new_classes():
    def reloaded(model):
        model.save("m")
        return sc.load("m")

    (texts, labels), test = faint()
    rows = texts[:1500], [*labels[:1499], "a first class that comes last"]
    kept = in_batches(sc.SoftmaxClassifier(), rows, 30)
    saved = in_batches(sc.SoftmaxClassifier(), rows, 30, reloaded)
    assert saved.predict_proba(test[0]) == pytest.approx(kept.predict_proba(test[0]), abs=0.01)
    assert error_of(saved, test) < 0.06
    record = saved.model_.classifier.record
    assert len(record.scores) > 700 and np.count_nonzero(record.targets.classes == 0) == 1


def test_rows_that_fit_learned_do_not_flatter_partial_fit():
    rows, test = faint()
    model = sc.SoftmaxClassifier().fit(*rows)
    assert error_of(in_batches(model, rows, 500), test) < 0.05


def test_files_give_one_model_for_any_number_of_threads(tmp_path, block_bytes):
    block_bytes(1 << 19)
    path = write_jsonl(tmp_path / "a.jsonl", *shuffled(12_000, classes=20))
    for workers in (1, 4):
        online(workers=workers, batch_size=256).fit(sc.read(path), output=str(workers))
    assert Path("1").read_bytes() == Path("4").read_bytes()


def test_classes_are_added_as_they_appear(block_bytes):
    block_bytes(1 << 14)
    texts, labels = shuffled(4000, classes=4)
    rows = [n for n in range(4000) if labels[n] != "c1" or n > 2000]
    model = online(class_weight={"c1": 2}).fit([texts[n] for n in rows], [labels[n] for n in rows])
    assert model.classes_.tolist() == ["c0", "c1", "c2", "c3"]
    assert model.score(*make_corpus(600, classes=4, seed=1)) > 0.95


def test_many_classes_get_a_tail_that_grows(block_bytes, monkeypatch):
    block_bytes(1 << 14)
    monkeypatch.setattr("streamclf.models.linear.growth.head_size", lambda *_: 20)
    texts, labels = shuffled(8000, classes=150, signal=0.4)
    model = online(ngrams=1).fit(texts, labels, output="m")
    layout = model.model_.classifier.layout
    assert layout.head == 20
    assert np.diff(layout.tail_offsets).max() <= 32
    assert (np.diff(layout.pairs()) > 0).all()
    test_texts, test_labels = make_corpus(1500, classes=150, signal=0.4, seed=1)
    assert sc.load("m").score(test_texts, test_labels) > 0.9


def test_a_term_of_the_tail_gains_a_class_that_it_meets_later(monkeypatch):
    monkeypatch.setattr("streamclf.models.linear.growth.head_size", lambda *_: 1)
    model = sc.SoftmaxClassifier(ngrams=1).partial_fit(["the fox", "the owl"], ["a", "b"])
    assert np.count_nonzero(model.coef_.toarray()) == 4
    assert np.count_nonzero(model.partial_fit(["fox"] * 9, ["b"] * 9).coef_.toarray()) == 5


@pytest.mark.parametrize("head", [10**6, 50])
def test_making_room_for_terms_and_classes_moves_no_weight(monkeypatch, head):
    monkeypatch.setattr("streamclf.models.linear.growth.head_size", lambda *_: head)
    model = sc.SoftmaxClassifier().partial_fit(STREAM[0][:200], STREAM[1][:200])
    weights, bias = sparse.csr_matrix(model.coef_).toarray(), model.intercept_.copy()
    for label in "c0", "c1", "c00":
        model.partial_fit([f"words new to {label}"], [label], sample_weight=[1e-12])
    now = sparse.csr_matrix(model.coef_).toarray()
    assert now[[0, 2, 3], : weights.shape[1]] == pytest.approx(weights, abs=1e-6)
    assert now[:, weights.shape[1] :] == pytest.approx(0, abs=1e-6)
    assert model.intercept_[[0, 2, 3]] == pytest.approx(bias, abs=1e-6)


def test_several_labels_for_a_row(block_bytes):
    block_bytes(1 << 14)
    texts = [f"{a} {b}" for a, b in zip(STREAM[0], STREAM[0][::-1], strict=True)]
    labels = [sorted({a, b}) for a, b in zip(STREAM[1], STREAM[1][::-1], strict=True)]
    assert online().fit(texts, labels).evaluate(texts, labels)["micro_f1"] > 0.9


def numbers(rows):
    random = np.random.default_rng(0)
    signal = random.normal(size=(rows, 4))
    return signal * [1e4, 1, 1e-3, 1] + [5e5, 0, 0, 7], signal[:, 0] + signal[:, 2] > 0


@pytest.mark.parametrize("is_sparse", [False, True])
def test_numbers_are_learned_online(block_bytes, is_sparse):
    block_bytes(1 << 13)
    rows, labels = numbers(4000)
    rows = sparse.csr_matrix(rows - rows.mean(axis=0)) if is_sparse else rows
    online().fit(rows[:3000], labels[:3000], output="m")
    assert sc.load("m").score(rows[3000:], labels[3000:]) > 0.96


def test_numbers_are_learned_one_row_at_a_time():
    (rows, labels), model = numbers(1300), sc.SoftmaxClassifier()
    for row in range(300):
        model.partial_fit(rows[row : row + 1], labels[row : row + 1], classes=[False, True])
    assert model.score(rows[300:], labels[300:]) > 0.93


def test_input_sorted_by_label_is_pointed_to_plain_train(cli, corpus_file, block_bytes):
    block_bytes(1 << 12)
    report = cli("train", corpus_file, "--online", "-o", "m", "--quiet").stderr
    assert report.count("long runs") == 1
    assert "plain train" in report
    assert sc.load("m").model_.training["rows"] == 900


def test_a_stream_of_one_class_gives_no_model(cli, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", ["a b"] * 9, ["x"] * 9)
    assert "one class only" in cli("train", path, "--online", "-o", "m", status=1).stderr
    assert not Path("m").exists()


def test_a_bad_row_saves_only_where_saves_were_asked_for(cli, stream_file):
    stream_file.write_text(stream_file.read_text() + "{\n")
    arguments = "train", stream_file, "--online", "-o", "m"
    assert "line 3001" in cli(*arguments, status=1).stderr
    assert not Path("m").exists()
    assert "was kept" in cli(*arguments, "--save-every", 10**6, status=1).stderr
    assert sc.load("m").model_.training["rows"] > 2500
    assert "Skipped 1 malformed" in cli(*arguments, "--skip-bad-rows").stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_slow_pipe_is_learned_at_once_and_saved_on_a_signal(number):
    def saved_rows():
        return sc.load("m").model_.training["rows"] if Path("m").exists() else 0

    with start(
        "train", "-", "--online", "--save-every", 4, "-o", "m", stdin=subprocess.PIPE
    ) as run:
        try:
            for rows in [("red fox", "a")], [("blue owl", "b")] * 3:
                print(lines(*zip(*rows, strict=True)), end="", file=run.stdin, flush=True)
            wait_until(lambda: saved_rows() == 4, run)
            print(lines(["red hen"] * 4, ["a"] * 4), end="", file=run.stdin, flush=True)
            wait_until(lambda: saved_rows() == 8, run)
            Path("m").unlink()
            run.send_signal(number)
            assert run.wait(30) == 128 + number
        finally:
            run.kill()
        assert "after 8 rows" in run.stderr.read()
    assert sc.load("m").predict(["fox", "owl"]).tolist() == ["a", "b"]


def test_memory_does_not_grow_with_the_stream():
    table, used = pa.table({"text": STREAM[0][:300], "label": STREAM[1][:300]}).to_batches(), {}

    def batches():
        for number in range(121):
            used[number] = tracemalloc.get_traced_memory()[0]
            yield table[0]

    tracemalloc.start()
    try:
        online(workers=1).fit(batches())
    finally:
        tracemalloc.stop()
    assert used[120] - used[60] < 100_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--save-every 5", "--save-every needs --online"),
        ("--online --classifier knn", "--online applies to softmax"),
        ("--online --epochs 2", "--epochs does not apply"),
        ("--online --holdout 0.2", "--holdout does not apply"),
        ("--online --validation DATA", "--validation does not apply"),
        ("--online --l2 0.1", "--l2 visits"),
        ("--online --min-df 2", "--min-df needs a dictionary"),
        ("--online --term-weights class", "--term-weights class needs"),
        ("--online --text text --features number", "--text or --features"),
        ("--online --resume", "--resume does not apply"),
        ("--online --dry-run", "--online is not part"),
        ("--online --features number --hash-bits 9", "--hash-bits applies to text"),
    ],
)
def test_what_one_pass_cannot_do_is_refused(cli, corpus_file, arguments, message):
    words = [corpus_file if word == "DATA" else word for word in arguments.split()]
    assert message in cli("train", corpus_file, "-o", "m", *words, status=2).stderr


def test_the_library_refuses_it_too(corpus):
    with pytest.raises(sc.OptionError, match="needs an output"):
        online(save_every=5).fit(*corpus)
    with pytest.raises(sc.OptionError, match="one pass"):
        sc.tune(*corpus, online=True)


def test_a_stored_online_model_keeps_its_answers_and_goes_on():
    model = sc.load(Path(__file__).parent / "saved/online.model")
    assert model.predict_proba(["w400 w401 w7"])[0] == pytest.approx(
        [0.986316, 0.002723, 0.010961], abs=1e-5
    )
    assert online().fit(*STREAM, start_from=model).model_.training["rows_in_all"] == 3300


def test_updates_count_and_name_terms_as_one_pass_over_all_would():
    model = sc.SoftmaxClassifier(char_ngrams="none").fit(STREAM[0][:100], STREAM[1][:100])
    for first in range(100, 400, 20):
        model.partial_fit(STREAM[0][first : first + 20], STREAM[1][first : first + 20])
    oracle = CountVectorizer(ngram_range=(1, 2), binary=True)
    counts = oracle.fit_transform(STREAM[0][:400]).getnnz(axis=0)
    model.save("m")
    encoder = sc.load("m").model_.encoder
    names = encoder.name_columns(np.arange(encoder.width))
    found = dict(zip(names, encoder.document_frequency, strict=True))
    assert encoder.term_weights is not None
    assert found == dict(zip(oracle.get_feature_names_out(), counts, strict=True))
    assert np.array_equal(model.predict_proba(TEST[0]), sc.load("m").predict_proba(TEST[0]))


def test_updates_in_place_equal_those_of_a_model_that_is_loaded_each_time():
    kept = reloaded = sc.SoftmaxClassifier().partial_fit(STREAM[0][:30], STREAM[1][:30])
    for first in range(30, 300, 30):
        reloaded.save("m")
        rows = STREAM[0][first : first + 30], STREAM[1][first : first + 30]
        kept, reloaded = kept.partial_fit(*rows), sc.load("m").partial_fit(*rows)
    assert np.array_equal(kept.coef_, reloaded.coef_)
    assert np.array_equal(kept.intercept_, reloaded.intercept_)


def test_an_update_takes_memory_for_its_batch_and_not_for_the_model():
    texts = [" ".join(f"t{row}x{n}" for n in range(100)) for row in range(3000)]
    model = sc.SoftmaxClassifier().partial_fit(texts, STREAM[1]).partial_fit(["new"], ["c0"])
    tracemalloc.start()
    model.partial_fit(["some more words"], ["c1"]).predict(["words"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.model_.encoder.width > 590_000 > peak


def test_an_update_changes_no_copy_and_no_lazy_prediction():
    model = sc.SoftmaxClassifier().partial_fit(*STREAM).partial_fit(*STREAM)
    lies = STREAM[0], STREAM[1][::-1]
    before, twin = model.predict_proba(TEST[0][:5]), copy.copy(model)
    model.partial_fit(*lies)
    assert np.array_equal(twin.predict_proba(TEST[0][:5]), before)
    before = model.predict_proba(TEST[0][:5])
    lazy = model.predict_proba(dask.bag.from_sequence(TEST[0][:5], npartitions=1))
    model.partial_fit(*lies)
    assert np.array_equal(lazy.compute(scheduler="sync"), before)


def test_a_batch_with_a_bad_row_changes_nothing(stream_file):
    model = sc.SoftmaxClassifier().partial_fit(*TEST)
    before = model.predict_proba(TEST[0][:5])
    stream_file.write_text(stream_file.read_text() + "{\n")
    with pytest.raises(sc.DataError, match="line 3001"):
        model.partial_fit(sc.read(stream_file))
    assert np.array_equal(model.predict_proba(TEST[0][:5]), before)


def test_a_dictionary_stops_growing_when_memory_is_full(monkeypatch, caplog):
    monkeypatch.setattr("streamclf.budget.Budget.max_features", lambda *_: 500)
    model = sc.SoftmaxClassifier()
    with caplog.at_level(logging.WARNING):
        model.partial_fit(*STREAM).partial_fit(*TEST)
    assert model.model_.encoder.width == 500
    assert caplog.text.count("new terms are left out") == 1
