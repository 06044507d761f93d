import json

import pytest
from helpers import batches, read_rows
from hypothesis import given
from hypothesis import strategies as st

import streamclf as sc
from streamclf.readers.formats import json_lines

VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "x"]), inner)
    ),
    max_leaves=6,
)


@pytest.fixture
def file(tmp_path):
    def write(*lines):
        (path := tmp_path / "rows.jsonl").write_bytes("\n".join(lines).encode())
        return path

    return write


@given(
    st.lists(st.tuples(st.text(max_size=150), VALUES, VALUES), min_size=1),
    st.booleans(),
    st.integers(30, 2000),
)
def test_rows_equal_those_of_pythons_parser(file, rows, ascii_only, block_bytes):
    lines = [
        json.dumps({"a": a, "text": t, "b": b, "label": "x"}, ensure_ascii=ascii_only)
        for t, a, b in rows
    ]
    assert read_rows(file(*lines), block_bytes) == [(text, "x") for text, _, _ in rows]


@given(st.data())
def test_a_damaged_line_is_bad_exactly_when_python_says_so(file, data):
    whole = '{"text": "a\\n\\u00e9", "x": [{"y": null}, [], true], "label": "b"}'
    for _ in range(8):
        cut = data.draw(st.integers(0, len(whole) - 1))
        line = whole[:cut] + data.draw(st.sampled_from(["", *'"\\{}[],: x'])) + whole[cut + 1 :]
        try:
            json.loads(line)
            is_sound = True
        except ValueError:
            is_sound = False
        rows = read_rows(file(whole, line, whole), skip_bad_rows=True)
        assert [row is not None for row in rows] == [True, is_sound, True]


def test_labels_are_kept_as_written(file):
    labels = [
        "1",
        '"1"',
        "1.0",
        "-1",
        "9000000000",
        "true",
        '"NA"',
        "null",
        '" spam "',
        "NaN",
        '""',
    ]
    rows = read_rows(file(*(f'{{"text": "t", "label": {label}}}' for label in labels)))
    assert [label for _, label in rows] == [
        "1",
        "1",
        "1.0",
        "-1",
        "9000000000",
        "true",
        "NA",
        None,
        "spam",
        None,
        None,
    ]


def test_half_a_surrogate_pair_does_not_stop_the_job(file):
    rows = read_rows(file(r'{"text": "a\ud83d b \ud83d\udc4d", "label": "x", "other": "\udc00"}'))
    assert rows == [("a\ufffd b 👍", "x")]


def test_nested_fields_any_case_and_joined_columns(file):
    path = file(
        '\ufeff{"Post": {"title": "a", "body": "b"}, "meta.tag": "x"}\r',
        "",
        '{"Post": {"body": "c"}}',
    )
    assert read_rows(path, text=["post.title", "post.body"], label="meta.tag") == [
        ("a\nb", "x"),
        ("\nc", None),
    ]


def test_lists_are_several_labels(file):
    lines = [
        json.dumps({"text": "t", "label": label}) for label in (["b", "a", "b"], [], "c", None)
    ]
    assert [label for _, label in read_rows(file(*lines))] == [["a", "b"], [], ["c"], None]


@pytest.mark.parametrize("block_bytes", [50, 1 << 20])
def test_a_bad_line_is_named(file, block_bytes):
    good = '{"text": "t", "label": "x"}'
    path = file(*[good] * 20, "", '{"text": "t", "label": ', good)
    with pytest.raises(sc.DataError, match=r"rows.jsonl, line 22: .*skip_bad_rows=True"):
        read_rows(path, block_bytes)


def test_a_missing_field_lists_the_others(file):
    with pytest.raises(sc.DataError, match=r"found 'text', 'labels'\. Did you mean 'labels'"):
        read_rows(file('{"text": "t", "labels": "x"}'))


@pytest.mark.parametrize(
    "text", ['[{"text": "t", "label": "x"}]', '{\n"text": "t",\n"label": "x"\n}']
)
def test_plain_json_that_is_called_json_lines_is_explained(file, text):
    with pytest.raises(sc.DataError, match="not JSON Lines"):
        read_rows(file(text), format="jsonl")


def test_embeddings_and_ids(file):
    path = file('{"v": [1, 2.5], "n": 7, "label": "x"}', '{"v": [3e0, null], "n": 8, "label": "y"}')
    [batch] = batches(path, features="v", id="n")
    assert str(batch.inputs.tolist()) == "[[1.0, 2.5], [3.0, nan]]"
    assert batch.ids.to_pylist() == [7, 8]


