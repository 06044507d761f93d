import math
from collections import Counter

import numpy as np
import pytest
from helpers import make_corpus, write_jsonl
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer

import streamclf as sc
from streamclf.arrays import Strings
from streamclf.features.counts import add_up, commonest_first, count_keys
from streamclf.features.terms import count_terms
from streamclf.features.tokens import Tokens, tokenise
from streamclf.kernels import hashing
from streamclf.options import TextOptions

SENTENCE = "Michael likes walking his dog in his neighborhood."
COUNTS = {"term_frequency": "count", "idf": "none"}


def weights(documents, **options):
    vectorizer = sc.Vectorizer(**options)
    row = vectorizer.fit_transform(documents)[0]
    return dict(zip(vectorizer.get_feature_names_out()[row.indices], row.data, strict=True))


def unit(values):
    length = math.hypot(*values.values())
    return pytest.approx({term: value / length for term, value in values.items()}, abs=1e-6)


def test_counts_and_presence():
    words = Counter(SENTENCE.lower().rstrip(".").split())
    assert words["his"] == 2
    assert weights([SENTENCE], ngrams=1, **COUNTS) == unit(words)
    assert weights([SENTENCE], ngrams=1, term_frequency="binary") == unit(dict.fromkeys(words, 1))
    assert "michael likes" in weights([SENTENCE])


@pytest.mark.parametrize(("idf", "total"), [("documents", 3), ("dictionary", 4)])
@pytest.mark.parametrize(("frequency", "twice"), [("count", 2), ("sublinear", 1 + math.log(2))])
def test_tf_idf(idf, total, frequency, twice):
    expected = {"red": twice * (math.log(total / 2) + 1), "fox": math.log(total) + 1}
    documents = ["red red fox", "red owl", "elk"]
    assert weights(documents, ngrams=1, idf=idf, term_frequency=frequency) == unit(expected)


def test_word_and_character_ngrams_have_their_weights():
    found = weights(["ab c"], char_ngrams=3, char_weight=0.5, ngram_weight=0.25, **COUNTS)
    pieces = dict.fromkeys(["[ ab]", "[ab ]", "[ c ]"], 0.5)
    assert found == unit({"ab": 1, "c": 1, "ab c": 0.25, **pieces})
    assert set(weights(["né"], ngrams=0, char_ngrams="2-3")) == {
        "[ n]",
        "[né]",
        "[é ]",
        "[ né]",
        "[né ]",
    }


@pytest.mark.parametrize(
    ("train", "text", "shared"),
    [
        ("电池很好用", "屏幕很好用", "好用"),
        ("とても良い電池", "画面がとても良い", "良い"),
        ("อาหารดีมาก", "บริการดีมาก", "มา"),
    ],
)
def test_scripts_without_spaces_share_features(train, text, shared):
    vectorizer = sc.Vectorizer(ngrams=1).fit([train])
    assert shared in vectorizer.get_feature_names_out()[vectorizer.transform([text]).indices]


