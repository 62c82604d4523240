"""`coloc evaluate` and the label readers, on files as labelling tools write them."""

import json
import unicodedata

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, save_turned
from PIL import Image

from coloc.errors import ColocError
from coloc.evaluate import evaluate
from coloc.formats import table

BOX = [20, 10, 60, 40]  # in an image of 100 x 60
WRONG = [70, 42, 99, 59]


def voc(*things, size=(100, 60), name="x"):
    def one(label, box):
        sides = zip(("xmin", "ymin", "xmax", "ymax"), np.add(box, [1, 1, 0, 0]), strict=True)
        return f"<object><name>{label}</name><bndbox>{''.join(f'<{k}>{v}</{k}>' for k, v in sides)}</bndbox></object>"

    stated = f"<filename>{name}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{stated}{''.join(one(*thing) for thing in things)}</annotation>"


def coco(name, box=BOX, size=(100, 60), **more):
    image = {"id": 7, "file_name": name, "width": size[0], "height": size[1]} | more
    item = {"image_id": 7, "category_id": 1, "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]]}
    return json.dumps({"images": [image], "annotations": [item], "categories": [{"id": 1, "name": "cup"}]})


def studio(name):
    value = {"x": 20, "y": 100 / 6, "width": 40, "height": 50, "rectanglelabels": ["cup"]}
    result = {"type": "rectanglelabels", "original_width": 100, "original_height": 60, "value": value}
    return json.dumps([{"data": {"image": name}, "annotations": [{"result": [result]}]}])


@pytest.fixture
def score(tmp_path):
    """From rows (image, box, score, class) and label files by name. The images lie beside the CSV."""

    def run(rows, files, **options):
        written = [(image, *box, score, "found", *more) for image, box, score, *more in rows]
        columns = [*table.COLUMNS, "class"][: len(written[0])]
        pd.DataFrame(written, columns=columns).to_csv(tmp_path / "boxes.csv", index=False)
        for image in (tmp_path / row[0] for row in rows if not (tmp_path / row[0]).exists()):
            image.parent.mkdir(exist_ok=True)
            Image.new("RGB", (100, 60)).save(image)
        for name, text in files.items():
            (file := tmp_path / "labels" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text + "\n", "utf-8-sig", newline="\r\n")
        return evaluate(tmp_path / "boxes.csv", tmp_path / "labels", **options)

    return run


LABELME = {"imagePath": "..\\a b.jpg", "imageWidth": 100, "imageHeight": 60}
FORMS = {
    "VOC": {"a b.xml": voc(("cup", BOX))},
    "VOC, of a half-size copy": {"a b.xml": voc(("cup", np.divide(BOX, 2)), size=(50, 30))},
    "COCO in a folder": {"annotations/instances_default.json": coco("a b.jpg")},
    "COCO with a Windows path": {"c.json": coco("C:\\Users\\x\\a b.jpg")},
    "Roboflow, stretched": {"c.json": coco("a-b_jpg.rf.0f3a.jpg", [128, 100, 384, 400], (640, 600))},
    "Roboflow's first name": {"c.json": coco("other_jpg.rf.0f3a.jpg", extra={"name": "a b.jpg"})},
    "Label Studio": {"c.json": studio("/data/upload/3/0a1b2c3d-a_b.jpg")},
    "YOLO": {"a b.txt": "0 0.4 0.416667 0.4 0.5"},
    "YOLO with a name and a confidence": {"a b.txt": "tea cup 0.4 0.416667 0.4 0.5 0.93"},
    "YOLO polygon": {"a b.txt": "0 0.2 0.166667 0.6 0.3 0.4 0.666667", "classes.txt": "cup"},
    "CVAT": {"c.xml": '<annotations><image name="a b.jpg" width="100" height="60">'
             '<box label="cup" xtl="20" ytl="10" xbr="60" ybr="40"/></image></annotations>'},
    "labelme": {"a b.json": json.dumps(LABELME | {"shapes": [
        {"label": "cup", "shape_type": "rectangle", "points": [[60, 40], [20, 10]]}]})},
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_each_tools_labels(score, form):
    found = score([("a b.jpg", BOX, 1), ("other one.jpg", BOX, 1)], FORMS[form])
    assert [found[key] for key in ("images", "unlabelled", "corloc", "mean_iou")] == [1, 1, 100, 1]


def test_figures_by_hand(score):
    """Four boxes are exact, three are off by 40% of their width, and one image has no label."""
    rows = [(f"{i}.jpg", np.add(BOX, [16 * (i > 3), 0] * 2), 1 - i / 10) for i in range(8)]
    found = score(rows, {f"{i}.xml": voc(("cup", BOX)) for i in range(7)})
    shares = dict.fromkeys(["corloc", "ap50", "precision", "recall"], 57.1)
    assert found.pop("classes") and found == {"images": 7, "unlabelled": 1, "mean_iou": 0.755} | shares


def test_a_label_stays_in_its_folder(score):
    found = score([("day1/001.jpg", BOX, 1), ("day2/001.jpg", WRONG, 1)], {"day1/001.xml": voc(("cup", BOX))})
    assert (found["images"], found["unlabelled"], found["corloc"]) == (1, 1, 100)


def test_an_ambiguous_or_missing_label_is_named(score):
    with pytest.raises(ColocError, match="could go with day1/001.jpg or with day2/001.jpg"):
        score([("day1/001.jpg", BOX, 1), ("day2/001.jpg", BOX, 1)], {"001.xml": voc(("cup", BOX))})
    with pytest.raises(ColocError, match="b.jpg.*001"):
        score([("b.jpg", BOX, 1)], {})


def test_boxes_in_empty_images_are_wrong(score):
    rows = [(f"{i}.jpg", BOX, i / 10) for i in range(10)]
    found = score(rows, {f"{i}.txt": "" if i else "0 0.4 0.416667 0.4 0.5" for i in range(10)})
    assert (found["ap50"], found["precision"], found["recall"], found["corloc"]) == (10, 10, 100, 100)


def test_the_best_row_counts_and_each_class_has_its_own(score):
    rows = [("a.jpg", WRONG, 0.2, "horse"), ("a.jpg", WRONG, 0.9, "dog"), ("a.jpg", BOX, 0.5, "horse")]
    labels = {"a.xml": voc(("horse", BOX), ("dog", BOX))}
    assert score(rows, labels, name="horse")["corloc"] == 100
    assert {name: own["ap50"] for name, own in score(rows, labels)["classes"].items()} == {"dog": 0, "horse": 100}


def test_names_in_another_unicode_form(score):
    label = unicodedata.normalize("NFD", "café.xml")
    assert score([("café.jpg", BOX, 1)], {label: voc(("cup", BOX))})["corloc"] == 100


@pytest.mark.parametrize(("orientation", "stored"), [(6, [10, 40, 40, 80]), (8, [20, 20, 50, 60])])
def test_labels_drawn_on_the_unturned_file(score, tmp_path, orientation, stored):
    (upright := Image.new("L", (100, 60))).paste(255, BOX)
    save_turned(upright, tmp_path / "a.png", orientation)
    assert list(Image.open(tmp_path / "a.png").getbbox()) == stored
    assert score([("a.png", BOX, 1)], {"a.xml": voc(("cup", stored), size=(60, 100))})["mean_iou"] == 1


def test_a_csv_that_a_spreadsheet_saved(tmp_path):
    (path := tmp_path / "a.csv").write_text("Image;X0;Y0;X1;Y1;Score\n\n./=a.jpg;1,5;2;30;40;0,5\n", "utf-8-sig")
    [(name, found)] = table.read(path).items()
    assert (name, found.boxes.tolist(), found.scores[0]) == ("=a.jpg", [[1.5, 2, 30, 40]], 0.5)
    path.write_text('image,x0,y0,x1,y1\na.jpg,1,2,"1,300",40\n')
    with pytest.raises(ColocError, match="line 2.*thousands"):
        table.read(path)
    path.write_text("image,x0,y0,x1,y1,status\na.jpg,1,2,30,40,found\nTotal,1,2,30,40,\n")
    with pytest.raises(ColocError, match="line 3.*status"):
        table.read(path)


@pytest.mark.parametrize(
    ("method", "protocol"), [("asoc", "union"), ("ddt", "no-hard"), ("consensus-plus", "instance")]
)
def test_the_committed_predictions_give_the_tables_figures(real, method, protocol):
    labels = real("VOCdevkit/VOC2007/Annotations")
    found = evaluate(ROOT / f"results/predictions/voc07/{method}.csv", labels, protocol=protocol)
    expected = pd.read_csv(ROOT / "results/tables/summary/protocols.csv", index_col="method").loc[method, protocol]
    assert found["corloc"] == pytest.approx(expected, abs=0.051)
