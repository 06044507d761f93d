"""Rows reach only the weights that were made for them."""

import numpy as np
import pytest
from helpers import make_corpus, write_jsonl
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.neighbors import NearestNeighbors

import streamclf as sc
from streamclf.models.linear.layout import Layout, to_pairs
from streamclf.models.linear.losses import LOSSES
from streamclf.models.linear.softmax import Softmax


@pytest.fixture
def blobs():
    labels = np.arange(240) % 3
    matrix = np.random.default_rng(0).normal(4 * np.eye(3)[labels])
    dump_svmlight_file(matrix, labels, "zero.svm", zero_based=True)
    dump_svmlight_file(matrix, labels, "one.svm", zero_based=False)
    return matrix, labels


def test_validation_rows_of_another_kind_are_refused(cli, corpus_file, tmp_path):
    (tmp_path / "v.svm").write_text("c0 900000000:1\nc1 7:1\n")
    errors = cli("train", corpus_file, "--validation", "v.svm", "-o", "m", status=1).stderr
    assert "validation data does not fit" in errors
    wide = sparse.random(9, 50, 0.5, "csr", random_state=0)
    with pytest.raises(sc.DataError, match=r"validation.*50 features"):
        sc.SoftmaxClassifier().fit(
            wide[:, :9], np.arange(9) % 2, validation=(wide, np.arange(9) % 2)
        )


@pytest.mark.parametrize(
    "other", [["--idf", "none"], ["--min-df", 3], ["--term-frequency", "binary"]]
)
def test_rows_of_another_vectoriser_are_refused(cli, corpus_file, other):
    cli("vectorize", corpus_file, "-o", "own")
    cli("vectorize", corpus_file, "-o", "other", *other)
    cli("vectorize", corpus_file, "-o", "same", "--from", "own")
    cli("train", "own", "--validation", "same", "-o", "m", "--epochs", 1)
    for command in ["train", "own", "-o", "n", "--validation"], ["evaluate", "m"], ["predict", "m"]:
        assert "not encoded by this model's" in cli(*command, "other", status=1).stderr


@pytest.mark.parametrize(("trained", "other", "shift"), [("one", "zero", 1), ("zero", "one", -1)])
@pytest.mark.parametrize("kind", [sc.SoftmaxClassifier, sc.KNeighborsClassifier])
def test_libsvm_files_that_count_differently(blobs, kind, trained, other, shift):
    kind().fit(sc.read(f"{trained}.svm"), output="m")
    model = sc.load("m")
    for use in model.predict, model.score:
        with pytest.raises(sc.DataError, match=f"{other}.svm.*index_shift={shift};"):
            use(sc.read(f"{other}.svm"))
    np.testing.assert_array_equal(
        model.predict_proba(sc.read(f"{other}.svm", index_shift=shift)),
        model.predict_proba(sc.read(f"{trained}.svm")),
    )


def test_libsvm_files_that_count_differently_are_not_trained_together(blobs):
    earlier = sc.SoftmaxClassifier().fit(one := sc.read("one.svm"))
    for data, extras in [
        (sc.read(["zero.svm", "one.svm"]), {}),
        (one, {"validation": sc.read("zero.svm")}),
        (sc.read("zero.svm"), {"start_from": earlier}),
    ]:
        with pytest.raises(sc.DataError, match="index_shift=0"):
            sc.SoftmaxClassifier().fit(data, **extras)


def test_scikit_learns_matrix_of_a_libsvm_file(blobs):
    matrix, labels = load_svmlight_file("one.svm")
    of_file = sc.SoftmaxClassifier().fit(sc.read("one.svm"))
    np.testing.assert_array_equal(
        of_file.predict_proba(matrix), of_file.predict_proba(sc.read("one.svm"))
    )
    of_matrix = sc.SoftmaxClassifier().fit(matrix, labels)
    with pytest.raises(sc.DataError, match="index_shift=-1"):
        of_matrix.score(sc.read("one.svm"))
    assert of_matrix.score(sc.read("one.svm", index_shift=-1)) == of_matrix.score(matrix, labels)