def test_ids_that_only_look_like_numbers_stay_text(file):
    path = file(*['{"text": "t", "n": 7}'] * 60, '{"text": "t", "n": "007"}')
    assert batches(path, labelled=False, id="n")[0].ids[-1].as_py() == "007"


def test_a_row_past_the_limit_is_refused(file):
    path = file('{"text": "t", "label": "x"}', json.dumps({"text": "t" * 300_000, "label": "x"}))
    assert len(read_rows(path, 1000, 400_000)) == 2
    with pytest.raises(sc.DataError, match="line 2: a row is longer"):
        read_rows(path, 1000, 100_000)


def write_shards(folder, rows, size):
    for start in range(0, len(rows), size):
        lines = "".join(json.dumps(row) + "\n" for row in rows[start : start + size])
        (folder / f"{size}-{start:05}.jsonl").write_text(lines)
    return folder / f"{size}-*"


@pytest.mark.parametrize("shard_rows", [1, 3, 99])
@pytest.mark.parametrize("block_bytes", [20, 1 << 20])
def test_fields_may_come_late_or_in_another_case(tmp_path, shard_rows, block_bytes):
    rows = [{"n": 1}] * 3 + [{"Été": "a"}, {" ÉTÉ": "b"}, {"ÉTÉ": "no", "été": "c", "Label": "x"}]
    path = write_shards(tmp_path, rows, shard_rows)
    expected = [("", None)] * 3 + [("a", None), ("b", None), ("c", "x")]
    assert read_rows(path, block_bytes, text="été") == expected
    assert sc.read(path, text="été").has_labels()
    with pytest.raises(sc.DataError, match="Did you mean 'Label'"):
        read_rows(path, block_bytes, text="été", label="lable")


@pytest.mark.parametrize("shard_rows", [7000, 40_000])
def test_all_features_are_those_of_all_rows(tmp_path, shard_rows):
    rows = [{"a": 1, "o": None}] * 30_000 + [{"A": 2, "o": {"b": 3}, "c": 4, "C": 5}]
    last = batches(write_shards(tmp_path, rows, shard_rows), labelled=False, features="all")[-1]
    assert last.inputs[-1].tolist() == [2, 3, 4, 5]


def test_rows_may_have_thousands_of_different_keys(file, monkeypatch):
    monkeypatch.setattr(json_lines, "_MOST_NAMES", 1000)
    lines = [json.dumps({f"k{number}": 1, "Text": "t", "label": "x"}) for number in range(3000)]
    assert read_rows(file(*lines)) == [("t", "x")] * 3000
    assert read_rows(file(*lines), text="K2999")[-1] == ("1", "x")
    with pytest.raises(sc.DataError, match="over 1,000 different fields"):
        batches(file(*lines), features="all")


def test_two_inexact_spellings_in_a_row_are_ambiguous(file):
    with pytest.raises(sc.DataError, match="line 1: several fields are named 'text'"):
        read_rows(file('{"Text": "a", "TEXT": "b", "label": "x"}'))


@given(
    st.lists(st.tuples(st.text(max_size=30), VALUES), min_size=1, max_size=6),
    st.sampled_from([None, 0, 2]),
    st.integers(1, 300),
)
def test_an_array_gives_the_rows_of_pythons_parser(file, rows, indent, block_bytes):
    objects = [{"other": other, "text": text, "label": "x"} for text, other in rows]
    expected = [(text, "x") for text, _ in rows]
    assert read_rows(file(json.dumps(objects, indent=indent)), block_bytes) == expected
    assert read_rows(file(*(json.dumps(o, indent=1) for o in objects)), block_bytes) == expected


def test_an_array_on_one_line_is_streamed(file):
    path = file(json.dumps([{"text": "some words", "label": "x"}] * 40_000))
    sizes = [len(batch) for batch in batches(path, 100_000, 1000)]
    assert sum(sizes) == 40_000 and max(sizes) < 3000


@pytest.mark.parametrize("block_bytes", [7, 1000])
def test_faults_in_an_array_are_placed(file, block_bytes):
    good = '{"text": "t",\n "label": "x"},'
    with pytest.raises(sc.DataError, match="line 6: the row is not"):
        read_rows(file("[", good, good, "null,", good[:-1], "]"), block_bytes)
    with pytest.raises(sc.DataError, match="cut short"):
        read_rows(file("[", good, good), block_bytes, skip_bad_rows=True)
