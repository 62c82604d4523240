"""Masks, against the outlines that were pasted and as other tools read them."""

import json

import numpy as np
import pytest
from conftest import exported, read_with
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

import coloc
from coloc.datasets import sample
from coloc.detections import Detections
from coloc.formats import masks
from coloc.mask import Mask, numbered
from coloc.scoring import jaccard

READ = """
import json, sys, supervision
out = sys.argv[1]
read = supervision.DetectionDataset.from_yolo
sets = [read(f"{out}/images/{s}", f"{out}/labels/{s}", f"{out}/data.yaml", True) for s in ("train", "val")]
print(json.dumps({path[-5]: found.mask.any(0).tolist() for some in sets for path, found in some.annotations.items()}))
"""


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    """A folder of astronauts, one of them twice as large as the rest, with their true masks in truth/masks/."""
    root, rng = tmp_path_factory.mktemp("masks"), np.random.default_rng(0)
    for folder in ("figures", "truth/masks"):
        (root / folder).mkdir(parents=True)
    for i, background in enumerate(sample.BACKGROUNDS):
        canvas, true = sample._photograph(background).resize((400, 300)), Image.new("L", (400, 300))
        piece, corner = sample._posed(sample._cut_out(*sample.OUTLINES["astronaut"]), rng), (30 * i, 10 * i)
        canvas.paste(piece, corner, piece)
        true.paste(piece.getchannel("A").point(lambda value: 255 * (value > 127)), corner)
        size = (800, 600) if i == 0 else canvas.size
        canvas.resize(size).save(root / f"figures/{i}.png")
        true.resize(size, Image.Resampling.NEAREST).save(root / f"truth/masks/{i}.png")
    return root


@pytest.mark.parametrize("seed", range(10))
def test_run_lengths_and_polygons_against_pycocotools(seed):
    rng = np.random.default_rng(seed)
    pixels = (rng.random((6, 8)) < 0.6).repeat(12, 0).repeat(12, 1)  # with holes, pieces, and full columns
    mask = Mask.of(pixels)
    assert np.array_equal(coco_mask.decode(mask.run_lengths((96, 72))), pixels)
    assert jaccard(masks.rasterize([[mask.polygon().ravel().tolist()]], (96, 72)), pixels) > 90


@pytest.mark.parametrize("options", [["--masks"], ["--masks", "--method", "consensus"], ["--sam"]])
def test_masks_follow_the_outline_and_are_scored(command, figures, tmp_path, options):
    exported(command, figures / "figures", tmp_path, *options)
    ours, true = (
        [np.array(Image.open(root / f"masks/{i}.png")) > 0 for i in range(6)] for root in (tmp_path, figures / "truth")
    )
    expected = np.mean([*map(jaccard, ours, true, strict=True)])
    assert expected > 88
    assert json.loads(command("evaluate", tmp_path / "boxes.csv", figures / "truth")[1])["jaccard"] == round(
        expected, 1
    )


def test_every_format_holds_the_same_masks(figures, tmp_path):
    result = coloc.localize(figures / "figures", masks=True)
    ours = [numbered(found.having("found").masks, found.size) for found in result.detections]
    for kind in ("coco", "crops", "yolo"):
        result.save(tmp_path / kind, kind)
    coco, by_supervision = COCO(tmp_path / "coco/annotations.json"), read_with(READ, tmp_path / "yolo")
    for i, mask in enumerate(ours):
        assert np.array_equal(Image.open(tmp_path / f"coco/masks/{i}.png"), mask)
        assert np.array_equal(coco.annToMask(coco.imgToAnns[i + 1][0]), mask == 1)
        assert jaccard(np.array(by_supervision[str(i)]), mask > 0) > 96  # a polygon is within a pixel of the edge
        opaque = np.count_nonzero(Image.open(tmp_path / f"crops/crops/{i}-1.png").getchannel("A"))
        assert opaque == pytest.approx((mask == 1).sum(), rel=0.03)


def test_a_users_boxes_get_masks_too(figures):
    truth = {f"{i}.png": masks.read(figures / f"truth/masks/{i}.png") for i in range(6)}
    result = coloc.localize(
        figures / "figures", labels={name: Detections(one.boxes) for name, one in truth.items()}, masks=True
    )
    pairs = zip(result.detections, truth.values(), strict=True)
    assert np.mean([jaccard(a.masks[0].array(a.size), b.masks[0].array(b.size)) for a, b in pairs]) > 88
