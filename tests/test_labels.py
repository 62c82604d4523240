"""A user's labels, several classes, small objects and saved concepts."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from conftest import corloc, exported, paths, scenes, statuses
from PIL import Image, ImageDraw

import coloc
from coloc import boxes
from coloc.backbones import devices
from coloc.datasets import sample
from coloc.detections import Detections
from coloc.methods.head import tiles
from coloc.scoring import CORNERS


def field(seed, size=(640, 480), count=5):
    """Gravel with small rings, which are wanted, and crosses, which are not. Also the rings' boxes."""
    rng, canvas = np.random.default_rng(seed), sample._photograph("gravel").rotate(90 * seed).resize(size)
    cells = rng.permutation([(x, y) for x in range(10, size[0] - 70, 75) for y in range(10, size[1] - 70, 75)])
    corners = cells[: 2 * count] + rng.integers(25, size=(2 * count, 2))
    placed, draw = np.c_[corners, corners + rng.integers(30, 40, (2 * count, 1))], ImageDraw.Draw(canvas)
    for box in placed[:count].tolist():
        draw.ellipse(box, "orange", "navy", 6)
    for x0, y0, x1, y1 in placed[count:].tolist():
        draw.line([x0, y0, x1, y1, (x0 + x1) / 2, (y0 + y1) / 2, x0, y1, x1, y0], "orange", 7)
    return canvas, placed[:count]


def precision_and_recall(found, truth):
    overlaps = [
        boxes.iou(some.having("found").boxes[:, None], true) > 0.5 for some, true in zip(found, truth, strict=True)
    ]
    right = sum(some.any(0).sum() for some in overlaps)
    return right / max(sum(map(len, overlaps)), 1), right / sum(map(len, truth))


@pytest.fixture(scope="module")
def taught():
    pictures, truth = zip(*map(field, range(10)), strict=True)
    labels = {str(i): Detections(truth[i], classes="ring") for i in range(4)}
    return coloc.localize(pictures, labels=labels), truth


def test_a_few_labels_find_small_things_in_a_new_field(taught):
    result, truth = taught
    assert statuses(result)[:4] == ["given"] * 4 and np.array_equal(result.detections[0].boxes, truth[0])
    assert min(precision_and_recall(result.detections[4:], truth[4:])) > 0.85
    assert min(map(int, re.findall(r"about (\d+)%", repr(result)))) > 50 and result.classes == ["ring"]


def test_the_estimate_does_not_rest_on_the_verdict_without_labels(taught):
    result, truth = taught
    unsure = replace(result.concept.classes["ring"], verdict="unsure")
    assert result.model.method.detect(unsure, result.group.photo(5)).status == "found"


def test_a_tuned_concept_is_saved_whole_and_boxes_seams_once(taught, tmp_path):
    taught[0].concept.save(tmp_path / "c")
    large, truth = field(1, (1700, 1300), 40)
    loaded, kept = (
        coloc.localize(large, concept=one, all_instances=True) for one in (tmp_path / "c", taught[0].concept)
    )
    assert loaded.to_dataframe().equals(kept.to_dataframe()) and loaded.classes == ["ring"]
    assert min(precision_and_recall(loaded.detections, [truth])) > 0.85


def test_one_more_label_goes_on_from_the_last_fit(taught):
    result, truth = taught
    again = result.refit(labels=result.options.labels | {"4": Detections(truth[4], classes="ring")})
    assert min(precision_and_recall(again.detections[5:], truth[5:])) > 0.85 and "too few" not in repr(again)


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_an_image_within_their_limit(seed):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(50, 9000, 2).tolist())
    windows, points = np.array(tiles.grid(size, 2 ** rng.uniform(5, 12))), rng.random((200, 1, 2))
    assert len(windows) <= tiles.MOST_TILES and windows.min() >= 0 and windows.max() <= 1 + 1e-9
    assert ((windows[:, :2] <= points) & (points <= windows[:, 2:])).all(-1).any(1).all()


def test_with_all_images_labelled_formats_are_converted_and_no_network_runs(command, synthetic, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "run", None)
    rows = [("cat-0.png", 10.25, 20, 110, 220.5, "a"), ("cat-0.png", 5, 6, 70, 80, "b"), ("cat-1.png", *[None] * 5)]
    given = pd.DataFrame(rows, columns=["image", *CORNERS, "class"]).assign(status="given")
    given.to_csv(labels := tmp_path / "labels.csv", index=False)
    for kind in ("coco", "voc", "yolo"):
        arguments = *paths(synthetic["cat"][:2]), "-o", tmp_path / kind, "--format", kind, "--no-cache"
        assert command("localize", *arguments, "--labels", labels)[0] == 0
        labels = tmp_path / kind
        pd.testing.assert_frame_equal(pd.read_csv(labels / "boxes.csv")[given.columns], given, atol=1e-3)


