"""Consensus on the synthetic sample, and on real images where COLOC_DATA has them."""

from io import BytesIO

import numpy as np
import pytest
from coloc.datasets.labels import Label
from coloc.localizers import consensus
from conftest import corloc, paths
from PIL import Image, ImageDraw
from scipy.cluster import hierarchy

import coloc
from coloc import boxes, images
from coloc.backbones.runner import Runner
from coloc.datasets import folders, published, sample
from coloc.datasets.download import Origin
from coloc.datasets.record import Entry
from coloc.methods.consensus import instances, regions
from coloc.settings import Consensus


def statuses(result):
    return [detection.status for detection in result.detections]


@pytest.fixture(scope="module")
def labelled(real):
    def read(folder, group):
        return [entry for entry in folders.read(real(folder)) if entry.group == group]

    return read


@pytest.fixture(scope="module")
def voc(real):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLOC_DATA", str(real("VOCdevkit").parent))
        return list(published.voc07(Origin(real("VOCdevkit"), []), 300))


def test_ward_against_scipy():
    """Along a line of sorted numbers, only neighbours ever merge, so the grid is no constraint."""
    x = np.sort(np.random.default_rng(0).random(40)).astype(np.float32)[:, None]
    _, nodes = hierarchy.to_tree(hierarchy.ward(x), rd=True)
    ours = {frozenset(np.flatnonzero(mask)) for mask in regions.ward(x, 40, 39)}
    assert ours == {frozenset(node.pre_order()) for node in nodes[:-1]}


def test_normalized_cut_against_brute_force():
    a = np.random.default_rng(0).random((9, 9)) * 0.2 + (np.arange(9)[:, None] % 2 == np.arange(9) % 2)
    a += a.T
    sides = (np.array([bits >> i & 1 for i in range(9)], bool) for bits in range(1, 256))
    best = min(a[s][:, ~s].sum() * (1 / a[s].sum() + 1 / a[~s].sum()) for s in sides)
    assert instances.normalized_cut(a)[1] == pytest.approx(best)


def test_pieces_that_attend_to_each_other_are_one_instance():
    owner = np.zeros((8, 12), int)
    owner[2:6, [1, 2, 4, 5]], owner[2:6, 8:11] = 1, 2  # the first object stands behind a post
    heat, binding = (owner > 0).repeat(4, 0).repeat(4, 1) * 1.0, (owner.reshape(-1, 1) == owner.ravel()) + 0.01
    joined, apart = (instances.find(heat, owner.shape, binding, join=join) for join in (True, False))
    assert np.allclose([found.box * [12, 8, 12, 8] for found in joined], [[1, 2, 6, 6], [8, 2, 11, 6]])
    assert [found.patches.sum() for found in joined] == [16, 12] and len(apart) == 3


def test_an_image_that_is_cold_everywhere_still_has_a_best_guess():
    heat = np.full((8, 8), -1, np.float32)
    heat[2:4, 4:6] = -0.2
    [found] = instances.find(instances.refine(heat, np.zeros((32, 32, 3)), False), (8, 8), np.ones((64, 64)))
    assert boxes.iou(found.box, np.array([4, 2, 6, 4]) / 8) > 0.5 and 0 < found.mass < 64


@pytest.mark.parametrize("name", sample.OUTLINES)
def test_the_sample(synthetic, name):
    result = coloc.localize(paths(synthetic[name]))
    assert (corloc(result.detections, synthetic[name]), result.verdict) == (100, "shared")
    assert set(statuses(result)) == {"found"}


@pytest.mark.parametrize("limit", [400, 5])
def test_order_never_matters_and_the_rest_is_streamed(synthetic, limit):
    def run(entries):
        return consensus.localize(paths(entries), Consensus(sample=limit), Runner())[0]

    forward, backward = run(synthetic["cup"]), run(synthetic["cup"][::-1])[::-1]
    assert corloc(forward, synthetic["cup"]) == 100
    for a, b in zip(forward, backward, strict=True):
        assert np.array_equal(a.boxes, b.boxes) and np.array_equal(a.scores, b.scores)


def test_strangers_and_blanks_are_absent(synthetic):
    result = coloc.localize([*paths(synthetic["cat"] + synthetic["cup"][:2]), Image.new("RGB", (90, 60), "teal")])
    assert statuses(result) == ["found"] * 8 + ["absent"] * 3
    blanks = coloc.localize([Image.new("RGB", (90, 60), colour) for colour in ("white", "black", "red")])
    assert (blanks.verdict, statuses(blanks)) == ("blank", ["absent"] * 3)


def test_two_kinds_are_reported_and_either_can_be_picked(synthetic):
    both = paths(synthetic["cat"] + synthetic["astronaut"][:6])
    first, second = coloc.localize(both), coloc.localize(both, pick=2)
    assert (first.verdict, statuses(first)) == ("mixed", ["found"] * 8 + ["absent"] * 6)
    assert statuses(second) == ["absent"] * 8 + ["found"] * 6


def scenes(*names):
    """Images with each named thing, and their boxes."""
    rng, made = np.random.default_rng(5), []
    for i in range(6):
        canvas = sample._photograph(sample.BACKGROUNDS[i]).resize((480, 300))
        placed = []
        for name, half in zip(names, rng.permutation(2), strict=False):
            piece = sample._posed(sample._cut_out(*sample.OUTLINES[name]), rng)
            corner = int(half * 240 + rng.integers(240 - piece.width)), int(rng.integers(300 - piece.height))
            canvas.paste(piece, corner, piece)
            placed.append(Entry(name, "", canvas, [Label(name, *corner, *np.add(corner, piece.size))]))
        made.append(placed)
    return list(zip(*made, strict=True))


