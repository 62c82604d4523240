"""Consensus on the synthetic sample, and on real images where COLOC_DATA has them."""

from io import BytesIO

import numpy as np
import pytest
from conftest import corloc, paths, scenes, statuses
from PIL import Image, ImageDraw, ImageEnhance
from scipy.cluster import hierarchy

import coloc
from coloc import boxes, images, methods
from coloc.backbones.runner import Photo
from coloc.datasets import sample
from coloc.detections import Detections
from coloc.methods.consensus import discovery, fitting, instances, regions

both = pytest.mark.parametrize("method", ["consensus-plus", "consensus"])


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
    scores, affinity = (owner > 0).repeat(4, 0).repeat(4, 1) * 1.0, (owner.reshape(-1, 1) == owner.ravel()) + 0.01
    joined, apart = (instances.find(scores, owner.shape, affinity, join=join) for join in (True, False))
    assert np.allclose([found.box * [12, 8, 12, 8] for found in joined], [[1, 2, 6, 6], [8, 2, 11, 6]])
    assert [found.patches.sum() for found in joined] == [16, 12] and len(apart) == 3


def test_an_image_that_scores_low_everywhere_still_has_a_best_guess():
    scores = np.full((8, 8), -1, np.float32)
    scores[2:4, 4:6] = -0.2
    [found] = instances.find(instances.refine(scores, np.zeros((32, 32, 3)), False), (8, 8), np.ones((64, 64)))
    assert boxes.iou(found.box, np.array([4, 2, 6, 4]) / 8) > 0.5 and 0 < found.mass < 64


@both
@pytest.mark.parametrize("name", sample.OUTLINES)
def test_the_sample(synthetic, name, method):
    result = coloc.localize(paths(synthetic[name]), method)
    assert (corloc(result.detections, synthetic[name]), result.verdict) == (100, "shared")
    assert set(statuses(result)) == {"found"}


@both
@pytest.mark.parametrize("limit", [400, 5])
def test_order_never_matters_and_the_rest_is_streamed(synthetic, limit, method):
    def run(entries):
        return coloc.localize(paths(entries), methods.get(method, sample=limit)).detections

    forward, backward = run(synthetic["cat"]), run(synthetic["cat"][::-1])[::-1]
    assert corloc(forward, synthetic["cat"]) == 100
    for a, b in zip(forward, backward, strict=True):
        assert np.array_equal(a.boxes, b.boxes) and np.array_equal(a.scores, b.scores)


@both
def test_strangers_and_blanks_are_absent(synthetic, method):
    result = coloc.localize(
        [*paths(synthetic["cat"] + synthetic["cup"][:2]), Image.new("RGB", (90, 60), "teal")], method
    )
    assert statuses(result) == ["found"] * 8 + ["absent"] * 3
    blanks = coloc.localize([Image.new("RGB", (90, 60), colour) for colour in ("white", "black", "red")])
    assert (blanks.verdict, statuses(blanks)) == ("blank", ["absent"] * 3)


def test_two_kinds_are_reported_and_either_can_be_picked(synthetic):
    mixed = paths(synthetic["cat"] + synthetic["astronaut"][:6])
    first = coloc.localize(mixed)
    second = first.refit(pick=2)
    assert (first.verdict, statuses(first)) == ("mixed", ["found"] * 8 + ["absent"] * 6)
    assert statuses(second) == ["absent"] * 8 + ["found"] * 6 and "second commonest" in repr(second)


def test_of_three_kinds_only_one_is_found(synthetic):
    result = coloc.localize(paths(synthetic["cat"] + synthetic["astronaut"][:6] + synthetic["cup"][:5]))
    assert (result.verdict, statuses(result)) == ("mixed", ["found"] * 8 + ["absent"] * 11)


