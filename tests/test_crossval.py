"""Cross-validation: who shares a fold, that no label crosses one, and what comes out."""

import csv
import json
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta, timezone
from email.utils import format_datetime

import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from helpers import job_folders, json_lines, make_corpus, write_csv, write_jsonl
from sklearn import metrics
from sklearn.neighbors import KNeighborsClassifier

import streamclf as sc
from streamclf.execution.crossval import units
from streamclf.execution.crossval.dealing import Dealt
from streamclf.execution.crossval.roster import Roster
from streamclf.execution.reduce import shuffle
from streamclf.store.workspace import Workspace

QUICK = {"epochs": 2, "char_ngrams": "none"}
FIELDS = ["row", "fold", "label", "label_probability", "predicted_label", "probability"]


def run(*data, **options):
    """The result, and the records as columns."""
    result = sc.crossval(*data, output="answers.parquet", **options)
    columns = pq.read_table("answers.parquet").to_pydict()
    return result, {name: np.array(own, object) for name, own in columns.items()}


def folds_by(keys, folds):
    found = defaultdict(set)
    for key, fold in zip(keys, folds, strict=True):
        found[key].add(fold)
    return found


def make_table(rows, seed=0):
    """Only a pair of its columns tells the label."""
    random = np.random.default_rng(seed)
    shop, day = random.integers(4, size=(2, rows))
    notes, _ = make_corpus(rows, seed=seed)
    columns = {"shop": [f"s{n}" for n in shop], "day": [f"d{n}" for n in day], "note": notes}
    labels = ((shop + day) % 2 ^ (random.random(rows) < 0.1)).tolist()
    return pa.table(columns | {"amount": random.normal(size=rows)}), labels


def test_the_figures_are_those_of_the_records(cli, corpus_file):
    arguments = "--id", "number", "--epochs", 1, "--folds", 3, "-o", "answers.jsonl", "--json"
    result = json.loads(cli("crossval", corpus_file, *arguments, "--min-df", 60).stdout)
    with open("answers.jsonl") as file:
        rows = json_lines(file.read())
    assert list(rows[0]) == ["row", "number", *FIELDS[1:]]
    assert [row["row"] for row in rows] == [row["number"] for row in rows] == list(range(900))
    for fold, figures in [(None, result), *enumerate(result["folds"])]:
        own = [row for row in rows if fold in (None, row["fold"])]
        truth, guesses, chances = (
            [row[name] for row in own] for name in np.take(FIELDS, [2, 4, 3])
        )
        assert figures["rows"] == len(own)
        assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(truth, guesses))
        assert figures["macro_f1"] == pytest.approx(
            metrics.f1_score(truth, guesses, average="macro")
        )
        assert figures["log_loss"] == pytest.approx(-np.log(chances).mean(), 1e-4)
    accuracies = [fold["accuracy"] for fold in result["folds"]]
    assert 0.5 < result["accuracy"] < 1
    assert result["spread"]["accuracy"]["deviation"] == pytest.approx(np.std(accuracies, ddof=1))


def test_folds_are_stratified_and_copies_share_one():
    texts, _ = make_corpus(600)
    labels = ["rare"] * 10 + ["some"] * 90 + ["many"] * 500
    texts, labels = texts + texts[::6], labels + ["many"] * 100  # some copies have another label
    _, rows = run(texts, labels, **QUICK)
    assert {len(own) for own in folds_by(texts, rows["fold"]).values()} == {1}
    for label in set(labels):
        counts = np.bincount(rows["fold"][rows["label"] == label].astype(int), minlength=5)
        assert np.ptp(counts) <= 1
    assert (run(texts, labels, seed=1, **QUICK)[1]["fold"] != rows["fold"]).mean() > 0.5


def test_blocks_and_merges_play_no_part_in_the_folds(block_bytes, monkeypatch, corpus):
    _, whole = run(*corpus, **QUICK, folds=3)
    block_bytes(16_000)
    monkeypatch.setattr(shuffle, "FAN_IN", 4)
    result, cut = run(*corpus, **QUICK, folds=3)
    assert (whole["fold"] == cut["fold"]).all()
    assert result["accuracy"] > 0.9


