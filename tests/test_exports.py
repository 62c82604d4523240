"""What an export holds, as other tools read it."""

import base64
import json
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from conftest import NAMES, exported, paths, read_with, scenes
from PIL import Image, ImageCms, PngImagePlugin
from pycocotools.coco import COCO
from torchvision.datasets import VOCDetection

from coloc.formats import split
from coloc.scoring import CORNERS

READ = """
import json, sys, warnings
kind, out, photos = sys.argv[1:]
import datumaro, pathlib, shutil, supervision
if kind == "coco":  # where Datumaro, and a CVAT archive, want it
    (place := pathlib.Path(out).with_name("annotations")).mkdir()
    shutil.copytree(photos, place.with_name("images") / "default")
    shutil.copy(f"{out}/annotations.json", place / "instances_default.json")
paths = {"coco": (f"{out}/../annotations/instances_default.json", "coco_instances"), "voc": (out, "voc_detection")}
first = []
if kind in paths:
    items = datumaro.StreamDataset.import_from(*paths[kind])
    first = [a.points for item in items for a in item.annotations if a.type.name == "bbox"]
Set = supervision.DetectionDataset
sets = {
    "coco": lambda: [Set.from_coco(photos, f"{out}/annotations.json")],
    "voc": lambda: [Set.from_pascal_voc(photos, f"{out}/Annotations")],
    "yolo": lambda: [
        Set.from_yolo(f"{out}/images/{s}", f"{out}/labels/{s}", f"{out}/data.yaml") for s in ("train", "val")
    ],
}[kind]()
second = [box for some in sets for found in some.annotations.values() for box in found.xyxy.tolist()]
print(json.dumps([[list(map(float, box)) for box in first], second, sets[0].classes]))
"""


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
        assert (thing["name"], thing["pose"]) == ("a<b", "Unspecified") and np.allclose(
            box, found.loc[item["filename"], CORNERS].astype(float), atol=0.5
        )


def test_yolo(command, photos, tmp_path):
    found = exported(command, photos, tmp_path, "--format", "yolo", "--name", "no: yes")
    description, read = yaml.safe_load((tmp_path / "data.yaml").read_text("utf-8")), []
    assert description["names"] == ["no: yes"] == (tmp_path / "labels/val/classes.txt").read_text().splitlines()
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


@pytest.mark.parametrize("kind", ["coco", "voc", "yolo"])
def test_datumaro_and_supervision_read_every_instance(command, tmp_path, kind):
    (photos := tmp_path / "cats").mkdir()
    for entry in scenes("cat", "cat")[0]:
        entry.source.save(photos / f"{entry.image}.jpg")
    found = np.sort(exported(command, photos, tmp_path / "out", "--format", kind)[CORNERS], 0)
    by_datumaro, by_supervision, classes = read_with(READ, kind, tmp_path / "out", photos)
    assert (len(found), classes) == (12, ["cats"])
    for read in [by_supervision] + [by_datumaro] * (kind != "yolo"):
        assert np.allclose(np.sort(read, 0), found, atol=1.51 if kind == "voc" else 0.1)  # they differ on VOC's origin
    for labels in ("", "boxes.csv"):
        scores = json.loads(command("evaluate", tmp_path / "out/boxes.csv", tmp_path / "out" / labels)[1])
        assert (scores["images"], scores["corloc"], scores["recall"]) == (6, 100, 100)


def test_a_fixed_cameras_frames_still_have_a_val_split(photo):
    assert split.validation_mask([photo.resize((64, 48))] * 1200, [0] * 1200).tolist() == [False] * 960 + [True] * 240


def test_pictures_leave_with_their_pixels_and_profile_alone(command, synthetic, tmp_path):
    (photos := tmp_path / "cats").mkdir()
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[315], profile = "SECRET", ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    text.add_text("Author", "SECRET")
    private = {"exif": exif, "xmp": b"<x>SECRET</x>", "comment": "SECRET", "pnginfo": text, "icc_profile": profile}
    for name, path in zip(["a.jpg", "b.png", "c.webp", "d.jpg"], paths(synthetic["cat"]), strict=False):
        exif[274] = 3 if name == "d.jpg" else 1
        Image.open(path).rotate(180 * (name == "d.jpg")).save(photos / name, **private)
    (photos / "a.jpg").write_bytes((photos / "a.jpg").read_bytes() + b"SECRET after the end")
    for kind in ("yolo", "crops"):
        exported(command, photos, tmp_path / kind, "--format", kind)
    files = [file for kind in ("yolo", "crops") for file in (tmp_path / kind).rglob("*") if file.is_file()]
    page = (tmp_path / "yolo/gallery.html").read_text("utf-8")
    embedded = [base64.b64decode(data) for data in re.findall(r"base64,([\w+/=]+)", page)]
    assert len(embedded) >= 4 and not any(b"SECRET" in data for data in [*embedded, *map(Path.read_bytes, files)])
    pictures = {file.stem: Image.open(file) for file in files if file.suffix in (".jpg", ".png")}
    assert len(pictures) == 8 and all(picture.info["icc_profile"] == profile for picture in pictures.values())
    assert np.array_equal(pictures["a"], Image.open(photos / "a.jpg"))
