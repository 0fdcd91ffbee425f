"""`corrfl fetch finland` against a loopback server that answers as doi.org and Zenodo's records API do."""

import hashlib
import json
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests
import typer
from typer.testing import CliRunner

from corrfl_producers import finland
from corrfl_producers.simulator import MARKER, write_simulated
from corrfl_schemas.errors import InputError
from corrfl_stream.cli import data
from corrfl_stream.load import load_rooms

API = "zenodo.org/api/records/3774723"


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        page = self.server.pages.get(self.path[1:])
        status, body = page if isinstance(page, tuple) else (None, page if isinstance(page, bytes) else b"")
        self.send_response(status or {bytes: 200, str: 302}.get(type(page), 404))
        if isinstance(page, str):
            self.send_header("Location", page)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def zenodo(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Pages)
    server.asked = []
    server.pages = {
        f"doi.org/{finland.DOI}": "https://zenodo.org/records/3774723",
        "zenodo.org/records/3774723": b"<html>",
    }
    send = requests.adapters.HTTPAdapter.send

    def to_loopback(adapter, request, **options):
        """Every request ends here, whatever its host."""
        local = request.copy()
        local.url = f"http://127.0.0.1:{server.server_port}/{request.url.partition('://')[2]}"
        response = send(adapter, local, **options | {"proxies": {}})
        response.url, response.request = request.url, request
        return response

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", to_loopback)
    monkeypatch.setattr("platformdirs.user_data_path", lambda name: tmp_path / "home" / name)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def publish(zenodo, name, content, served=None):
    link = f"{API}/files/{name}/content"
    checksum = f"md5:{hashlib.md5(content).hexdigest()}"
    file = {"key": name, "size": len(content), "checksum": checksum, "links": {"self": f"https://{link}"}}
    zenodo.pages |= {API: json.dumps({"id": 3774723, "files": [file]}).encode(), link: served or content}


def archive(tmp_path, kind="zip"):
    rooms = tmp_path / "source/VTT_SCOTT_IAQ"
    write_simulated(rooms, days=1, rooms=2)
    for marker in rooms.glob(f"*/{MARKER}"):
        marker.unlink()
    (rooms / "sensors.csv").write_text("room,node\nroom00,924\n")
    with open(shutil.make_archive(tmp_path / "dataset", kind, rooms.parent), "rb") as file:
        return file.read()


def fetch():
    app = typer.Typer()
    app.command()(data.fetch)
    return CliRunner().invoke(app, ["finland"], catch_exceptions=False)


@pytest.mark.parametrize("name, kind", [("iaq.zip", "zip"), ("iaq.tar.gz", "gztar")])
def test_fetch_unpacks_a_dataset_that_reads_and_is_not_fetched_twice(zenodo, tmp_path, name, kind):
    publish(zenodo, name, archive(tmp_path, kind))
    assert finland.fetched() is None
    result = fetch()
    assert result.stdout.strip() == str(finland.fetched()) and f"Downloaded {name}" in result.stderr
    assert [(room.name, len(room.nodes)) for room in load_rooms(finland.fetched())] == [
        ("room00", 6),
        ("room01", 6),
    ]
    zenodo.asked.clear()
    assert fetch().stdout == result.stdout and not zenodo.asked


@pytest.mark.parametrize(
    "name, served, message",
    [
        ("iaq.zip", b"damaged", "fails its checksum"),
        ("iaq.zip", None, "Cannot unpack"),
        ("iaq.7z", None, "no rooms"),
        ("../iaq.zip", None, "outside its folder"),
    ],
)
def test_bad_download_is_not_taken_for_the_dataset(zenodo, name, served, message):
    publish(zenodo, name, b"not an archive", served)
    with pytest.raises(InputError, match=message):
        fetch()
    assert finland.fetched() is None


@pytest.mark.parametrize("body", [b"<html>Forbidden</html>", b'{"status": 403}'])
@pytest.mark.parametrize("page", [API, "zenodo.org/records/3774723", f"{API}/files/iaq.zip/content"])
def test_a_refusal_is_not_called_a_lost_connection(zenodo, page, body):
    publish(zenodo, "iaq.zip", b"never sent")
    zenodo.pages[page] = 403, body
    with pytest.raises(InputError, match="the server refused, with 403 Forbidden"):
        fetch()


def test_a_tar_unpacks_where_python_has_no_extraction_filter(zenodo, tmp_path, monkeypatch):
    extractall = tarfile.TarFile.extractall
    monkeypatch.setattr(tarfile.TarFile, "extractall", lambda tar, path: extractall(tar, path))
    publish(zenodo, "iaq.tar", archive(tmp_path, "tar"))
    fetch()
    assert len(list(finland.fetched().rglob("room*.csv"))) == 12


def test_a_tar_writes_nothing_outside_its_folder(zenodo, tmp_path):
    with tarfile.open(tmp_path / "odd.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../../../room.csv"))
    publish(zenodo, "iaq.tar", (tmp_path / "odd.tar").read_bytes())
    with pytest.raises(InputError, match="outside its folder"):
        fetch()
    assert not list(tmp_path.rglob("room.csv"))


def test_offline_it_says_where_to_download_by_hand(zenodo):
    zenodo.shutdown()
    zenodo.server_close()
    with pytest.raises(InputError, match=r"no connection.*https://doi.org/10.5281/zenodo.3774723"):
        fetch()
