"""HTTP and FTP, from servers on loopback."""

import gzip
import io
import json
import pickle
import random
import re
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import batches, read_rows
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import FTPServer

import streamclf as sc
from streamclf import locations
from streamclf.readers.batch import Request

ROWS = [(random.Random(number).randbytes(60).hex(), "ab"[number % 2]) for number in range(400)]
TABLE = pa.table(list(zip(*ROWS, strict=True)), ["text", "label"])
JSON_LINES = "".join(json.dumps(row) + "\n" for row in TABLE.to_pylist()).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0][1:]
        server.requests.append((self.command, self.path, self.headers.get("X-Key")))
        if path not in server.files:
            return self.send_error(404)
        if status := server.failure(len(server.requests)):
            return self.send_error(status)
        body = server.files[path]
        asked = server.has_ranges and re.fullmatch(
            r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""
        )
        body = body[int(asked[1]) : int(asked[2]) + 1] if asked else body
        self.send_response(206 if asked else 200)
        self.send_header("ETag", str(hash(server.files[path])))
        if server.has_length:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setattr(locations, "_RETRY_SECONDS", (0.001,) * 3)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *arguments: None  # a reader may hang up once it has enough
    server.files, server.requests, server.failure = {"a.jsonl": JSON_LINES}, [], lambda number: 0
    server.has_ranges = server.has_length = True
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(("ranges", "length"), [(True, True), (False, True), (False, False)])
def test_any_server_will_do(web, ranges, length):
    web.has_ranges, web.has_length = ranges, length
    pq.write_table(TABLE, parquet := io.BytesIO(), 100)
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
        writer.writestr("a.jsonl", JSON_LINES)
    web.files |= {"b.parquet": parquet.getvalue(), "c.zip": archive.getvalue()}
    web.files |= {"d.jsonl.gz": gzip.compress(JSON_LINES)}
    for name in web.files:
        assert read_rows(f"{web.url}/{name}?signature=a%2Fb/", 20_000) == ROWS
    assert ("GET", "/d.jsonl.gz?signature=a%2Fb/", None) in web.requests
    assert not ranges or read_rows(f"zip://a.jsonl::{web.url}/c.zip") == ROWS
    model = sc.SoftmaxClassifier(epochs=1).fit(sc.read(f"{web.url}/a.jsonl")).model_
    assert model.training["rows"] == len(ROWS)


def test_a_compressed_file_takes_few_requests(web):
    web.files["a.txt.gz"] = gzip.compress(
        (random.Random(0).randbytes(9999).hex() + "\n").encode() * 300, 0
    )
    assert len(read_rows(f"{web.url}/a.txt.gz", labelled=False)) == 300
    assert len(web.requests) < 15


def test_a_busy_server_is_asked_again(web):
    read_rows(f"{web.url}/a.jsonl")
    for failing in range(1, len(web.requests) + 1):
        web.requests.clear()
        web.failure = {failing: 503, failing + 1: 503}.get
        assert read_rows(f"{web.url}/a.jsonl") == ROWS


@pytest.mark.parametrize(("status", "cause"), [(403, "403"), (503, "503"), (404, "no such file")])
def test_a_refusal_is_named_without_secrets(web, status, cause):
    web.failure = lambda number: status
    with pytest.raises(sc.DataError, match=f"a.jsonl.*{cause}") as raised:
        sc.read(f"{web.url}/a.jsonl?token=hush".replace("//", "//me:hush@"))
    assert "hush" not in str(raised.value)


def test_storage_options_reach_workers_and_nothing_else(web):
    web.files["b.txt"] = b"one document"
    url, options = f"{web.url}/b.txt?token=hush", '{"headers": {"X-Key": "hush"}}'
    [batch] = batches(url, format="folders", id="path", storage_options=options)
    assert batch.ids.to_pylist() == [f"{web.url}/b.txt"]
    corpus, request = sc.read(url, storage_options=options), Request(("text",))
    [split] = pickle.loads(pickle.dumps(corpus.splits(request)))
    web.requests.clear()
    assert len(next(split.blocks(request)).parse()) == 1
    assert {key for _, _, key in web.requests} == {"hush"}
    assert "hush" not in f"{corpus} {corpus.identity} {corpus.options}"
    with pytest.raises(sc.OptionError, match="JSON object") as raised:
        sc.read(url, storage_options=options[:-1])
    assert "hush" not in str(raised.value)


