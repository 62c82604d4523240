import contextlib
import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from coloc import scoring
from coloc.datasets.record import Dataset, Entry
from coloc.detections import Detections
from coloc.formats import voc
from coloc.scoring import CORNERS


def truth_table(entries):
    return Dataset(entries).truth


def predictions(*rows):
    return pd.DataFrame([("c", *row) for row in rows], columns=["class", "image", *CORNERS])


def test_the_protocols_by_hand():
    pair = Detections([[0, 0, 10, 10], [10, 0, 20, 10]], truncated=[False, True])
    truth = truth_table([Entry("c", "1", None, pair), Entry("c", "2", None, pair[1:])])
    scored = scoring.score(
        predictions(("1", 0, 0, 20, 10), ("1", 10, 0, 20, 10), ("2", 10, 0, 20, 10), ("3", 0, 0, 1, 1)), truth
    )
    assert [scoring.hits(scored, protocol).tolist() for protocol in scoring.PROTOCOLS] == [
        [0, 100, 100],
        [100] * 3,
        [0, 0],
    ]
    assert scoring.diagnose(scored, truth)["outcome"].tolist() == ["merged", "right", "right"]


def test_rounding_keeps_a_box_on_its_side():
    truth = truth_table([Entry("c", "1", None, Detections([0, 0, 1e6, 1]))])
    scored = scoring.score(predictions(("1", 0, 0, 500_001, 1), ("1", 0, 0, 499_999, 1)), truth)
    assert scoring.hits(scored, "instance").tolist() == scoring.hits(scored, "union").tolist() == [100, 0]


def test_the_whole_image_box_on_all_of_voc07(real):
    entries, rows = [], []
    for image in real("VOCdevkit/VOC2007/ImageSets/Main/trainval.txt").read_text().split():
        found = voc.read_file(path := real(f"VOCdevkit/VOC2007/Annotations/{image}.xml"))
        size = [float(ElementTree.parse(path).findtext(f"size/{side}")) for side in ("width", "height")]
        for name in {*found.classes}:
            entries.append(Entry(name, image, None, found.named(name)))
            rows.append((name, image, 0, 0, *size))
    scored = scoring.score(pd.DataFrame(rows, columns=["class", "image", *CORNERS]), truth_table(entries))
    assert scored[list(scoring.PROTOCOLS)].count().tolist() == [7306, 7306, 4548]
    assert [round(scoring.corloc(scored, protocol).mean(), 1) for protocol in ("instance", "union")] == [21.6, 30.1]


def test_average_precision_against_pycocotools():
    rng = np.random.default_rng(0)
    true = [(i // 2, [x := 200 * (i % 2), 0, x + 50, 50]) for i in range(100)]
    ours = [(image, box + rng.normal(0, 8, 4), rng.random()) for image, box in true * 2]

    def item(number, image, box):
        sides = [box[2] - box[0], box[3] - box[1]]
        return {
            "id": number + 1,
            "image_id": image,
            "category_id": 1,
            "bbox": [*box[:2], *sides],
            "area": 1,
            "iscrowd": 0,
        }

    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {"info": {}, "images": [{"id": i} for i in range(50)], "categories": [{"id": 1}]}
        coco.dataset["annotations"] = [item(n, *row) for n, row in enumerate(true)]
        coco.createIndex()
        check = COCOeval(
            coco, coco.loadRes([item(n, *row[:2]) | {"score": row[2]} for n, row in enumerate(ours)]), "bbox"
        )
        for step in (check.evaluate, check.accumulate, check.summarize):
            step()
    truth = truth_table(Entry("c", image, None, Detections(box)) for image, box in true)
    found = predictions(*((image, *box) for image, box, _ in ours)).assign(score=[row[2] for row in ours])
    assert scoring.average_precision(found, truth) == pytest.approx(100 * check.stats[1], abs=1)