def test_folds_are_even_when_the_units_fill_many_slabs(block_bytes):
    block_bytes(300)
    numbers = np.random.default_rng(0).normal(size=(300, 1))
    labels = np.arange(300) % 10
    _, rows = run(numbers, labels, classifier="knn", folds=2)
    assert set(Counter(zip(labels, rows["fold"], strict=True)).values()) == {15}


@pytest.mark.parametrize("kind", ["text", "tail", "balanced", "several", "table", "knn"])
def test_a_folds_labels_never_reach_its_model(kind, monkeypatch):
    def in_turn(job, ground, options, seed):
        """Folds that do not follow the labels."""
        classes = ground.model.classes
        counts = np.zeros((len(classes), 2), int)
        for block in ground.scan.blocks:
            roster = Roster(job.workspace, block.name)
            roster.set_folds(folds := (block.first_row + roster["places"]) % 2)
            offsets, labels = roster.labels(classes)
            np.add.at(counts, (labels, folds.repeat(np.diff(offsets))), 1)
        return Dealt(ground.scan.stats.rows, counts, np.full(2, ground.scan.stats.rows // 2))

    monkeypatch.setattr("streamclf.execution.crossval.run.stratify", in_turn)
    data, labels = make_corpus(2400, 300 if kind == "tail" else 3, signal=0.1)
    data, labels = make_table(2400) if kind == "table" else (data, labels)
    labels = [[own, f"m{n % 5}"] for n, own in enumerate(labels)] if kind == "several" else labels
    options = {"classifier": "knn"} if kind == "knn" else QUICK
    options = options | ({"class_weight": "balanced"} if kind == "balanced" else {})
    options = options | ({"memory": "400MB"} if kind == "tail" else {})
    spoiled = [labels[n] if n % 2 else labels[n % 7 * 390] for n in range(len(labels))]
    before, after = (run(data, own, folds=2, **options)[1] for own in (labels, spoiled))
    assert (before["probability"][::2] == after["probability"][::2]).all()
    assert (before["probability"][1::2] != after["probability"][1::2]).any()


def test_random_labels_cannot_be_learned_from_copies_or_rare_words():
    texts, _ = make_corpus(1000, vocabulary=5000, signal=0)
    labels = np.random.default_rng(0).integers(2, size=1000).tolist()
    result = sc.crossval(texts * 2, labels * 2, **QUICK)
    assert 0.44 < result["roc_auc"] < 0.56


@pytest.mark.parametrize("change", ["id", "case", "case alone"])
def test_copies_in_a_table_are_told_by_what_the_model_reads(change):
    table, _ = make_table(1200)
    labels = np.random.default_rng(1).integers(2, size=1200).tolist() * 2
    shouted = table.set_column(2, "note", pc.utf8_upper(table["note"]))
    table = pa.concat_tables([table, table if change == "id" else shouted])
    table = table.select(["note"]) if change == "case alone" else table
    table = table.append_column("id", pa.array(range(2400))) if change != "case" else table
    _, rows = run(table, labels, classifier="knn", folds=2)
    assert (rows["fold"][:1200] == rows["fold"][1200:]).all()
    # Training holds rows out by the same rule, or it would see that it had learned these labels.
    model = sc.SoftmaxClassifier(**QUICK).fit(table, labels)
    assert max(epoch["accuracy"] for epoch in model.history_) < 0.65


def test_a_tables_fold_is_answered_as_by_a_model_of_the_other_rows():
    table, labels = make_table(1500)
    result, rows = run(table, labels, folds=2, **QUICK)
    tested, labels = rows["fold"] == 1, np.array(labels)
    model = sc.SoftmaxClassifier(**QUICK).fit(table.filter(~tested), labels[~tested])
    expected = model.predict_proba(table.filter(tested))[np.arange(750), labels[tested]]
    np.testing.assert_allclose(rows["label_probability"][tested].astype(float), expected, 1e-4)
    assert result["accuracy"] > 0.8
    assert all(own["text"] == table["note"][own["row"]].as_py() for own in result["suspects"])


def test_text_that_is_encoded_once_is_answered_much_as_by_a_model_of_the_other_rows():
    texts, labels = map(np.array, make_corpus(3000, signal=0.1))
    _, rows = run(texts, labels, folds=2, **QUICK)
    tested = rows["fold"] == 0
    model = sc.SoftmaxClassifier(**QUICK).fit(texts[~tested], labels[~tested])
    expected = model.predict_proba(texts[tested]).max(axis=1)
    assert np.abs(rows["probability"][tested] - expected).mean() < 0.04


@pytest.mark.parametrize("k", [5, 41])
def test_neighbours_are_those_of_brute_force(k):
    numbers = np.random.default_rng(0).normal(size=(400, 4))
    labels = (numbers[:, 0] + numbers[:, 1] ** 2 > 1).astype(int)
    _, rows = run(numbers, labels, classifier="knn", k=k, folds=3)
    for tested in (rows["fold"] == fold for fold in range(3)):
        oracle = KNeighborsClassifier(k).fit(numbers[~tested], labels[~tested])
        expected = oracle.predict_proba(numbers[tested])[np.arange(tested.sum()), labels[tested]]
        np.testing.assert_allclose(rows["label_probability"][tested].astype(float), expected, 1e-6)


def test_groups_stay_together_and_so_do_their_copies(tmp_path):
    texts, labels = make_corpus(600)
    authors = [None if n % 50 == 0 else f"a{n // 6}" for n in range(600)]
    texts[301:331:6] = texts[1:31:6]
    texts[5::18] = ["thanks"] * len(texts[5::18])  # which is too common to tie its authors
    path = write_jsonl(tmp_path / "posts.jsonl", texts, labels, author=authors)
    result, rows = run(sc.read(path), group="author", **QUICK)
    assert {key for key, own in folds_by(authors, rows["fold"]).items() if len(own) > 1} == {None}
    assert {key for key, own in folds_by(texts, rows["fold"]).items() if len(own) > 1} == {"thanks"}
    assert all(110 <= fold["rows"] <= 130 for fold in result["folds"])


def test_groups_that_copies_tie_all_together_are_parted_with_a_warning(caplog):
    texts, labels = make_corpus(200)
    groups = np.append(np.arange(200), np.arange(200) + 1) % 20
    _, rows = run(texts * 2, labels * 2, group=groups, folds=2, **QUICK)
    assert {len(own) for own in folds_by(groups, rows["fold"]).values()} == {1}
    assert "copies may be in several" in caplog.text


@pytest.mark.parametrize("keyword", ["group", "time"])
@pytest.mark.parametrize("kind", ["frame", "index", "bag", "iterator"])
def test_a_column_that_no_part_has_is_named(kind, keyword):
    texts, labels = make_corpus(40)
    frame = pa.table({"text": texts, "label": labels, "author": range(40)}).to_pandas()
    data = {
        "frame": lambda: dd.from_pandas(frame, 2),
        "index": lambda: dd.from_pandas(frame.set_index(frame.pop("author").rename("autor")), 2),
        "bag": lambda: db.from_sequence(frame.to_dict("records"), npartitions=2),
        "iterator": lambda: iter(frame.to_dict("records")),
    }[kind]()
    with pytest.raises(sc.DataError, match="no column 'autor'; found 'text', 'label'"):
        sc.crossval(data, **{keyword: "autor"})


def test_a_group_may_be_missing_from_some_partitions_but_not_from_all_rows():
    texts, labels = make_corpus(80, classes=2)
    records = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    with pytest.raises(sc.DataError, match="'author' is blank or missing in every row"):
        sc.crossval([own | {"author": " "} for own in records], group="author")
    records[40:] = [own | {"author": n // 10} for n, own in enumerate(records[40:])]
    _, rows = run(db.from_sequence(records, npartitions=2), group="author", folds=2, **QUICK)
    assert all(len(set(own)) == 1 for own in rows["fold"][40:].reshape(4, 10))


@pytest.mark.parametrize("kind", [int, bool])
def test_values_in_memory_keep_their_type_and_may_stand_beside_a_corpus(kind, tmp_path):
    texts, labels = make_corpus(100, classes=2, signal=0)
    labels, groups = [kind(1000 * (own == "c1")) for own in labels], np.arange(100) // 10
    corpus = sc.read(pa.table({"text": texts, "label": labels}))
    result, rows = run(corpus, group=groups, folds=2, report="a.html", **QUICK)
    assert {len(own) for own in folds_by(groups, rows["fold"]).values()} == {1}
    first = result["suspects"][0]
    assert first["label"] == labels[first["row"]]
    assert type(first["label"]) is type(first["predicted_label"]) is kind
    assert f"<td>{kind(1000)}</td>" in (tmp_path / "a.html").read_text()


def test_rows_that_are_alike_by_nature_are_no_copies(caplog):
    table, labels = make_table(16 * units._COMMONPLACE * 4)
    assert sc.crossval(table.select(["shop", "day"]), labels, folds=2)["accuracy"] > 0.8
    assert "Only 16 rows differ" in caplog.text


@pytest.mark.parametrize(
    "written",
    [
        lambda day: str(day.toordinal()),
        date.isoformat,
        lambda day: day.strftime("%d/%m/%Y"),
        lambda day: day.strftime("%d %b %Y"),
        lambda day: f"{day - timedelta(1)}T23:00-14:00" if day.day % 2 else f"{day}T00:00+14:00",
    ],
)
def test_time_tests_on_later_rows_only(written, tmp_path):
    days = np.random.default_rng(0).integers(40, size=400)
    texts, labels = make_corpus(400, classes=2)
    dates = [written(date(2024, 1, 1) + timedelta(int(day))) for day in days]
    table = [("text", "label", "day"), *zip(texts, labels, dates, strict=True)]
    result, rows = run(sc.read(write_csv(tmp_path / "a.csv", table)), time="day", folds=3, **QUICK)
    folds = np.array([-1 if fold is None else fold for fold in rows["fold"]])
    assert result["rows_only_trained_on"] == np.sum(folds < 0) == 400 - result["rows"]
    assert set(rows["probability"][folds < 0]) == {None}
    assert all(80 <= count <= 120 for count in np.bincount(folds + 1))
    if "T" in dates[0]:  # an even day's time is then before that of the day before
        days = np.where([own.endswith("+14:00") for own in dates], days - 1.1, days)
    assert all(days[folds < fold].max() < days[folds == fold].min() for fold in range(3))
    model = sc.SoftmaxClassifier(**QUICK).fit(
        *(np.array(own)[folds < 1] for own in (texts, labels))
    )
    expected = model.predict_proba(np.array(texts)[folds == 1]).max(axis=1)
    np.testing.assert_allclose(rows["probability"][folds == 1].astype(float), expected, 1e-4)


def moment(step):
    """Steps of ten minutes, each in another zone than the one before."""
    zone = timezone(timedelta(hours=[5.5, -4, 0][step % 3]))
    return (datetime(2024, 3, 1, tzinfo=UTC) + timedelta(minutes=10 * step)).astimezone(zone)


SPELLINGS = {
    "spaces": lambda step: f" {moment(step).isoformat()}" + " " * (step == 7),
    "short offset": lambda step: f"{moment(step):%Y-%m-%d %H:%M:%S %z}",
    "e-mail": lambda step: format_datetime(moment(step)),
    "milliseconds": lambda step: f"2024-03-01 12:00:00.{step:03}",
    "03.2024": lambda step: f"{step % 12 + 1:02}.{2020 + step // 12}",
    "2024/3": lambda step: f"{2020 + step // 12}/{step % 12 + 1}",
    "decimal point": lambda step: f"{step / 4 + 0.2024:.4f}",
    "decimal comma": lambda step: f"{step / 4:.2f}".replace(".", ","),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_are_put_in_order_however_they_are_written(spelling, tmp_path):
    steps = np.random.default_rng(0).permutation(60)
    times = ["NA", *map(SPELLINGS[spelling], steps.tolist())]
    lines = [f"word{n};{n % 2};{time}\n" for n, time in enumerate(times)]
    (tmp_path / "a.csv").write_text("text;label;when\n" + "".join(lines))
    _, rows = run(sc.read("a.csv", skip_bad_rows=True), time="when", folds=2, classifier="knn")
    assert rows["fold"][1:].tolist() == [[None, 0, 1][step // 20] for step in steps]


def test_one_slip_among_months_does_not_make_numbers_of_them():
    months = ["13.2021", *map(SPELLINGS["03.2024"], range(59))]
    with pytest.raises(sc.DataError, match="mixes ways to write a time"):
        sc.crossval(*make_corpus(60), time=months)


@pytest.mark.parametrize("classifier", ["softmax", "knn"])
@pytest.mark.parametrize("columns", [{"text": "note", "features": "amount"}, {"features": "all"}])
def test_a_text_column_may_begin_after_the_first_period(columns, classifier):
    texts, labels = make_corpus(300, classes=2, signal=0.6)
    days = np.random.default_rng(0).permutation(300)
    table = pa.table({"note": np.where(days < 110, "", texts), "amount": days % 3, "label": labels})
    options = {"classifier": classifier, "folds": 2, "ngrams": 1}
    result = sc.crossval(sc.read(table, **columns), time=days, **options)
    without_text, with_text = (fold["accuracy"] for fold in result["folds"])
    assert without_text < 0.65
    assert with_text > 0.8 or classifier == "knn"  # to which the blank texts are the nearest


def test_only_rows_without_a_time_are_skipped(tmp_path):
    texts, labels = make_corpus(60, classes=2)
    for written in ("{}", "2024-0{}", "2024-01-01T0{}:00Z"):
        times = ["soon", "", *(written.format(n % 3 + 1) for n in range(58))]
        path = write_jsonl(tmp_path / "a.jsonl", texts, labels, when=times)
        result = sc.crossval(sc.read(path, skip_bad_rows=True), time="when", folds=2, **QUICK)
        assert (result["rows_skipped"], result["rows_only_trained_on"]) == (2, 20)


def test_wrong_labels_are_found_and_shown_as_text(cli, tmp_path, block_bytes):
    block_bytes(20_000)
    texts, labels = make_corpus(900, signal=0.6)
    wrong = range(3, 900, 100)
    for row in wrong:
        texts[row], labels[row] = f"<b>\x1b{texts[row]}", "c1" if labels[row] == "c0" else "c0"
    path = write_jsonl(tmp_path / "a.jsonl", texts, labels, key=[f"k{n}" for n in range(900)])
    arguments = "--id", "key", "--report", "a.html", "--summary", "a.json", "--folds", 3
    goal = "--positive", "c2", "--precision", 0.9, "--char-ngrams", "none", "--epochs", 3
    printed = cli("crossval", path, *arguments, *goal).stdout
    result, page = json.loads((tmp_path / "a.json").read_text())["metrics"], tmp_path / "a.html"
    found = {(own["row"], own["id"], own["text"]) for own in result["suspects"][: len(wrong)]}
    assert found == {(row, f"k{row}", texts[row]) for row in wrong}
    assert "k103" in printed and "over 3 folds" in printed and "\x1b" not in printed
    assert result["threshold"]["reached"] and "reaches precision 0.9" in printed
    assert "&lt;b&gt;" in page.read_text() and "Fold 2" in page.read_text()
    assert not job_folders(tmp_path)


def test_several_labels_in_a_row():
    texts, labels = make_corpus(600, signal=0.5)
    lists = [[] if n == 0 else [own, "odd"] if n % 2 else [own] for n, own in enumerate(labels)]
    result, rows = run(texts, lists, folds=3, char_ngrams="none", positive="odd", recall=0.5)
    assert rows["label"].tolist() == lists and rows["label_probability"][0] is None
    sets = [
        [[name in own for name in ("c0", "c1", "c2", "odd")] for own in rows[field]]
        for field in ("label", "predicted_labels")
    ]
    assert result["micro_f1"] == pytest.approx(metrics.f1_score(*sets, average="micro"))
    is_missed = [not set(a) <= set(b) for a, b in zip(lists, rows["predicted_labels"], strict=True)]
    assert (rows["label_probability"][1:] < 0.5).tolist() == is_missed[1:]
    assert [fold["rows"] for fold in result["folds"]] == pytest.approx([200] * 3, abs=2)


def test_every_row_has_a_record(cli, tmp_path, block_bytes):
    block_bytes(4000)
    texts, labels = make_corpus(300)
    labels[:100] = [None] * 100
    path = write_jsonl(tmp_path / "a.jsonl", texts, labels, key=["=a", *range(1, 300)])
    path.write_text(path.read_text() + "{broken\n")
    arguments = "--id", "key", "--skip-bad-rows", "--epochs", 1, "--folds", 2, "--json"
    result = json.loads(cli("crossval", path, *arguments, "-o", "a.csv").stdout)
    assert (result["rows"], result["rows_without_label"], result["rows_skipped"]) == (200, 100, 1)
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [bool(row["fold"]) for row in rows] == [False] * 100 + [True] * 200 + [False]
    assert [row["key"] for row in rows[:3]] == ["'=a", "1", "2"]


def test_only_vectors_that_owe_nothing_to_the_labels_are_taken(corpus):
    sc.Vectorizer().write(corpus[0], "texts", corpus[1])
    assert sc.crossval(sc.read("texts"), folds=2, epochs=2)["accuracy"] > 0.8
    table, labels = make_table(200)
    sc.Vectorizer().write(table, "table", labels)
    with pytest.raises(sc.OptionError, match="vectorize's output of a table"):
        sc.crossval(sc.read("table"))


def test_scratch_space_must_hold_a_folds_copy_too(corpus_file, monkeypatch):
    corpus = sc.read(corpus_file)
    for_training = sc.SoftmaxClassifier(**QUICK).estimate(corpus)["scratch_bytes"]
    monkeypatch.setattr(Workspace, "free_bytes", lambda _: for_training + 1)
    sc.SoftmaxClassifier(**QUICK).fit(corpus)
    with pytest.raises(sc.JobError, match="of scratch space"):
        sc.crossval(corpus, **QUICK)


def test_an_index_without_labels_is_refused_by_its_keyword(corpus):
    with pytest.raises(sc.OptionError, match=r"^no_label=True does not apply to crossval"):
        sc.crossval(*corpus, classifier="knn", no_label=True)


def test_a_cluster_gives_the_same_answers(tmp_path, block_bytes):
    block_bytes(30_000)
    path = write_jsonl(tmp_path / "a.jsonl", *make_corpus(900), author=[n % 90 for n in range(900)])
    jobs = [QUICK | {"group": "author"}, QUICK | {"time": "author"}, {"classifier": "knn"}]
    settings = {"folds": 2, "memory": "1GB"}
    expected = [run(sc.read(path), **settings, **own)[1] for own in jobs]
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(1, threads_per_worker=2, memory_limit="2GB", **loopback) as own, Client(own):
        for options, wanted in zip(jobs, expected, strict=True):
            np.testing.assert_equal(run(sc.read(path), **settings, **options)[1], wanted)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--folds", 13], 1, "13 folds need 13 different rows, and the data has 12"),
        (["--group", "shop"], 1, "5 folds need 5 groups, and column 'shop' has 3"),
        (["--time", "year", "--folds", 3], 1, "3 folds need 4 different dates or times"),
        (["--time", "shop"], 1, "line 2: column 'shop' holds neither a date nor a number"),
        (["--time", "day"], 1, "whether the day or the month comes first"),
        (["--time", "number"], 1, "Fold 0 cannot be trained. All 2 rows that it trains on"),
        (["--group", "missing"], 1, "no column 'missing'"),
        (["--group", "label"], 2, "--group names the label"),
        (["--group", "shop", "--time", "year"], 2, "exclude each other"),
        (["--folds", 1], 2, "--folds must be"),
        (["-k", 3], 2, "-k needs --classifier knn"),
        (["--classifier", "knn", "--epochs", 2], 2, "--epochs applies to softmax"),
        (["--positive", "c7"], 2, "which is no class"),
        (["-o", "a.csv"], 2, "is also an input"),
        (["-o", "-", "--json"], 2, "both write to standard output"),
    ],
)
def test_what_cannot_be_done_is_explained(cli, tmp_path, arguments, status, message):
    rows = [
        (text, label, f"s{n % 3}", 2020 + n % 3, f"{n % 9 + 1}/2/2024", n)
        for n, (text, label) in enumerate(zip(*make_corpus(12), strict=True))
    ]
    write_csv(tmp_path / "a.csv", [("text", "label", "shop", "year", "day", "number"), *rows])
    assert message in cli("crossval", "a.csv", *arguments, status=status).stderr
    assert not job_folders(tmp_path)