def test_a_remote_file_that_changes_during_a_job_is_an_error(web):
    request = Request(("text",))
    [split] = sc.read(f"{web.url}/a.jsonl").splits(request)
    web.files["a.jsonl"] = JSON_LINES.replace(b"0", b"1")
    with pytest.raises(sc.DataError, match="changed during the job"):
        list(split.blocks(request))
    web.files.clear()
    with pytest.raises(sc.DataError, match="deleted"):
        list(split.blocks(request))


def test_a_file_system_whose_listings_spell_times_differently():
    (memory := fsspec.filesystem("memory")).pipe("/listed/a.jsonl", JSON_LINES)
    assert read_rows("memory://listed") == ROWS
    memory.rm("/listed", recursive=True)


def test_a_missing_extra_is_named(web, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    with pytest.raises(sc.OptionError, match=r"streamclf\[http\]"):
        sc.read(f"{web.url}/a.jsonl")


@pytest.fixture
def ftp(tmp_path):
    users, stop = DummyAuthorizer(), threading.Event()
    users.add_user("me", "hush", str(tmp_path))
    settings = {"authorizer": users, "auth_failed_timeout": 0.001}
    server = FTPServer(("127.0.0.1", 0), type("Handler", (FTPHandler,), settings))

    def serve():
        while not stop.is_set():
            server.serve_forever(0.01, blocking=False, handle_exit=False)
        server.close_all()

    (thread := threading.Thread(target=serve)).start()
    yield f"ftp://me:hush@127.0.0.1:{server.address[1]}"
    stop.set()
    thread.join()


def test_ftp_keeps_its_host_and_hides_its_password(ftp, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a.jsonl").write_bytes(JSON_LINES * 10)
    assert read_rows(f"{ftp}/d", 200_000) == ROWS * 10
    pq.write_table(TABLE, "d/b.parquet", 100)
    assert read_rows(f"{ftp}/d/*") == ROWS * 11
    for url in f"{ftp}/d/a.jsonl", f"{ftp}/nothing", ftp.replace("hush", "hushed") + "/d":
        with pytest.raises(sc.DataError, match=r"ftp://127\.0\.0\.1") as raised:
            read_rows(url, text="body")
        assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("folder", "file"),
    [
        ("hdfs://host:8020/d/", "hdfs://host:8020/d/a"),
        ("zip://::s3://b/c.zip", "zip://a::s3://b/c.zip"),
        ("simplecache::s3://b/d", "simplecache::s3://b/d/a"),
        ("https://[::1]/d?key=1", "https://[::1]/d/a?key=1"),
    ],
)
def test_a_file_in_a_folder_keeps_host_chain_and_query(folder, file):
    assert locations.inside(folder, "a") == file


def test_a_web_servers_folder_is_not_read_as_text(web, tmp_path):
    web.RequestHandlerClass = SimpleHTTPRequestHandler
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a.jsonl").write_bytes(JSON_LINES)
    for folder in "/d/", "/d", "/":
        with pytest.raises(sc.OptionError, match=r"is a web page.*glob"):
            sc.read(web.url + folder)
    assert read_rows(f"{web.url}/d/*.jsonl") == ROWS


@pytest.mark.parametrize(
    "arguments",
    [
        "predict MODEL DATA -o",
        "predict MODEL DATA --summary",
        "evaluate MODEL DATA --report",
        "train DATA -o",
        "train DATA -o m --work-dir",
        "tune DATA -o",
        "vectorize DATA -o",
    ],
)
def test_nothing_is_written_over_http(cli, web, corpus_file, model_file, arguments):
    words = [{"DATA": corpus_file, "MODEL": model_file}.get(w, w) for w in arguments.split()]
    assert f"{web.url}/out: HTTP is for reading" in cli(*words, f"{web.url}/out", status=2).stderr
    assert not web.requests