@pytest.mark.parametrize("method", ["consensus-plus", "consensus"])
def test_labels_of_two_classes_and_an_empty_image(synthetic, method):
    cats, cups = scenes("cat", "cup")
    labels = {str(i): Detections.joined([cats[i].labels, cups[i].labels]) for i in range(2)}
    result = coloc.localize(
        [*paths(cats), synthetic["astronaut"][0].source], method, labels=labels | {"astronaut-0.png": Detections([])}
    )
    assert "too few" in repr(result) and len(result.detections[-1]) == 0
    for name, entries in (("cat", cats), ("cup", cups)):
        assert corloc([found.named(name) for found in result.detections[2:6]], entries[2:]) >= 75


def test_examples_may_be_repeated(command, synthetic, tmp_path):
    entries = synthetic["cup"]
    examples = [part for e in entries[:2] for part in ("--example", e.source, ",".join(map(str, e.labels.boxes[0])))]
    assert len(exported(command, entries[0].source.parent, tmp_path, *examples)) == 6
    given = pd.read_csv(tmp_path / "boxes.csv").query("status == 'given'")
    assert np.array_equal(given[CORNERS], [entry.labels.boxes[0] for entry in entries[:2]])


@pytest.mark.parametrize("count", [1, 5])
def test_labels_do_not_make_everyday_objects_worse(labelled, count):
    entries = labelled("photos", "kangaroo")[:30]
    plain, rest = coloc.localize(paths(entries)), slice(count + 2, None)
    draws = [{entry.source.name: entry.labels for entry in entries[first : first + count]} for first in range(3)]
    helped = [corloc(plain.refit(labels=given).detections[rest], entries[rest]) for given in draws]
    assert np.mean(helped) >= corloc(plain.detections[rest], entries[rest]) - 4


@pytest.fixture(scope="module")
def folders(synthetic, tmp_path_factory):
    """Cats and cups. One photo shows both, and lies in both folders; another shows both, and lies among the cats."""
    root = tmp_path_factory.mktemp("folders")
    for name in ("cat", "cup"):
        shutil.copytree(synthetic[name][0].source.parent, root / name)
        scenes("cat", "cup")[0][0].source.save(root / name / "both.png")
    scenes("cat", "cup")[0][1].source.save(root / "cat/also.png")
    return root


def test_every_class_is_looked_for_in_every_folder(command, folders, tmp_path):
    found = exported(
        command, folders, tmp_path / "out", "--by-folder", "--format", "yolo", "--save-concept", tmp_path / "c"
    )
    classes = found.groupby("image")["class"].agg(sorted)
    assert classes["cat/also.png"] == classes["cup/both.png"] == ["cat", "cup"] and len(found) == 22
    assert len(list(tmp_path.glob("out/labels/*/*both*.txt"))) == 1
    cats, cups = scenes("cat", "cup")
    applied = coloc.localize(paths(cats[2:]), concept=tmp_path / "c").detections
    for name, entries in (("cat", cats), ("cup", cups)):
        pairs = [(some.having("found").named(name), entry) for some, entry in zip(applied, entries[2:], strict=True)]
        pairs = [pair for pair in pairs if len(pair[0])]  # on a new background, one cup lies on the threshold
        assert len(pairs) >= 3 + (name == "cat") and corloc(*zip(*pairs, strict=True)) == 100


def test_steering_one_class_leaves_the_others_alone(folders, synthetic):
    first = coloc.localize(folders, by_folder=True)
    for change in ({"pick": {"cat": 2}}, {"example": (folders / "cat/cat-0.png", synthetic["cat"][0].labels.boxes[0])}):
        after = coloc.localize(folders, by_folder=True, **change).concept.classes
        assert np.array_equal(after["cup"].weights, first.concept.classes["cup"].weights)
    with pytest.raises(coloc.ColocError, match="--pick cat=2"):
        first.refit(pick=2)


