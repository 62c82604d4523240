import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from projects import run

from coloc import cli
from coloc.boxes import iou
from coloc.datasets import folders, papers, sample
from coloc.datasets.download import Origin
from coloc.datasets.record import Dataset, Entry
from coloc.detections import Detections
from pipeline import demo

os.environ["COLOC_OFFLINE"] = "1"
ROOT = Path(__file__).parents[1]
NAMES = ["a/same.png", "b/same.png", "b/same.JPG", "=1+1, x.bmp", "猫 <img src=x onerror=alert(1)>&.webp", "c.heic"]
DATA = os.environ.get("COLOC_DATA", "")


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    os.environ.pop("COLOC_DATA", None)  # tests ask for it by name, through `real`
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


@pytest.fixture(scope="session")
def labelled(real):
    """The entries of one class of a labelled folder in COLOC_DATA."""
    return lambda folder, group: list(folders.read_group(real(folder) / group))


@pytest.fixture(scope="session")
def voc(real):
    """The first 300 images of VOC07, by class."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLOC_DATA", str(real("VOCdevkit").parent))
        return Dataset(papers.voc07(Origin(real("VOCdevkit"), []), 300)).groups


def scenes(*names):
    """For each named thing, its entries in six images that hold them all."""
    rng, made = np.random.default_rng(5), []
    for i in range(6):
        canvas, placed = sample._photograph(sample.BACKGROUNDS[i]).resize((480, 300)), []
        for name, half in zip(names, rng.permutation(2), strict=False):
            piece = sample._posed(sample._cut_out(*sample.OUTLINES[name]), rng)
            corner = int(half * 240 + rng.integers(240 - piece.width)), int(rng.integers(300 - piece.height))
            canvas.paste(piece, corner, piece)
            placed.append(Entry(name, str(i), canvas, Detections([*corner, *np.add(corner, piece.size)], classes=name)))
        made.append(placed)
    return list(zip(*made, strict=True))


def read_with(script, *arguments):
    """Run a script among the other tools' readers, which `make test` installs apart. It prints JSON."""
    if not (readers := ROOT / ".venv/readers").exists():
        pytest.skip("needs the readers; run `make test`")
    environment = os.environ | {"PYTHONPATH": str(readers)}
    done = subprocess.run(
        [sys.executable, "-S", "-c", script, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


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

    def call(*arguments):
        status = cli.main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def photos(tmp_path_factory, synthetic):
    """A folder as people keep them: six cats, a cup, and some things that are no images."""
    root = tmp_path_factory.mktemp("photos") / "cats"
    for name, entry in zip(
        [*NAMES, "cup.png", ".hidden/x.png"], synthetic["cat"][:6] + synthetic["cup"][:2], strict=True
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.open(entry.source).save(root / name, quality=98)
    save_turned(Image.open(synthetic["cat"][2].source).resize((4480, 3360)), root / NAMES[2], 6)
    for name, content in {
        "empty.jpg": b"",
        "notes.txt": b"x",
        "._c.jpg": b"x",
        "cut.png": (root / "cup.png").read_bytes()[:9000],
    }.items():
        (root / name).write_bytes(content)
    return root


def exported(command, photos, out, *options):
    assert command("localize", photos, "-o", out, *options)[0] == 0
    return pd.read_csv(out / "boxes.csv").query("status == 'found'")


@pytest.fixture
def clone(tmp_path_factory, monkeypatch):
    """The project as a user checks it out."""
    monkeypatch.chdir(ROOT)
    demo.copy_project(tmp_path := tmp_path_factory.mktemp("clone"), {})
    shutil.copytree("results", tmp_path / "results")
    shutil.copy("dvc.lock", tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """Where the demo has run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        demo.copy_project(folder := tmp_path_factory.mktemp("demo"), {})
    assert "summary.ipynb" in run(folder, "pipeline", "demo").stdout.splitlines()[-1]
    assert not (folder / "results").exists()
    return folder / demo.PLACE


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers.get("Range")))
        server.agent = self.headers.get("User-Agent")
        if server.failures:
            return self.send_error(server.failures.pop())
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
        httpd.failures = []  # the statuses of the next answers
        httpd.url = f"http://127.0.0.1:{httpd.server_port}/"
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield httpd
        httpd.shutdown()
