"""The command and the API: inputs, refusals, and a user's files."""

import csv
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import NAMES, ROOT, corloc, exported, paths
from PIL import Image

import coloc
from coloc import boxes
from coloc.cliques import dimacs
from coloc.formats import pictures
from coloc.methods import METHODS
from coloc.scoring import CORNERS


def test_csv(command, photos, tmp_path, synthetic):
    status, out, errors = command("localize", photos, "-o", path := tmp_path / "new" / "boxes.csv")
    assert (
        status == 0
        and "6 found, 1 absent, 2 unreadable" in out
        and "1 .txt" in out
        and "empty.jpg" in errors
        and "cut.png" in errors
    )
    assert os.listdir(path.parent) == ["boxes.csv"]
    rows = {row["image"]: row for row in csv.DictReader(path.read_text("utf-8").splitlines())}
    assert not any(name.startswith("=") for name in rows) and all((photos / name).exists() for name in rows)
    assert (rows["cup.png"]["status"], rows["empty.jpg"]["status"], rows["empty.jpg"]["x0"]) == (
        "absent",
        "unreadable",
        "",
    )
    clean = coloc.localize(paths(synthetic["cat"][:6] + synthetic["cup"][:1])).detections
    for name, detection in zip(NAMES, clean, strict=False):
        box = np.array([float(rows.get(name, rows.get(f"./{name}"))[k]) for k in CORNERS])
        assert boxes.iou(box / (10 if name == NAMES[2] else 1), detection.boxes[0]) > 0.85, name


def test_labels_among_the_paths_are_passed_over(photos):
    assert coloc.localize([photos / "cup.png", photos / "notes.txt", photos / "cup.png"]).names == ["cup.png"]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_every_input(synthetic, tmp_path, method):
    files = paths(synthetic["cat"])
    (tmp_path / "bad.jpg").write_text("no")
    odd = [Image.new("RGB", (1, 1)), np.zeros((3, 900), np.uint8), tmp_path / "bad.jpg"]
    result = coloc.localize([*map(str, files[:6]), Image.open(files[6]), np.array(Image.open(files[7])), *odd], method)
    assert result.detections[-1].status == "unreadable" and len(result.to_dataframe()) == 11
    for detection in result.detections[:-1]:
        assert (detection.boxes >= 0).all() and (detection.boxes[:, 2:] <= detection.size).all()
        assert boxes.area(detection.boxes).min() > 0 and np.isfinite(detection.scores).all()
    if method not in ("scda", "asoc", "whole-image"):  # saliency takes the distractors too
        assert corloc(result.detections, synthetic["cat"]) >= 37
    assert result._repr_html_().count("<img") == 10


def test_the_graph_export(command, synthetic, tmp_path):
    assert command("graph", *paths(synthetic["cat"][:4]), "-o", tmp_path / "g.clq")[0] == 0
    assert len(dimacs.read(tmp_path / "g.clq")) <= 80
    assert len(json.loads(command("solve", tmp_path / "g.clq", "--steps", 500)[1])["vertices"]) == 4


def test_solve_obeys_ctrl_c(tmp_path):
    (graph := tmp_path / "g.clq").write_text("p edge 4 2\ne 1 2 1\ne 3 4 2\n")
    arguments = [Path(sys.executable).with_name("coloc"), "solve", graph, "--solver", "lscc", "--steps"]
    start = time.monotonic()
    subprocess.run([*arguments, "9"], check=True, capture_output=True)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out ignoring it
    running = subprocess.Popen([*arguments, str(10**12)], stderr=subprocess.DEVNULL)
    try:
        time.sleep(time.monotonic() - start + 1)
        running.send_signal(signal.SIGINT)
        assert running.wait(60) == 130
    finally:
        running.kill()
        signal.signal(signal.SIGINT, inherited)


