import csv
import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import yaml
from coloc.names import METHODS
from conftest import corloc, paths
from PIL import Image
from pycocotools.coco import COCO
from test_features import save_turned
from torchvision.datasets import VOCDetection

import coloc
from coloc import boxes
from coloc.cliques import dimacs
from coloc.datasets.record import CORNERS
from coloc.formats import exports, split

NAMES = ["a/same.png", "b/same.png", "b/same.JPG", "=1+1, x.bmp", "猫 <img src=x onerror=alert(1)>&.webp", "c.heic"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory, synthetic):
    """A folder as people keep them: six cats, a cup, and some things that are no images."""
    root = tmp_path_factory.mktemp("photos") / "cats"
    for name, entry in zip(
        [*NAMES, "cup.png", ".hidden/x.png"], synthetic["cat"][:6] + synthetic["cup"][:2], strict=True
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.open(entry.path).save(root / name, quality=98)
    save_turned(Image.open(synthetic["cat"][2].path).resize((4480, 3360)), root / NAMES[2], 6)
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


def test_csv(command, photos, tmp_path, synthetic):
    status, out, errors = command("localize", photos, "-o", path := tmp_path / "new" / "boxes.csv")
    assert status == 0 and "6 found, 1 absent, 2 unreadable" in out and "empty.jpg" in errors and "cut.png" in errors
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


def test_coco(command, photos, tmp_path):
    found = exported(command, photos, tmp_path, "--format", "coco")
    coco = COCO(tmp_path / "annotations.json")
    assert [category["name"] for category in coco.cats.values()] == ["cats"]
    read = np.array([item["bbox"] for item in coco.anns.values()])
    assert np.allclose(np.c_[read[:, :2], read[:, :2] + read[:, 2:]], found[CORNERS])
    assert {image["file_name"]: image["width"] for image in coco.imgs.values()}[NAMES[2]] == 4480


def test_voc(command, photos, tmp_path):
    found = (
        exported(command, photos, tmp_path, "--format", "voc", "--name", "a<b")
        .set_index("image")
        .rename(index=os.path.normpath)
    )
    read = [
        VOCDetection.parse_voc_xml(ElementTree.parse(path).getroot())["annotation"]
        for path in tmp_path.glob("Annotations/*.xml")
    ]
    assert sorted(item["filename"] for item in read) == sorted(NAMES)
    for item in read:
        [thing] = item["object"]
        box = np.array([*thing["bndbox"].values()], float) - [1, 1, 0, 0]
        assert thing["name"] == "a<b" and np.allclose(box, found.loc[item["filename"], CORNERS].astype(float), atol=0.5)


def test_yolo(command, photos, tmp_path):
    found = exported(command, photos, tmp_path, "--format", "yolo", "--name", "no: yes")
    description, read = yaml.safe_load((tmp_path / "data.yaml").read_text("utf-8")), []
    assert description["names"] == ["no: yes"]
    for part in ("train", "val"):
        assert (files := list((tmp_path / description[part]).iterdir()))
        for path in files:
            _, x, y, w, h = np.loadtxt(tmp_path / "labels" / part / f"{path.stem}.txt")
            read.append(np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]) * np.tile(Image.open(path).size, 2))
    assert np.allclose(np.sort(read, 0), np.sort(found[CORNERS], 0), atol=0.1)


def test_near_duplicates_share_a_side(synthetic):
    originals = [Image.open(path) for entries in synthetic.values() for path in paths(entries)]
    copies = [photo.resize((200, 150)).transpose(Image.Transpose.FLIP_LEFT_RIGHT) for photo in originals]
    held_out = split.validation_mask(originals + copies, [0] * 48)
    assert np.array_equal(held_out[:24], held_out[24:]) and 6 <= held_out.sum() <= 10