def test_steering_between_two_common_things(synthetic):
    """The head may leave out the cup's saucer. Only an example on which it does so can say that it belongs."""

    def overlaps(result, entries):
        pairs = zip(result.detections, entries, strict=True)
        return np.array([boxes.iou(found.boxes[0], entry.labels.boxes[0]) for found, entry in pairs])

    def lies_on(result, entries):
        return overlaps(result, entries).min() > 0.3

    cats, cups = scenes("cat", "cup")
    for wanted, other in ((cats, "cup"), (cups, "cat")):
        assert lies_on(unguided := coloc.localize(paths(cats), without=paths(synthetic[other])), wanted)
        for worst in np.argsort(overlaps(unguided, wanted))[:3]:
            example = wanted[worst].source, wanted[worst].labels.boxes[0]
            assert corloc(coloc.localize(paths(cats), example=example).detections, wanted) == 100
    picks = [coloc.localize(paths(cats), pick=pick) for pick in (1, 2)]
    assert sorted((lies_on(one, cats), lies_on(one, cups)) for one in picks) == [(False, True), (True, False)]


def test_all_instances():
    first, second = scenes("cat", "cat")
    for detection, *entries in zip(
        coloc.localize(paths(first), all_instances=True).detections, first, second, strict=True
    ):
        truth = np.array([entry.labels.boxes[0] for entry in entries])
        assert len(detection.boxes) == 2 and boxes.iou(truth[:, None], detection.boxes).max(1).min() > 0.5


@pytest.mark.parametrize(("method", "floor"), [("consensus", 72), ("consensus-plus", 80)])
def test_corloc_on_the_first_300_voc_images(voc, method, floor):
    assert np.mean([corloc(coloc.localize(paths(group), method).detections, group) for group in voc.values()]) > floor


def test_rounding_does_not_tip_a_clique(voc):
    """Another CPU moves tokens by about a hundredth."""
    rng, method = np.random.default_rng(0), methods.get("consensus")
    for name in ("tvmonitor", "person", "chair"):
        group = coloc.localize(paths(voc[name][:30]), method).group
        proposed = [method.described(group.photo(i)).regions for i in range(len(group))]
        noisy = [some._replace(means=some.means + rng.normal(0, 0.002, some.means.shape)) for some in proposed]
        priors, centre = [np.ones(len(some.masks)) for some in proposed], method.generic_mean()
        a, b = (np.concatenate(discovery.choose(some, priors, centre)) for some in (proposed, noisy))
        assert np.abs(a - b).sum() < 0.15 * a.sum()


@pytest.mark.parametrize(
    ("method", "floor"), [("mewc-vgg16", 50), ("asoc", 55), ("ddt", 55), ("consensus-detector", 90)]
)
def test_the_other_methods_on_voc_images(voc, method, floor):
    groups = [voc[name][:14] for name in ("cat", "horse", "train")]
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
    result = coloc.localize([entries[-1].source for entries in voc.values()])
    assert (result.verdict, set(statuses(result))) == ("nothing-in-common", {"absent"})


@pytest.mark.parametrize("other", ["kangaroo", "rhino"])
def test_two_animals_are_two_kinds(labelled, other):
    result = coloc.localize(paths(labelled("photos", "raccoon")[:20] + labelled("photos", other)[:14]))
    assert result.verdict == "mixed"
    assert statuses(result)[:20].count("found") >= 18 and statuses(result)[20:].count("absent") >= 13


def test_copies_do_not_capture_the_result(labelled, voc):
    entries, copies = labelled("photos", "kangaroo")[:8], []
    for quality in range(60, 96, 3):
        photo = images.read(voc["car"][0].source).rgb
        photo.resize((quality * 5, quality * 4)).save(buffer := BytesIO(), "JPEG", quality=quality)
        copies.append(Image.open(buffer))
    result = coloc.localize(paths(entries) + copies)
    assert corloc(result.detections, entries) >= 87 and set(statuses(result)[8:]) == {"absent"}