def test_folders_tell_each_other_apart(tmp_path):
    """Both show gravel with small things, and only one has rings."""
    truth = []
    for i in range(8):
        (canvas, rings), plain = field(i, count=2), sample._photograph("gravel").rotate(90 * i).resize((640, 480))
        ImageDraw.Draw(plain).line([60 * i, 50, 60 * i + 30, 80, 60 * i + 15, 65, 60 * i, 80], "orange", 7)
        for name, picture in (("plain", plain), ("ring", canvas)):
            (tmp_path / name).mkdir(exist_ok=True)
            picture.save(tmp_path / name / f"{i}.png")
        truth.append(rings)
    found = coloc.localize(tmp_path, by_folder=True).instances[8:]
    right = [boxes.iou(some.named("ring").boxes[0], true).max() > 0.5 for some, true in zip(found, truth, strict=True)]
    assert sum(right) >= 6


@pytest.mark.parametrize("kinds", [3, "auto"])
def test_one_folder_is_sorted_into_kinds(labelled, kinds):
    entries = [entry for name in ("raccoon", "kangaroo", "rhino") for entry in labelled("photos", name)[:12]]
    result = coloc.localize(paths(entries), kinds=kinds)
    counts = pd.crosstab([[entry.group for entry in entries]], [[found.classes[0] for found in result.detections]])
    assert result.classes == ["kind-1", "kind-2", "kind-3"] and counts.max().sum() >= 33
    assert corloc(result.detections, entries) > 85


@pytest.fixture(scope="module")
def first_format(synthetic):
    """The arrays of a file in the format coloc-concept-1."""
    [cat] = coloc.localize(paths(synthetic["cat"][:5]), "consensus").concept.classes.values()
    return {
        key: np.array(getattr(cat, key), np.float32)
        for key in ("weights", "offset", "centre", "prototype", "threshold")
    }


def test_the_first_format_opens(first_format, synthetic, tmp_path):
    safetensors.numpy.save_file(first_format, tmp_path / "c", {"format": "coloc-concept-1"})
    result = coloc.localize(paths(synthetic["cat"][5:] + synthetic["cup"][:1]), concept=tmp_path / "c")
    assert (corloc(result.detections, synthetic["cat"][5:]), statuses(result)) == (100, ["found"] * 3 + ["absent"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": np.full(384, np.nan)}, "not finite"),
        ({"prototype": np.zeros(384)}, "not all 0"),
        ({"centre": np.ones(9)}, "384"),
    ],
)
def test_a_damaged_concept_is_named(first_format, tmp_path, change, message):
    safetensors.numpy.save_file(first_format | change, tmp_path / "c", {"format": "coloc-concept-1"})
    with pytest.raises(coloc.ColocError, match=message):
        coloc.Concept.load(tmp_path / "c")
    safetensors.numpy.save_file(first_format, tmp_path / "c", {"format": "coloc-concept-9"})
    with pytest.raises(coloc.ColocError, match="concept-9"):
        coloc.Concept.load(tmp_path / "c")


def test_several_concepts_apply_together_at_their_own_patches(command, synthetic, tmp_path):
    for name in ("cat", "cup"):
        coloc.localize(paths(synthetic[name][:5]), fast=True).concept.save(tmp_path / name)
    assert coloc.Concept.load(tmp_path / "cat").patches == 144
    new = paths(synthetic["cat"][5:] + synthetic["cup"][5:])
    assert (
        command(
            "localize", *new, "-o", tmp_path / "a.json", "--concept", tmp_path / "cat", "--concept", tmp_path / "cup"
        )[0]
        == 0
    )
    assert [item["category_id"] for item in json.loads((tmp_path / "a.json").read_text())["annotations"]] == [1] * 3 + [
        2
    ] * 3


def test_precise_finds_small_instances_without_labels(synthetic):
    rng, piece = np.random.default_rng(0), sample._cut_out(*sample.OUTLINES["cup"]).resize((64, 72))
    corners = np.array([(x, y) for x in (150, 700, 1250) for y in (200, 800)]) + rng.integers(90, size=(6, 2))
    canvas = Image.fromarray(np.tile(sample._photograph("grass"), (3, 3, 1))[:1200])
    for corner in corners.tolist():
        canvas.paste(piece, corner, piece)
    result = coloc.localize([*paths(synthetic["cup"]), canvas], precise=True, all_instances=True)
    truth, found = np.c_[corners, corners + piece.size], result.instances[-1]
    assert found.status != "absent" and boxes.iou(truth[:, None], found.boxes[:6]).max(1).min() > 0.5
