"""Models of mixed tables, through every way of training and using one."""

import pickle

import dask.dataframe
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from distributed import Client
from sklearn.metrics import pairwise_distances

import streamclf as sc


def payments(rows, seed=0):
    """Each kind of column makes some payments bad, in a way that no linear model could follow."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "amount": random.uniform(0, 1000, rows).round(2),
            "country": random.choice(["NO", "SE"], rows),
            "card": random.choice(["debit", "credit"], rows),
            "age": np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 80, rows)),
            "time": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(0, 5000, rows), "h"),
            "note": [" ".join(f"w{n}" for n in own) for own in random.integers(0, 40, (rows, 4))],
            "tags": [
                [f"t{n}" for n in random.integers(0, 9, size)] for size in np.arange(rows) % 3
            ],
        }
    )
    signs = [
        frame["amount"].between(400, 600),
        (frame["country"] == "NO") == (frame["card"] == "debit"),
        frame["age"].isna(),
        frame["time"].dt.day_of_week == 6,
        frame["note"].str.contains("w39"),
        frame["tags"].map(lambda own: "t0" in own),
    ]
    return frame, np.where(np.sum(signs, axis=0) >= 2, "bad", "good")


@pytest.fixture(scope="module")
def train():
    return payments(4000)


@pytest.fixture(scope="module")
def test():
    return payments(500, 1)


@pytest.fixture(scope="module")
def model(train):
    return sc.SoftmaxClassifier().fit(*train)


def test_every_kind_of_column_is_learned(model, train, test):
    assert model.score(*test) > 0.93
    for options in {"bins": 0}, {"pairs": 0}:
        assert sc.SoftmaxClassifier(**options).fit(*train).score(*test) < model.score(*test) - 0.04


def test_features_have_the_users_own_names(model, test):
    strongest = {name for name, _ in model.top_terms(25)["bad"]}
    wanted = {"age is missing", "time on a Sunday", "note: w39", "tags has t0"}
    assert strongest >= wanted | {"country = NO & card = debit"}
    frame = test[0][:50]
    for row, reasons in zip(
        frame.to_dict("records"), model.explain(frame).to_pylist(), strict=True
    ):
        terms = [own["term"] for own in reasons["terms"]]
        assert f"country = {row['country']}" in terms and len(set(terms)) == len(terms)
        for words in (term.split() for term in terms):
            if words[0] == "amount" and words[2:3] == ["to"] and len(words) == 4:
                assert float(words[1]) <= row["amount"] < float(words[3])


def test_every_container_and_format_gives_one_model(model, train, test, tmp_path, block_bytes):
    frame = train[0].assign(label=train[1])
    frame.to_csv("d.csv", index=False)
    frame.to_json("d.jsonl", orient="records", lines=True, date_format="iso")
    frame.to_parquet("d.parquet", row_group_size=700)
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dask.dataframe.from_pandas(frame, npartitions=3)
    expected = model.predict_proba(test[0])
    for data in "d.csv", "d.jsonl", "d.parquet", pa.table(frame), polars.from_pandas(frame), lazy:
        other = sc.SoftmaxClassifier().fit(sc.read(data, features="all"))
        np.testing.assert_array_equal(other.predict_proba(test[0]), expected)
    block_bytes(20_000)
    divided = sc.SoftmaxClassifier(epochs=1).fit(sc.read("d.csv", features="all"))
    assert divided.model_.encoder.identity == model.model_.encoder.identity


def test_a_cluster_gives_the_same_model(model, train, test, tmp_path):
    train[0].assign(label=train[1]).to_parquet("d.parquet", row_group_size=1000)
    with Client(
        n_workers=1, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    ) as client:
        other = sc.SoftmaxClassifier(scheduler=client.scheduler.address, work_dir=tmp_path)
        other.fit(sc.read("d.parquet", features="all"))
        np.testing.assert_array_equal(other.coef_, model.coef_)


def test_one_record_in_any_order_and_container(train, test):
    columns = ["amount", "country", "time", "note"]
    model = pickle.loads(pickle.dumps(sc.SoftmaxClassifier().fit(train[0][columns], train[1])))
    frame = test[0].assign(country=test[0]["country"].replace("SE", "never seen"))
    frame.loc[3, "country"] = frame.loc[4, "amount"] = None
    expected = model.predict_proba(frame)
    for at, record in enumerate(frame[:10].to_dict("records")):
        written = record | {"time": record["time"].isoformat() + "+02:00"}
        untidy = {"Amount": str(record["amount"]), "country": record["country"]}
        untidy |= {name: record[name] for name in ("note", "time")}
        for data in record, [written], untidy, frame.iloc[[at], ::-1]:
            np.testing.assert_allclose(model.predict_proba(data)[0], expected[at], rtol=1e-6)


def test_plain_numbers_are_the_matrix_model():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(2000, 3))
    frame, ring = pd.DataFrame(matrix, columns=[*"abc"]), np.hypot(*matrix.T[:2]) > 1.2
    line = matrix[:, 0] + random.logistic(size=2000) > 0
    for labels, options in (ring, {"bins": 0, "pairs": 0}), (line, {}):
        plain = sc.SoftmaxClassifier().fit(matrix, labels).coef_
        np.testing.assert_array_equal(
            sc.SoftmaxClassifier(**options).fit(frame, labels).coef_, plain
        )
    for data, options in (frame, {}), (matrix, {"bins": 16}):
        model = sc.SoftmaxClassifier(**options).fit(data, ring)
        assert model.score(matrix, ring) == model.score(data, ring) > 0.93
        assert model.n_features_in_ == 3
        assert model.partial_fit(matrix, ring).score(matrix, ring) > 0.93


def test_pairs_are_found_in_a_wide_table_and_never_in_noise():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.choice([*"ab"], (3000, 80))).add_prefix("c")
    labels = (frame["c70"] == "a") & (frame["c75"] == "a")
    flipped = labels ^ (random.random(3000) < np.where(frame["c70"] == "a", 0.05, 0.4))

    def pairs(y):
        groups = sc.SoftmaxClassifier(epochs=1).fit(frame, y).model_.encoder.plan.groups
        return [(own[0].column, own[1].column) for own in groups if len(own) == 2]

    assert pairs(flipped)[0] == (70, 75)
    assert len(pairs(random.random(3000) < 0.5)) <= 2


def test_updates_add_categories_and_words(model, train, test):
    frame, labels = payments(1500, 2)
    frame.loc[:99, "country"], frame.loc[100:199, "note"], labels[:200] = "DK", "stolen", "new"
    stepped = pickle.loads(pickle.dumps(model))
    for _ in range(5):
        stepped.partial_fit(frame, labels)
    for updated in stepped, sc.SoftmaxClassifier().fit(frame, labels, start_from=model):
        assert {"country = DK", "note: stolen"} <= {name for name, _ in updated.top_terms(4)["new"]}
        known = np.arange(model.coef_.shape[1])
        assert updated.model_.name_columns(known) == model.model_.name_columns(known)
        assert updated.score(*test) > 0.85
    with pytest.raises(sc.OptionError, match=r"bins.* was settled"):
        sc.SoftmaxClassifier(bins=3).fit(frame, labels, start_from=model)


def test_vectorize_writes_the_rows_that_training_uses(model, train, test):
    sc.Vectorizer(punctuation=True).write(train[0], "features", train[1])
    from_rows = sc.SoftmaxClassifier().fit(sc.read("features"))
    assert abs(from_rows.score(*test) - model.score(*test)) < 0.02
    vectorizer = sc.load("features")
    matrix, columns = vectorizer.transform(test[0]), vectorizer.vocabulary_
    assert (
        matrix[:, columns["country = NO"]].toarray().ravel() == (test[0]["country"] == "NO")
    ).all()


def test_the_stated_distance(train, test):
    numbers, words = ["amount"], ["country", "card"]
    index, queries = train[0][numbers + words][:300], test[0][numbers + words][:20]
    model = sc.KNeighborsClassifier(k=300).fit(index, train[1][:300])
    squares = pairwise_distances(queries[numbers], index[numbers]) ** 2 / index["amount"].var(
        ddof=0
    )
    squares += (queries[words].to_numpy()[:, None] != index[words].to_numpy()).sum(axis=2)
    np.testing.assert_allclose(model.kneighbors(queries)[0] ** 2, np.sort(squares), atol=1e-4)


def test_hashing_keeps_no_value(train, test, tmp_path):
    model = sc.SoftmaxClassifier(hash_bits=16).fit(*train, output="m")
    assert model.score(*test) > 0.9 and b"debit" not in (tmp_path / "m").read_bytes()


def test_validation_tuning_and_estimates(train, test):
    frame = train[0].assign(number=range(4000))[:1000], train[1][:1000]
    assert sc.tune(*frame, validation=test, time_limit=1).score(*test) > 0.8
    assert sc.SoftmaxClassifier().estimate(*frame)["rows"] == 1000


@pytest.mark.parametrize(
    ("estimator", "columns", "message"),
    [
        (sc.SoftmaxClassifier(ngrams=3), ["amount", "card"], "ngrams.* applies to text"),
        (sc.SoftmaxClassifier(bins=3), ["country", "card"], "bins.* applies to numbers"),
        (sc.SoftmaxClassifier(pairs=3), ["note"], "pairs.* applies to tables"),
        (sc.KNeighborsClassifier(bins=3), ["amount", "card"], "applies to softmax"),
        (sc.SoftmaxClassifier(online=True, bins=3), ["amount"], "online"),
    ],
)
def test_no_option_is_ignored(train, estimator, columns, message):
    with pytest.raises(sc.OptionError, match=message):
        estimator.fit(train[0][columns], train[1])


def test_blank_texts_are_not_every_row_s_neighbours():
    def table(seed):
        random = np.random.default_rng(seed)
        labels = random.integers(3, size=600)
        words = np.array([f"word{n}" for n in range(300)])
        notes = [" ".join(random.choice(words, 8)) for _ in labels]
        is_blank = (labels == 0) & (random.random(600) < 0.6)
        stripe = labels + 3 * random.integers(4, size=600) + random.normal(0, 0.1, 600)
        return pd.DataFrame({"x": stripe, "note": np.where(is_blank, "", notes)}), labels

    assert sc.KNeighborsClassifier().fit(*table(0)).score(*table(1)) > 0.75


@pytest.mark.parametrize("hash_bits", [None, 24])
def test_unknown_words_set_a_row_apart(hash_bits):
    def table(*notes):
        rows = [{"note": note, "shop": "a"} for note in notes]
        return sc.read(rows, text="note", features="shop")

    options = {"no_label": True, "ngrams": 1, "idf": "none", "hash_bits": hash_bits}
    sc.KNeighborsClassifier(**options).fit(table("thanks", "!!!"), output="m")
    queries = table("thanks", "thanks but bill me", "never seen", "")
    distances, rows = sc.load("m").kneighbors(queries, k=2)
    squares = np.take_along_axis(distances, np.argsort(rows), 1) ** 2
    np.testing.assert_allclose(squares, [[0, 1], [0.5, 1], [1, 1], [1, 0]], atol=1e-5)