def test_a_run_through_torchvision_ends_quietly(photos, tmp_path):
    arguments = ["localize", photos / "cup.png", "--method", "ddt", "-o", tmp_path / "b.csv"]
    coloc.localize(photos / "cup.png", "scda")  # a download would show its progress
    done = subprocess.run(
        [Path(sys.executable).with_name("coloc"), *arguments, "--no-cache"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_nothing_is_overwritten_unasked(command, photos, tmp_path):
    (tmp_path / "boxes.csv").write_text("mine")
    (tmp_path / "labels").mkdir()
    assert "--overwrite" in command("localize", photos, "-o", tmp_path)[2]
    assert "did not make" in command("localize", photos, "-o", tmp_path, "--format", "yolo", "--overwrite")[2]
    assert (tmp_path / "boxes.csv").read_text() == "mine"
    assert len(exported(command, photos, tmp_path, "--overwrite")) == 6 and (tmp_path / "labels").exists()
    assert (tmp_path / "kept/1/boxes.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("kind", "edited"), [("yolo", "labels/val/*.txt"), ("voc", "Annotations/*.xml"), ("coco", "*s.json")]
)
def test_edits_are_moved_aside_and_the_folder_stays_one_set(command, synthetic, tmp_path, kind, edited):
    folder = synthetic["cat"][0].source.parent
    exported(command, folder, tmp_path, "--format", kind)
    changed = [min(tmp_path.glob(edited)), tmp_path / "boxes.csv"]
    changed += [changed[0].with_name("added.txt")] * (kind != "coco")
    for file in [*changed, tmp_path / "notes.txt"]:
        file.write_text("mine")
    assert str(tmp_path / "kept/1") in command("localize", folder, "-o", tmp_path, "--overwrite")[1]
    assert sorted(os.listdir(tmp_path)) == [".coloc.json", "boxes.csv", "gallery.html", "kept", "notes.txt"]
    kept = {file.relative_to(tmp_path / "kept/1"): file.read_text() for file in tmp_path.glob("kept/**/[!.]*.*")}
    assert kept == {file.relative_to(tmp_path): "mine" for file in changed}
    assert "Moved" not in command("localize", folder, "-o", tmp_path, "--overwrite")[1]


def test_an_edited_file_that_was_written_alone_is_kept(command, synthetic, tmp_path):
    arguments = "localize", synthetic["cat"][0].source.parent, "-o", tmp_path / "a.csv", "--overwrite"
    assert command(*arguments)[0] == command(*arguments)[0] == 0 and os.listdir(tmp_path) == ["a.csv"]
    (tmp_path / "a.csv").write_text("mine")
    assert command(*arguments)[0] == 0 and (tmp_path / "a.kept-1.csv").read_text() == "mine"


def test_a_concept_replaces_only_a_concept(command, synthetic, tmp_path):
    first, *rest = sorted(shutil.copytree(synthetic["cat"][0].source.parent, tmp_path / "ph").iterdir())
    before, out = first.read_bytes(), tmp_path / "a.csv"
    assert "not a concept" in command("localize", "-o", out, "--overwrite", "--save-concept", first, *rest)[2]
    assert "part of the output" in command("localize", *rest, "-o", out, "--save-concept", out)[2]
    assert first.read_bytes() == before and not out.exists()
    for _ in range(2):
        assert command("localize", *rest, "-o", out, "--overwrite", "--save-concept", tmp_path / "c")[0] == 0


def test_make_keeps_a_users_environment(tmp_path):
    for name in ("Makefile", ".python-version", "environment.yml", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/mine").touch()
    done = subprocess.run(["make", "setup", "CONDA="], cwd=tmp_path, capture_output=True, text=True)
    assert "move it away" in done.stdout and (tmp_path / ".venv/mine").exists()


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(errno.ENOSPC, "No space left on device"), 1), (KeyboardInterrupt(), 130)]
)
def test_a_run_that_breaks_off_leaves_nothing(command, synthetic, tmp_path, monkeypatch, failure, status):
    def fail(*_):
        raise failure

    monkeypatch.setattr(pictures, "write", fail)
    result = command("localize", synthetic["cat"][0].source.parent, "-o", tmp_path / "out", "--format", "yolo")
    assert (result[0], result[2].count("\n"), os.listdir(tmp_path)) == (status, 1, [])


def test_refusals_take_one_line(command, photos, tmp_path):
    cases = {
        "does not exist": [tmp_path / "nowhere"],
        "no images": [tmp_path],
        "options of consensus": [photos, "--method", "ddt", "--pick", 2],
        "example box": [photos, "--example", photos / "cup.png", "900,900,999,999"],
        "not a saved concept": [photos, "--concept", photos / "notes.txt"],
    }
    for message, arguments in cases.items():
        status, _, errors = command("localize", *arguments, "-o", tmp_path / "out")
        assert (status, errors.count("\n")) == (1, 1) and message in errors
    assert command("localize", photos / "empty.jpg", "-o", tmp_path / "out")[0] == 1 and not os.listdir(tmp_path)


def test_weights_are_fetched_once_and_their_absence_is_named(server, photos, tmp_path):
    def run(**more):
        arguments = [
            Path(sys.executable).with_name("coloc"),
            "localize",
            photos / "cup.png",
            "-o",
            tmp_path / "b.csv",
            "--no-cache",
        ]
        return subprocess.run(
            arguments, env=os.environ | {"HF_ENDPOINT": server.url[:-1]} | more, capture_output=True, text=True
        )

    coloc.localize(photos / "cup.png")
    failed = run(HF_HUB_CACHE=str(tmp_path / "empty"))
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1) and "cannot download the weights" in failed.stderr
    server.requests.clear()
    assert (run().returncode, server.requests) == (0, [])


@pytest.mark.parametrize(
    ("modules", "heavy"),
    [
        ("coloc.cli", "numpy"),
        ("coloc.cliques.solvers, coloc.methods.asoc", "torch"),
        ("coloc.methods.asoc, coloc.methods.mewc", "coloc.methods.consensus"),
        ("coloc.api", "dvc"),
    ],
)
def test_imports_stay_light(modules, heavy):
    assert (
        subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit({heavy!r} in sys.modules)"]).returncode
        == 0
    )