def test_stop_words_leave_before_ngrams_are_made(tmp_path):
    assert set(weights(["The fox and the owl"], stop_words="english")) == {"fox", "owl", "fox owl"}
    (path := tmp_path / "stop.txt").write_text("# animals\nFOX\n")
    sc.Vectorizer(stop_words=path, ngrams=1).fit(["the fox"]).save("v.model")
    path.unlink()
    assert sc.load("v.model").transform(["fox", "the"]).getnnz(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("size", [300, 5000, 1 << 20])
@pytest.mark.parametrize("sublinear", [False, True])
def test_matrix_equals_scikit_learns_for_any_partitioning(block_bytes, size, sublinear):
    block_bytes(size)
    texts, _ = make_corpus(600)
    frequency = "sublinear" if sublinear else "count"
    ours = sc.Vectorizer(ngrams=3, ngram_weight=1, min_df=2, max_df=0.5, term_frequency=frequency)
    theirs = TfidfVectorizer(
        token_pattern=r"\w+",
        ngram_range=(1, 3),
        min_df=2,
        max_df=0.5,
        smooth_idf=False,
        sublinear_tf=sublinear,
    )
    matrix, expected = ours.fit_transform(texts), theirs.fit_transform(texts)
    names = ours.get_feature_names_out()
    assert sorted(names) == sorted(theirs.vocabulary_)
    assert abs(matrix - expected[:, [theirs.vocabulary_[name] for name in names]]).max() < 1e-6


@pytest.mark.parametrize("bits", [3, 20])
def test_hashed_words_get_scikit_learns_columns(bits):
    texts = [*make_corpus(50)[0], "résumé किताब never seen"]
    theirs = HashingVectorizer(n_features=2**bits, alternate_sign=False, token_pattern=r"\S+")
    ours = sc.Vectorizer(hash_bits=bits, ngrams=1, **COUNTS).fit(texts[:5])
    assert abs(ours.transform(texts) - theirs.transform(texts)).max() < 1e-6


def test_hashing_with_idf_equals_the_dictionary_where_nothing_collides():
    texts = ["red red fox", "red owl", "elk"]
    hashed, named = (sc.Vectorizer(hash_bits=bits).fit_transform(texts) for bits in (24, None))
    np.testing.assert_allclose(np.sort(hashed.data), np.sort(named.data))


@pytest.mark.parametrize("size", [1000, 40, 10])
def test_pruning_uses_global_counts(block_bytes, size):
    block_bytes(size)
    vectorizer = sc.Vectorizer(min_df=2).fit(["red fox", "red owl", "blue fox", "blue elk"])
    assert sorted(vectorizer.get_feature_names_out()) == ["blue", "fox", "red"]


def test_ties_at_the_cap_do_not_depend_on_row_order_or_blocks(block_bytes):
    texts, _ = make_corpus(300)
    forward = sc.Vectorizer(max_features=500).fit(texts)
    block_bytes(700)
    backward = sc.Vectorizer(max_features=500).fit(texts[::-1])
    assert forward.get_feature_names_out().tolist() == backward.get_feature_names_out().tolist()
    whole = sc.Vectorizer().fit(texts).document_frequency_
    assert forward.document_frequency_.tolist() == sorted(whole, reverse=True)[:500]


def test_a_small_budget_caps_the_dictionary_and_says_so(caplog):
    texts = [" ".join(f"t{row}x{n}" for n in range(300)) for row in range(1000)]
    vectorizer = sc.Vectorizer(memory="400MB").fit(texts)
    assert len(vectorizer.idf_) < 599_000
    assert "caps the dictionary" in caplog.text


@given(st.lists(st.lists(st.integers(0, 30) | st.integers(0, 2**64 - 1)), min_size=1, max_size=7))
def test_counts_add_up(parts):
    counted = [count_keys(np.array(part, np.uint64)) for part in parts]
    for number, each in enumerate(counted):
        each.sources[:] = number
    total = add_up(counted)
    keys = total.keys.tolist()
    assert list(zip(keys, total.counts, strict=True)) == sorted(
        Counter(k for p in parts for k in p).items()
    )
    assert all(key in parts[source] for key, source in zip(keys, total.sources, strict=True))


def test_counts_past_32_bits():
    part = count_keys(np.array([1, 2], np.uint64))._replace(counts=np.array([2**31, 2**33]))
    assert add_up([part, part]).counts.tolist() == [2**32, 2**34]
    assert commonest_first(np.array([3, 2**33, 70_000, 2**34])).tolist() == [3, 1, 2, 0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_df": 5}, "min_df"),
        ({"max_df": 0.1}, "max_df"),
        ({"stop_words": ["a", "b"]}, "stop_words"),
    ],
)
def test_an_empty_dictionary_names_its_cause(options, cause):
    with pytest.raises(sc.DataError, match=cause):
        sc.Vectorizer(**options).fit(["a b", "b"])


@pytest.mark.parametrize(
    "options",
    [
        {"hash_bits": 10, "min_df": 2},
        {"hash_bits": 10, "max_features": 2},
        {"hash_bits": 10, "idf": "dictionary"},
        {"ngrams": 0},
        {"ngrams": 1, "ngram_weight": 2},
        {"char_weight": 2, "char_ngrams": "none"},
        {"char_ngrams": "5-2"},
    ],
)
def test_contradictions_are_refused(options):
    with pytest.raises(sc.OptionError):
        sc.Vectorizer(**options).fit(["a b"])


def test_a_corpus_is_transformed_lazily(corpus, corpus_file, block_bytes):
    block_bytes(20_000)
    vectorizer = sc.Vectorizer().fit(sc.read(corpus_file))
    chunks = vectorizer.transform(sc.read(corpus_file)).compute(scheduler="threads")
    assert len(chunks) > 1
    assert [label for chunk in chunks for label in chunk.labels] == corpus[1]
    assert (
        sparse.vstack([chunk.matrix for chunk in chunks]) != vectorizer.transform(corpus[0])
    ).nnz == 0