def test_panoramas(labelled):
    entries = []
    for i, entry in enumerate(labelled("photos", "rhino")[:12]):
        photo = images.read(entry.source).rgb
        canvas = sample._photograph(sample.BACKGROUNDS[i % 3]).resize((6 * photo.height, photo.height))
        canvas.paste(photo, (x := i % 4 * photo.height, 0))
        entries.append(entry._replace(source=canvas, labels=Detections(entry.labels.boxes + [x, 0, x, 0])))
    assert corloc(coloc.localize(paths(entries)).detections, entries) >= 83


@pytest.mark.parametrize("count", [2, 6])
def test_a_few_strangers_of_a_near_kind_are_not_found(labelled, count):
    found = statuses(coloc.localize(paths(labelled("photos", "raccoon") + labelled("photos", "kangaroo")[:count])))
    assert found[:60].count("found") >= 55 and found[60:].count("found") <= count // 5


def test_objects_that_fill_the_frame(labelled):
    crops = []
    for entry in labelled("photos", "raccoon")[:14]:
        crop = images.read(entry.source).rgb.crop(tuple(entry.labels.boxes[0]))
        crops.append(entry._replace(source=crop, labels=Detections([0, 0, *crop.size])))
    assert corloc(coloc.localize(paths(crops)).detections, crops) >= 85


@both
def test_a_shared_texture_is_not_an_object(method, tmp_path):
    rng, tissue = np.random.default_rng(0), sample._photograph("immunohistochemistry")
    corners = rng.integers(270, size=(10, 2)).tolist()
    crops = [tissue.crop((x, y, x + 240, y + 200)).rotate(180 * (x % 2)) for x, y in corners]
    result = coloc.localize(crops, method)
    assert result.verdict == "unsure" and "found" not in statuses(result) and "--labels" in repr(result)
    result.save(tmp_path / "out", "voc")
    result.save(tmp_path / "kept", "voc", keep_unsure=True)
    assert [len(list(tmp_path.glob(f"{name}/Annotations/*.xml"))) for name in ("out", "kept")] == [
        0,
        statuses(result).count("unsure"),
    ]


@both
def test_an_object_that_rests_is_still_there(method, voc):
    """A frame passes for empty where the object lies as in the frames that it is compared with."""
    frames, cat = [], sample._cut_out(*sample.OUTLINES["cat"]).resize((150, 120))
    for x in (20, 60, 100, 140, 180, 220, 260, 300):
        frames.append(images.read(voc["car"][1].source).rgb.resize((480, 360)))
        frames[-1].paste(cat, (x, 220), cat)
    chosen = methods.get(method)
    group = fitting.Sample(chosen, [Photo(frame) for frame in frames])
    group.empty[[2, 5]] = True
    assert group.kinds()[0].members.all()


def test_a_camera_trap_finds_what_comes_and_goes(voc):
    """A parked car is in every frame, and most frames are drawn into no sample."""
    rng, frames, truth = np.random.default_rng(0), [], []
    for i in range(60):
        frame = images.read(voc["car"][1].source).rgb.resize((480, 360))
        if i % 12 == 0:
            piece = sample._posed(sample._cut_out(*sample.OUTLINES["cat"]), rng).resize((110, 90))
            frame.paste(piece, corner := (int(rng.integers(370)), int(rng.integers(150, 270))), piece)
            truth.append([*corner, *np.add(corner, piece.size)])
        lit = np.array(ImageEnhance.Brightness(frame).enhance(rng.uniform(0.8, 1.15)))
        frames.append((lit + rng.normal(0, 3, lit.shape)).clip(0, 255).astype(np.uint8))
    result = coloc.localize(frames, methods.get("consensus-plus", sample=16))
    assert statuses(result) == (["found"] + ["absent"] * 11) * 5
    assert (
        np.median(
            [
                boxes.iou(found.boxes[0], np.array(box))
                for found, box in zip(result.detections[::12], truth, strict=True)
            ]
        )
        > 0.5
    )
