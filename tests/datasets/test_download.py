"""Downloads, from a server on loopback."""

import hashlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from zipfile import ZIP_DEFLATED, ZipFile

import cv2
import numpy as np
import pytest

from jaxtrack import load_dataset
from jaxtrack.datasets import download

JPEG = cv2.imencode(".jpg", np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8))[1].tobytes()
DEER = "/tracker_benchmark/seq/Deer.zip"


def make_zip(members):
    data = io.BytesIO()
    with ZipFile(data, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if self.path not in server.files:
            return self.send_error(404)
        if server.error_statuses:
            return self.send_error(server.error_statuses.pop())
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * server.resumes
        server.log.append((self.path, start))
        body = server.files[self.path][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if server.drops else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "_RETRY_DELAYS", [0] * 4)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {}
        server.log = []
        server.error_statuses = []
        server.drops = False
        server.resumes = True
        server.option = f"--mirror=http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("resumes", [True, False])
def test_interrupted_download_resumes_and_finished_download_is_skipped(cli, server, tmp_path, resumes):
    server.files[DEER] = make_zip({"Deer/img/0001.jpg": JPEG, "Deer/groundtruth_rect.txt": "1,2,3,4"})
    server.drops = True
    server.resumes = resumes
    command = "data", "download", "otb100", "--sequences", "Deer", server.option, "--out", tmp_path
    assert "resume" in cli.error(*command) and not (tmp_path / "Deer").exists()
    server.drops = False
    cli(*command)
    cli(*command)
    assert [start > 0 for _, start in server.log] == [False] + [resumes] * 5  # four retries, and the second command
    assert (tmp_path / "Deer" / "img" / "0001.jpg").read_bytes() == JPEG and [
        path.name for path in tmp_path.iterdir()
    ] == ["Deer"]


def test_archive_cannot_write_outside_its_directory(cli, server, tmp_path):
    command = "data", "download", "otb100", "--sequences", "Deer", server.option, "--out", tmp_path / "otb"
    assert "HTTP 404" in cli.error(*command)
    server.files[DEER] = make_zip({"../../../outside.txt": "x"})
    assert "leads out" in cli.error(*command) and not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_vot_is_checked_against_its_published_checksums(cli, server, tmp_path):
    labels = make_zip({"groundtruth.txt": "1,1,9,1,9,9,1,9"})
    color = make_zip({"00000001.jpg": JPEG})
    bag = {
        "name": "bag",
        "annotations": {"url": "bag.zip", "checksum": hashlib.md5(labels).hexdigest()},
        "channels": {"color": {"url": "../../sequences/1.zip", "checksum": hashlib.sha1(color).hexdigest()}},
    }
    description = "/vot2017/main/description.json"
    server.files = {
        description: json.dumps({"sequences": [bag]}).encode(),
        "/vot2017/main/bag.zip": labels,
        "/sequences/1.zip": labels,
    }
    command = "data", "download", "vot2017", server.option, "--out", tmp_path / "vot2017"
    assert "checksum" in cli.error(*command)
    server.files["/sequences/1.zip"] = color
    cli(*command)
    assert load_dataset(tmp_path / "vot2017").sequences[0].size == (300, 300)
    server.files[description] = json.dumps({"sequences": [{**bag, "name": "../bag"}]}).encode()
    assert "cannot be a directory" in cli.error(*command)


def test_transient_errors_are_retried_at_a_mirror_with_an_inner_address(cli, server, tmp_path):
    prefix = "/web/2022id_/http://example.org"
    server.files[prefix + DEER] = make_zip({"Deer/img/0001.jpg": JPEG})
    server.error_statuses = [503, 429]
    cli("data", "download", "otb100", "--sequences", "Deer", server.option + prefix, "--out", tmp_path)
    assert (tmp_path / "Deer" / "img" / "0001.jpg").read_bytes() == JPEG


def test_damaged_archive_is_named_and_downloaded_again(cli, server, tmp_path):
    data = io.BytesIO()
    with ZipFile(data, "w", ZIP_DEFLATED) as archive:
        archive.writestr("Deer/groundtruth_rect.txt", "1,2,3,4\n" * 999)
    server.files[DEER] = data.getvalue()[:55] + b"\xff" * 8 + data.getvalue()[63:]
    command = "data", "download", "otb100", "--sequences", "Deer", server.option, "--out", tmp_path
    assert "Deer.zip: rejected" in cli.error(*command)
    server.files[DEER] = data.getvalue()
    cli(*command)
    assert (tmp_path / "Deer" / "groundtruth_rect.txt").stat().st_size == 8 * 999