def test_steering_between_two_common_things(synthetic):
    cats, cups = scenes("cat", "cup")
    for wanted, other in ((cats, "cup"), (cups, "cat")):
        example = wanted[0].path, wanted[0].labels[0][1:5]
        assert corloc(coloc.localize(paths(cats), example=example).detections, wanted) == 100
        assert corloc(coloc.localize(paths(cats), without=paths(synthetic[other])).detections, wanted) == 100
    picks = [coloc.localize(paths(cats), pick=pick).detections for pick in (1, 2)]
    assert sorted((corloc(found, cats), corloc(found, cups)) for found in picks) == [(0, 100), (100, 0)]


def test_all_instances():
    first, second = scenes("cat", "cat")
    for detection, *entries in zip(
        coloc.localize(paths(first), all_instances=True).detections, first, second, strict=True
    ):
        truth = np.array([entry.labels[0][1:5] for entry in entries])
        assert len(detection.boxes) == 2 and boxes.iou(truth[:, None], detection.boxes).max(1).min() > 0.5


def test_a_saved_concept(tmp_path, synthetic):
    concept = coloc.localize(paths(synthetic["cat"][:5])).concept
    concept.save(path := tmp_path / "cat.safetensors")
    new = paths(synthetic["cat"][5:] + synthetic["cup"][:1])
    loaded = coloc.localize(new, concept=path)
    assert loaded.to_dataframe().equals(coloc.localize(new, concept=concept).to_dataframe())
    assert (corloc(loaded.detections, synthetic["cat"][5:]), statuses(loaded)) == (100, ["found"] * 3 + ["absent"])
    path.write_bytes(path.read_bytes().replace(b"concept-1", b"concept-9"))
    with pytest.raises(coloc.ColocError, match="concept-9"):
        coloc.Concept.load(path)


def test_corloc_on_the_first_300_voc_images(voc):
    groups = [[entry for entry in voc if entry.group == name] for name in {entry.group for entry in voc}]
    assert np.mean([corloc(coloc.localize(paths(group)).detections, group) for group in groups]) > 70


@pytest.mark.parametrize(
    ("method", "floor"), [("mewc-vgg16", 50), ("asoc", 55), ("ddt", 55), ("consensus-detector", 90)]
)
def test_the_other_methods_on_voc_images(voc, method, floor):
    groups = [[entry for entry in voc if entry.group == name][:14] for name in ("cat", "horse", "train")]
    assert np.mean([corloc(coloc.localize(paths(group), method).detections, group) for group in groups]) > floor


@pytest.mark.parametrize(("size", "floor"), [(1, 70), (2, 70), (5, 85), (20, 88)])
def test_small_groups(labelled, size, floor):
    entries = [entry for name in ("raccoon", "kangaroo", "rhino") for entry in labelled("photos", name)[:20]]
    found = [d for i in range(0, 60, size) for d in coloc.localize(paths(entries[i : i + size])).detections]
    assert corloc(found, entries) >= floor


@pytest.mark.parametrize("logo", [False, True])
@pytest.mark.parametrize("name", ["car-shadow", "drift-straight", "libby"])
def test_video_frames(labelled, name, logo):
    entries = labelled("video", name)
    frames = [images.read(path).rgb for path in paths(entries)]
    for frame in frames if logo else []:
        frame.paste(sample._photograph("logo").resize((110, 110)), (frame.width - 135, 25))
        ImageDraw.Draw(frame).text((frame.width - 135, 140), "NEWS 24", "white", font_size=26)
    assert corloc(coloc.localize(frames).detections, entries) >= 70


def test_unrelated_photos_have_nothing_in_common(voc):
    result = coloc.localize([*{entry.group: entry.path for entry in voc}.values()])
    assert (result.verdict, set(statuses(result))) == ("nothing-in-common", {"absent"})


@pytest.mark.parametrize("other", ["kangaroo", "rhino"])
def test_two_animals_are_two_kinds(labelled, other):
    result = coloc.localize(paths(labelled("photos", "raccoon")[:20] + labelled("photos", other)[:14]))
    assert result.verdict == "mixed"
    assert statuses(result)[:20].count("found") >= 18 and statuses(result)[20:].count("absent") >= 13


def test_copies_do_not_capture_the_result(labelled, voc):
    entries, copies = labelled("photos", "kangaroo")[:8], []
    for quality in range(60, 96, 3):
        photo = images.read(voc[0].path).rgb
        photo.resize((quality * 5, quality * 4)).save(buffer := BytesIO(), "JPEG", quality=quality)
        copies.append(Image.open(buffer))
    result = coloc.localize(paths(entries) + copies)
    assert corloc(result.detections, entries) >= 87 and set(statuses(result)[8:]) == {"absent"}


def test_panoramas(labelled):
    entries = []
    for i, entry in enumerate(labelled("photos", "rhino")[:12]):
        photo = images.read(entry.path).rgb
        canvas = sample._photograph(sample.BACKGROUNDS[i % 3]).resize((6 * photo.height, photo.height))
        canvas.paste(photo, (x := i % 4 * photo.height, 0))
        entries.append(entry._replace(path=canvas, labels=[b._replace(x0=b.x0 + x, x1=b.x1 + x) for b in entry.labels]))
    assert corloc(coloc.localize(paths(entries)).detections, entries) >= 83