@pytest.mark.parametrize("options", [[], ["--hash-bits", 18]])
def test_vectorize_writes_shards_that_scipy_and_train_read(
    cli, corpus, corpus_file, tmp_path, block_bytes, options
):
    block_bytes(30_000)
    cli("vectorize", corpus_file, "-o", "features", *options)
    shards = sorted((tmp_path / "features").glob("*.npz"))
    matrix = sparse.vstack([sparse.load_npz(shard) for shard in shards])
    assert (matrix != sc.load("features").transform(corpus[0])).nnz == 0
    assert [label for shard in shards for label in np.load(shard)["labels"]] == corpus[1]
    lines = (tmp_path / "features/dictionary.tsv").read_text().splitlines()[1:]
    assert sum(int(line.split("\t")[1]) for line in lines) == matrix.nnz

    cli("train", "features", "-o", "a.model", "--holdout", 0)
    cli("train", corpus_file, "-o", "b.model", "--holdout", 0, "--term-weights", "none", *options)
    one, other = (sc.load(name).predict_proba(corpus[0]) for name in ("a.model", "b.model"))
    np.testing.assert_allclose(one, other, atol=1e-6)
    assert sc.load("a.model").score(sc.read("features")) == sc.load("a.model").score(*corpus)


def test_a_vectoriser_is_reused_for_other_data(cli, corpus_file, tmp_path, model_file):
    cli("vectorize", corpus_file, "-o", "features", "--ngrams", 1)
    other = write_jsonl(tmp_path / "other.jsonl", ["w1 unheard", "w2"], ["c0", None])
    cli("vectorize", other, "--from", "features", "-o", "more")
    shard = tmp_path / "more/part-00000.npz"
    assert (sparse.load_npz(shard) != sc.load("features").transform(["w1", "w2"])).nnz == 0
    assert np.load(shard)["labels"].tolist() == ["c0", ""]
    assert "settled by" in cli("train", "features", "-o", "m", "--ngrams", 3, status=2).stderr
    assert "not encoded by" in cli("evaluate", model_file, "more", status=1).stderr


def test_a_block_with_more_words_than_16_bits_number_spills_whole():
    texts = [" ".join(f"w{word}" for word in range(row, 140_000, 100)) for row in range(100)]
    vectorizer = sc.Vectorizer(ngrams=1).fit(texts + texts[-1:])
    frequency = dict(
        zip(vectorizer.get_feature_names_out(), vectorizer.document_frequency_, strict=True)
    )
    assert frequency == {f"w{word}": 1 + (word % 100 == 99) for word in range(140_000)}
    tokens = tokenise(Strings.of(texts), TextOptions())
    assert np.array_equal(Tokens.unpack(tokens.pack()).word_ids, tokens.word_ids)


@example(["a b c 电池"], 1, False)
@given(st.lists(st.text("abc 电池", max_size=40), max_size=5), st.integers(1, 3), st.booleans())
def test_terms_that_share_a_bucket_are_counted_together(texts, ngrams, pieces):
    def bags(bits):
        options = TextOptions(ngrams, 2 if pieces else None, hash_bits=bits)
        counted = count_terms(tokenise(Strings.of(texts), options), options)
        keys, (offsets, terms, counts) = counted.terms.keys, counted.bags
        rows = map(slice, offsets, offsets[1:], strict=False)
        return [
            list(zip(keys[terms[row]].tolist(), counts[row].tolist(), strict=True)) for row in rows
        ]

    for crowded, roomy in zip(bags(1), bags(30), strict=True):
        assert len(dict(crowded)) == len(crowded)
        assert sum(dict(crowded).values()) == sum(dict(roomy).values())


@pytest.mark.parametrize("kept_bits", [0xFFFFF << 44, (1 << 56) - 1], ids=["buckets", "small"])
def test_keys_spread_over_the_table(kept_bits):
    keys = np.random.default_rng(0).integers(0, 1 << 64, 2000, np.uint64) & np.uint64(kept_bits)
    table = np.zeros(4001, hashing.ENTRY)
    hashing.fill_table(keys, np.ones(len(keys), np.float32), table)
    assert np.diff(np.flatnonzero(table["rank"] == 0)).max() < 100  # the longest search