def test_an_update_learns_new_libsvm_indexes(tmp_path):
    (tmp_path / "a.svm").write_text(old := "a 1:1 2:1\nb 2:1 3:1\n" * 30)
    (tmp_path / "b.svm").write_text(old + "c 2:1 9:1\nd 2:1 5:1\n" * 30)
    earlier = sc.SoftmaxClassifier().fit(sc.read("a.svm"))
    model = sc.SoftmaxClassifier().fit(sc.read("b.svm"), start_from=earlier)
    assert model.score(sc.read("b.svm")) == 1
    assert model.coef_[2:].argmax(axis=1).tolist() == [9, 5]
    assert model.top_terms(1)["c"][0][0] == "[9]"


def test_common_sparse_columns_have_every_weight_wherever_they_stand():
    random = np.random.default_rng(0)
    labels = np.arange(8000) % 200
    signal = random.normal(random.normal(size=(200, 24))[labels], 0.5)
    noise = sparse.csr_matrix(([1.0] * 8000, (range(8000), random.integers(0, 20_000, 8000))))
    matrix = sparse.hstack([noise, signal], "csr")
    model = sc.SoftmaxClassifier(memory="400MB", scale=False).fit(matrix[:6000], labels[:6000])
    assert sparse.issparse(model.coef_)
    assert model.score(matrix[6000:], labels[6000:]) > 0.95
    expected = (matrix[:9] @ model.coef_.T).toarray() + model.intercept_
    np.testing.assert_allclose(model.decision_function(matrix[:9]), expected, atol=1e-3)


def test_class_numbers_beyond_sixteen_bits():
    layout = Layout.from_pairs(2, 70_000, 0, to_pairs(np.array([0, 1]), [69_999, 4_463]))
    model = Softmax(layout, layout.zeros(), np.ones(3, np.float32), LOSSES["softmax"])
    model.parameters[:2] = 1
    rows = sc.arrays.SparseRows.from_scipy(sparse.eye(2))
    assert model.scores(rows).argmax(axis=1).tolist() == [69_999, 4_463]


def test_an_inconsistent_sparse_matrix_is_refused():
    matrix = sparse.csr_matrix(([1.0, 1.0], [0, 7], [0, 1, 2]), shape=(2, 2))
    with pytest.raises(sc.DataError, match="inconsistent"):
        sc.SoftmaxClassifier().fit(matrix, [0, 1])


def test_small_values_beside_a_huge_one_decide_sparse_distances():
    rows, query = np.array([[1.7e9, 5, 0], [1.7e9, 0, 0], [1.7e9, 0, 3]]), [[1.7e9, 0, 1]]
    model = sc.KNeighborsClassifier(k=3).fit(sparse.csr_matrix(rows), [0, 1, 2])
    expected = NearestNeighbors(n_neighbors=3, algorithm="kd_tree").fit(rows).kneighbors(query)
    np.testing.assert_allclose(model.kneighbors(sparse.csr_matrix(query)), expected)


@pytest.mark.parametrize(
    ("entry", "text"), [("可能", "可能 可以 能力"), ("New York", "new york, new jersey")]
)
def test_a_stop_phrase_removes_only_itself(entry, text):
    stopped, plain = sc.Vectorizer(stop_words=[entry]), sc.Vectorizer()
    rest = text[len(entry) :]
    assert stopped.fit([text, entry[0], entry[1:]]).transform([entry]).nnz == 0
    assert stopped.fit([text]).vocabulary_ == plain.fit([rest]).vocabulary_


