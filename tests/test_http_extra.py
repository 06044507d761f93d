"""What the `http` extra installs is enough to read from a web server."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import streamclf as sc


def test_a_file_is_read_from_a_web_server(corpus_file, model_file):
    handler = partial(SimpleHTTPRequestHandler, directory=corpus_file.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/{corpus_file.name}"
            assert sc.load(model_file).score(sc.read(url)) > 0.95
        finally:
            server.shutdown()
