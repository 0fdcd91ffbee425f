"""The download of Kafka's jars, from a Maven repository on loopback into a cache of the test's own."""

import io
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from corrfl_schemas.errors import InputError
from corrfl_stream.demo.broker import classpath

POM = b"<project><groupId>test</groupId><artifactId>broker</artifactId><version>1.0</version></project>"
with zipfile.ZipFile(_packed := io.BytesIO(), "w") as _jar:
    _jar.writestr("notes.txt", "x" * 50_000)
JAR = _packed.getvalue()


class Repository(BaseHTTPRequestHandler):
    def do_GET(self):
        suffix = Path(self.path).suffix
        if not (body := {".pom": POM, ".jar": JAR}.get(suffix)):
            return self.send_error(404)
        self.server.asked.append(suffix)
        self.send_response(200)
        if self.server.says_length:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body[: len(body) // 2] if suffix == self.server.cuts else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Repository) as server:
        server.asked, server.cuts, server.says_length = [], None, True
        server.fetch = lambda: classpath(["test:broker:1.0"], f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
    assert not (tmp_path / ".m2").exists()


@pytest.mark.parametrize("says_length", [True, False])
@pytest.mark.parametrize("cuts", [".jar", ".pom"])
def test_a_download_that_was_cut_short_is_made_again(repository, cuts, says_length):
    repository.cuts, repository.says_length = cuts, says_length
    with pytest.raises(InputError, match="run this again"):
        repository.fetch()
    repository.cuts = None
    assert Path(repository.fetch()).read_bytes() == JAR


def test_a_whole_jar_is_kept_and_a_partial_one_replaced(repository):
    jar, asked = repository.fetch(), len(repository.asked)
    assert (repository.fetch(), len(repository.asked)) == (jar, asked)
    os.truncate(jar, 1000)
    assert Path(repository.fetch()).read_bytes() == JAR