@pytest.mark.parametrize("options", [{"min_df": 3}, {"max_df": 0.5}, {"min_df": 2, "max_df": 0.9}])
def test_partial_fit_counts_terms_before_it_prunes_them(options):
    texts, labels = make_corpus(120, vocabulary=150)
    model = sc.SoftmaxClassifier(ngrams=1, **options)
    for part in range(40):
        model.partial_fit(texts[part::40], labels[part::40]).save("m")
        model = sc.load("m")
    whole = sc.Vectorizer(ngrams=1).fit(texts)
    counts = dict(zip(whole.get_feature_names_out(), whole.document_frequency_, strict=True))
    encoder = model.model_.encoder
    found = dict(
        zip(encoder.name_columns(np.arange(encoder.width)), encoder.document_frequency, strict=True)
    )
    assert found.items() <= counts.items()
    assert found.keys() >= sc.Vectorizer(ngrams=1, **options).fit(texts).vocabulary_.keys()
    assert min(found.values()) == options.get("min_df", 1)


def test_an_update_adds_the_counts_of_known_terms_however_rare(tmp_path):
    earlier = sc.SoftmaxClassifier(min_df=2, ngrams=1).fit(["a", "a", "b", "b"], [0, 0, 1, 1])
    path = write_jsonl(tmp_path / "a.jsonl", ["a c", "b d", "d"], [0, 1, 1])
    encoder = sc.SoftmaxClassifier().fit(sc.read(path), start_from=earlier).model_.encoder
    assert encoder.document_frequency.tolist() == [3, 3, 2]


def test_the_weights_of_an_update_count_against_those_of_earlier_rows(corpus):
    def accuracy_after_lies(weight):
        model = sc.SoftmaxClassifier().partial_fit(*corpus)
        return model.partial_fit(corpus[0], corpus[1][::-1], sample_weight=[weight] * 900).score(
            *corpus
        )

    assert accuracy_after_lies(1e-6) > 0.95
    assert accuracy_after_lies(1000) < 0.5


def write_inner_indexes(name, shift, ends=100):
    """Indexes 10 to 49, plus the shift. So many rows have each end."""
    pairs = [(10 if n < ends else 20 + n % 2, 49 if n < ends else 30) for n in range(200)]
    with open(name, "w") as file:
        file.writelines(f"{n % 2} {a + shift}:1 {b + shift}:1\n" for n, (a, b) in enumerate(pairs))


def test_libsvm_files_that_count_differently_and_never_use_index_0(cli, block_bytes):
    block_bytes(500)
    write_inner_indexes("zero.svm", 0)
    write_inner_indexes("one.svm", 1)
    for trained, other, shift in ("zero.svm", "one.svm", -1), ("one.svm", "zero.svm", 1):
        cli("train", trained, "-o", "m")
        refused = cli("predict", "m", other, status=1)
        assert f"--index-shift {shift};" in refused.stderr
        assert not refused.stdout
        assert not cli("filter", "m", other, "--keep", 1, "-o", "-", status=1).stdout
        online = cli("train", other, "--online", "--from", "m", "-o", "n", status=1)
        assert f"--index-shift {shift};" in online.stderr
        expected = cli("predict", "m", trained).stdout
        assert cli("predict", "m", other, "--index-shift", shift).stdout == expected
        for together in [other], ["--validation", other]:
            errors = cli("train", trained, *together, "-o", "n", status=1).stderr
            assert "Write both the same way" in errors
            assert f"--index-shift {shift}" not in errors


def test_sparse_tails_are_no_sign_of_another_count(cli):
    write_inner_indexes("a.svm", 0, ends=2)
    write_inner_indexes("b.svm", 1, ends=2)
    cli("train", "a.svm", "b.svm", "-o", "m")
    cli("train", "a.svm", "--validation", "b.svm", "-o", "m")
    cli("predict", "m", "b.svm")


def test_inputs_that_do_not_go_together_say_what_to_do(cli, blobs, tmp_path):
    (tmp_path / "a.csv").write_text("a,b,label\n1,2,0\n2,1,1\n")
    cli("train", "one.svm", "-o", "m")
    for arguments, status, message in [
        ("evaluate m a.csv --features all", 1, "as input. Give it the columns"),
        ("train a.csv one.svm --features all -o n", 1, "Write both in the same format"),
        ("train - --validation - -o n", 2, "Standard input (-) is used twice"),
        ("predict m - -", 2, "Standard input (-) is used twice"),
    ]:
        assert message in cli(*arguments.split(), status=status).stderr
