import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coloc import cli
from coloc.boxes import iou
from coloc.datasets import sample

os.environ["COLOC_OFFLINE"] = "1"
ROOT = Path(__file__).parents[1]
DATA = os.environ.pop("COLOC_DATA", "")  # tests ask for it by name, through `real`


@pytest.fixture(scope="session", autouse=True)
def scratch_cache(tmp_path_factory):
    os.environ["COLOC_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real():
    """A path in COLOC_DATA. A test that needs one that is not there is skipped."""

    def find(name):
        if not DATA or not Path(DATA, name).exists():
            pytest.skip(f"COLOC_DATA has no {name}")
        return Path(DATA, name)

    return find


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """The sample's entries by class."""
    entries = list(sample.build(tmp_path_factory.mktemp("sample")))
    return {name: [entry for entry in entries if entry.group == name] for name in sample.OUTLINES}


@pytest.fixture
def photo(synthetic):
    return Image.open(synthetic["cat"][0].source)


def save_turned(photo, path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    undo = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 5: "TRANSPOSE", 6: "ROTATE_90", 8: "ROTATE_270"}[orientation]
    photo.transpose(Image.Transpose[undo]).save(path, exif=exif.tobytes(), quality=98)


def statuses(result):
    return [found.status for found in result.detections]


def paths(entries):
    return [entry.source for entry in entries]


def corloc(detections, entries):
    pairs = zip(detections, entries, strict=False)
    return 100 * np.mean([iou(d.boxes[0], e.labels.boxes).max() > 0.5 for d, e in pairs])


@pytest.fixture
def command(capsys):
    """Run `coloc` in this process; return its status, output and errors."""

    def run(*arguments):
        status = cli.main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers.get("Range")))
        if (body := server.files.get(self.path)) is None:
            return self.send_error(404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.ranges else 0
        if start >= len(body):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write(body[start:][: server.most])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """A loopback server of `files`, which hangs up after `most` bytes. Downloads are allowed while it runs."""
    monkeypatch.delenv("COLOC_OFFLINE")
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as httpd:
        httpd.files, httpd.requests, httpd.most, httpd.ranges = {}, [], None, True
        httpd.url = f"http://127.0.0.1:{httpd.server_port}/"
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield httpd
        httpd.shutdown()