def test_crops_are_not_taken_for_input_next_time(command, photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "cats")
    for _ in range(2):
        found = exported(command, root, root / "out", "--format", "crops", "--overwrite")
    widths = sorted(Image.open(path).width for path in root.glob("out/crops/*.jpg"))
    assert len(widths) == 6 and np.allclose(widths, sorted(found["x1"] - found["x0"]), atol=1)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_gallery_in_a_browser(command, photos, tmp_path):
    exported(command, photos, tmp_path)
    probe = """<iframe src="gallery.html" width=1300 height=900 onload="setTimeout(() => {
        const page = this.contentDocument, cards = [...page.querySelectorAll('figure')];
        const names = cards.map(card => card.querySelector('bdi').textContent);
        const drawn = cards.filter(card => card.querySelector('img').naturalWidth).length;
        page.getElementById('absent').click();
        const shown = cards.filter(card => card.offsetWidth).length;
        document.body.textContent = encodeURIComponent(JSON.stringify({names, drawn, shown}));
    }, 1000)"></iframe>"""
    (tmp_path / "probe.html").write_text(probe)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files virtual-time-budget=5000 dump-dom" + " no-sandbox" * (
        os.geteuid() == 0
    )
    arguments = [*(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    page = subprocess.run(
        ["chromium", *arguments, (tmp_path / "probe.html").as_uri()], capture_output=True, text=True, timeout=90
    )
    seen = json.loads(unquote(page.stdout.split("<body>")[1].split("</body>")[0]))
    assert seen["names"][0] == "cup.png" and sorted(seen["names"][1:]) == sorted(NAMES)
    assert (seen["drawn"], seen["shown"]) == (7, 1)


@pytest.mark.parametrize("kind", ["voc", "coco", "yolo"])
def test_evaluate(command, tmp_path, synthetic, kind):
    """Four boxes are exact, three are off by 40% of their width, and one image has no label."""
    entries, rows, document = (
        synthetic["cup"],
        [],
        {"images": [], "annotations": [], "categories": [{"id": 1, "name": "cup"}]},
    )
    for i, entry in enumerate(entries):
        x0, y0, x1, y1 = entry.labels[0][1:5]
        rows.append(
            [
                entry.path.name,
                *np.add([x0, y0, x1, y1], np.array([0.4, 0, 0.4, 0]) * (x1 - x0) * (i > 3)),
                1 - i / 10,
                "found",
            ]
        )
        tags = "".join(f"<{k}>{v}</{k}>" for k, v in {"xmin": x0 + 1, "ymin": y0 + 1, "xmax": x1, "ymax": y1}.items())
        texts = {
            "voc": ("xml", f"<annotation>\n<object><name>cup</name><bndbox>{tags}</bndbox></object></annotation>"),
            "yolo": ("txt", f"\n0 {(x0 + x1) / 896} {(y0 + y1) / 672} {(x1 - x0) / 448} {(y1 - y0) / 336}\n"),
        }
        if i < 7 and kind in texts:
            (tmp_path / f"{entry.image}.{texts[kind][0]}").write_text(
                texts[kind][1] + "\n", "utf-8-sig", newline="\r\n"
            )
        if i < 7:
            document["images"].append({"id": i, "file_name": f"val/{entry.path.name}"})
            document["annotations"].append({"image_id": i, "category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0]})
    style = {"sep": ";", "decimal": ","} if kind == "coco" else {}
    (tmp_path / "c.json").write_text(json.dumps(document), "utf-8-sig")
    pd.DataFrame(rows, columns=exports.COLUMNS).to_csv(tmp_path / "b.csv", index=False, encoding="utf-8-sig", **style)
    out = command(
        "evaluate",
        tmp_path / "b.csv",
        tmp_path / ("c.json" if kind == "coco" else ""),
        "--images",
        entries[0].path.parent,
    )[1]
    assert json.loads(out) == {"images": 7, "unlabelled": 1, "corloc": 57.1, "mean_iou": 0.755, "ap50": 57.1}


def test_each_subfolder_as_a_class(command, synthetic, tmp_path):
    found = exported(command, synthetic["cat"][0].path.parents[1], tmp_path, "--by-folder", "--format", "coco")
    assert found.groupby("class").size().to_dict() == {"astronaut": 8, "cat": 8, "cup": 8}
    assert len(COCO(tmp_path / "annotations.json").getImgIds(catIds=[2])) == 8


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
    if method not in ("scda", "asoc"):  # saliency takes the distractors too
        assert corloc(result.detections, synthetic["cat"]) >= 50
    assert result._repr_jpeg_().startswith(b"\xff\xd8")


def test_the_graph_export(command, synthetic, tmp_path):
    assert command("graph", *paths(synthetic["cat"][:4]), "-o", tmp_path / "g.clq")[0] == 0
    assert len(dimacs.read(tmp_path / "g.clq")) <= 80
    assert len(json.loads(command("solve", tmp_path / "g.clq", "--steps", 500)[1])["vertices"]) == 4


def test_nothing_is_overwritten_unasked(command, photos, tmp_path):
    (tmp_path / "boxes.csv").write_text("mine")
    (tmp_path / "labels").mkdir()
    assert "--overwrite" in command("localize", photos, "-o", tmp_path)[2]
    assert "did not make" in command("localize", photos, "-o", tmp_path, "--format", "yolo", "--overwrite")[2]
    assert (tmp_path / "boxes.csv").read_text() == "mine"
    assert len(exported(command, photos, tmp_path, "--overwrite")) == 6 and (tmp_path / "labels").exists()


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(errno.ENOSPC, "No space left on device"), 1), (KeyboardInterrupt(), 130)]
)
def test_a_run_that_breaks_off_leaves_nothing(command, synthetic, tmp_path, monkeypatch, failure, status):
    def fail(*_):
        raise failure

    monkeypatch.setattr(exports, "_copy_for_training", fail)
    result = command("localize", synthetic["cat"][0].path.parent, "-o", tmp_path / "out", "--format", "yolo")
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
    [("coloc.cli", "numpy"), ("coloc.cliques.solvers, coloc.methods.asoc", "torch"), ("coloc.api", "dvc")],
)
def test_imports_stay_light(modules, heavy):
    assert (
        subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit({heavy!r} in sys.modules)"]).returncode
        == 0
    )
