"""Tune the head for one class, on crops of a few labelled images, and box that class with it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from coloc import boxes
from coloc.backbones.cache import Features
from coloc.backbones.networks import transformer
from coloc.backbones.runner import Photo
from coloc.methods.base import WHOLE, Group
from coloc.methods.consensus import discovery
from coloc.methods.consensus.concept import Category, Tuned
from coloc.methods.consensus.guided import Course, Lesson, quality
from coloc.methods.consensus.views import View
from coloc.methods.head import fusion, tiles
from coloc.methods.head.network import Head
from coloc.methods.head.training import Example, Schedule, shown, train
from coloc.parallel import each

if TYPE_CHECKING:
    from coloc.methods.head.plus import ConsensusPlus

SCHEDULE = Schedule(steps=170, batch=8, rate=6e-3, dropout=0.1)  # for five images. More steps still gain, in more time
CROPS = 200  # of five images. Both grow with the root of the number of images
ON_OBJECT = 0.67  # the share of crops that lie on an object. The others teach the background
ZOOM = (-0.6, 1.1)  # of a crop's side, as powers of 2. It spans the coarse pass and the fine one
RIDGE = 1  # of the discriminant; crops are many, and their masks are true
SMALL = 0.12  # of the image's side, under which an object's size is taken to be in pixels, as from a fixed height
BY_PATCH, BY_BOX = 2, 1  # the powers of the discriminant's score at the proposing patch, and within the box
BY_SIZE = 0.1  # how much a box is marked down for an unusual size
LEAST_SPREAD = 0.5
BAR = 0.5  # of the labelled objects' own strength, from which a box is found. Lower gains recall, and loses precision
APART = 0.5  # the share of the steps that two heads take apart, each without half of the labels
GOING_ON = 0.25  # the share of the steps that an earlier head needs
GUESSED = 80  # steps on boxes that no user gave
EXPECTED = {"head": 0.78, "shared": 0.45, "unsure": 0.05}  # the average precision of a concept, before its labels tell
PRIOR = 3  # as how many images that expectation counts
RIVAL = ((1, 5, 20), (0.35, 0.55, 0.7))  # the average precision to expect of a tuned head, by the number of images
BY_TILES = {"head": 0.15, "other": 0.6}  # its gain on small objects, over a concept with the shipped head or without
LEAD = (-0.2, 0.25)  # by how much it must be expected to lead for none of the trust, and for all


def scale(lessons: Sequence[Lesson]) -> tuple[float, float]:
    """`Tuned.size` and `Tuned.spread`."""
    pixels = np.concatenate([np.sqrt(boxes.area(lesson.objects) * math.prod(lesson.size)) for lesson in lessons]).clip(
        2
    )
    shares = pixels / np.concatenate([[math.sqrt(math.prod(lesson.size))] * len(lesson.objects) for lesson in lessons])
    sizes = pixels if np.median(shares) < SMALL else shares.clip(max=1)
    return float(np.float32(np.median(sizes))), float(np.float32(np.hypot(np.log2(sizes).std(), LEAST_SPREAD)))


def in_pixels(typical: float, size: tuple[int, int]) -> float:
    return typical if typical > 1 else typical * math.sqrt(math.prod(size))


def windows(lesson: Lesson, typical: float, count: int, turns: int) -> list[np.ndarray]:
    """Random crops of an image. They follow from its content, so those of an earlier round are still in the cache."""
    rng, found = np.random.default_rng(int(lesson.photo.digest[:8], 16)), []
    usual = 2 ** (round(4 * math.log2(in_pixels(typical, lesson.size) * tiles.CROP / tiles.FINE)) / 4)
    for _ in range(count):
        side, centre = usual * 2 ** rng.uniform(*ZOOM), rng.random(2) * lesson.size
        if len(lesson.objects) and (rng.random() < ON_OBJECT or not lesson.complete):
            centre = rng.choice(lesson.objects).reshape(2, 2).mean(0) * lesson.size + rng.uniform(-0.35, 0.35, 2) * side
        side = min(side, min(lesson.size) * rng.uniform(0.8, 1))
        found.append(np.r_[tiles.square(centre, side, lesson.size), rng.integers(turns)])
    return found


def crops(plan: dict[str, list[np.ndarray]], photo: Photo) -> list[Features]:
    return list(photo.windows(transformer(patches=tiles.CROP**2), plan[photo.digest]))


class Material(NamedTuple):
    """What one image teaches."""

    views: list[View]
    examples: list[Example]

    @classmethod
    def of(cls, lesson: Lesson, seen: Sequence[tuple[Features, np.ndarray]]) -> Material:
        """From the features of some of its windows."""
        examples = [Example.of(features, shown(lesson.boxes, window), lesson.complete) for features, window in seen]
        return cls([View(features) for features, _ in seen], examples)


def discriminant(materials: Sequence[Material]) -> tuple[np.ndarray, float]:
    pairs = [pair for one in materials for pair in zip(*one, strict=True)]
    masks = [boxes.coverage(example.boxes[:, :4], view.grid).max(0, initial=0) for view, example in pairs]
    return discovery.discriminant([view for view, _ in pairs], masks, RIDGE)


def learn(start: Tuned, materials: Sequence[Material], schedule: Schedule, more: Sequence[Example] = ()) -> Tuned:
    """Go on from a head. `more` are examples from unlabelled images."""
    weights, offset = discriminant(materials)
    head = train(Head.of(start.head), [*(example for one in materials for example in one.examples), *more], schedule)
    return replace(start, head=head.arrays(), weights=weights, offset=offset, memo={})


def averaged(some: Sequence[Tuned]) -> Tuned:
    """Heads that set out from the same weights can be averaged."""
    head = {name: np.stack([one.head[name] for one in some]).mean(0, np.float32) for name in some[0].head}
    return replace(some[0], head=head, memo={})


def _propose(tuned: Tuned, view: View) -> tuple[np.ndarray, np.ndarray]:
    if "network" not in tuned.memo:
        tuned.memo["network"] = Head.of(tuned.head)
    objectness, votes = tuned.memo["network"].votes(view.features)
    scores = view.tokens @ tuned.weights - np.float32(tuned.offset)
    leaders, _, corners = fusion.elect(votes, objectness * scores.clip(0.01, 1), 40)
    within = boxes.coverage(corners, view.grid)
    inside = within @ scores / (within.sum(1) + 1e-6)
    return corners, objectness[leaders] * scores[leaders].clip(0.01, 1) ** BY_PATCH * inside.clip(0.01, 1) ** BY_BOX


def locate(tuned: Tuned, photo: Photo, whole: View) -> tuple[np.ndarray, np.ndarray]:
    """Boxes in fractions and their strengths, best first. There may be none."""
    size = tuple(whole.features["size"].tolist())
    typical = in_pixels(tuned.size, size)
    corners, strengths = tiles.search(photo, whole, typical, partial(_propose, tuned))
    odd = np.log2(np.sqrt(boxes.area(corners) * math.prod(size) + 1e-6) / typical) / tuned.spread
    strengths = strengths * np.exp(-BY_SIZE * odd**2)
    order = np.argsort(-strengths, kind="stable")
    return corners[order], strengths[order]


def _materials(
    group: Group, lessons: Sequence[Lesson], typical: float, turns: int, method: ConsensusPlus, count: int = CROPS
) -> list[Material]:
    """Images without the class share a quarter of the crops."""
    holding = sum(bool(len(lesson.objects)) for lesson in lessons)
    total = count * max(holding / 5, 0.5) ** 0.5
    counts = [
        total / holding if len(lesson.objects) else total / 4 / max(len(lessons) - holding, 2) for lesson in lessons
    ]
    plan = {
        one.photo.digest: windows(one, typical, math.ceil(count), turns)
        for one, count in zip(lessons, counts, strict=True)
    }
    seen = group.runner.map(partial(crops, plan), [lesson.photo for lesson in lessons], len(lessons), "crops")

    def material(lesson: Lesson, features: Any) -> Material:
        pairs = list(zip(features, plan[lesson.photo.digest], strict=True))
        whole = [(method.described(lesson.photo).features, WHOLE)] if typical <= 1 else []
        return Material.of(lesson, pairs + whole)

    return each(material, lessons, list(seen))


def _by_concept(method: ConsensusPlus, category: Category, photos: Sequence[Photo]) -> list[Example]:
    """Unlabelled images, with the boxes that the concept finds in them. Those that it is unsure of are ignored."""

    def example(photo: Photo) -> Example | None:
        found = method.detect(category, photo)
        marked = np.c_[found.fractions, found.statuses == "found"]
        return Example.of(method.described(photo).features, marked) if found.status == "found" else None

    return [one for one in each(example, photos) if one]


def _calibrated(tuned: Tuned, materials: Sequence[Material]) -> Tuned:
    """Set the bar by how strong the labelled objects themselves now are."""
    pairs = [pair for one in materials for pair in zip(*one, strict=True) if pair[1].boxes[:, 4].any()]

    def strengths(view: View, example: Example) -> np.ndarray:
        corners, found = _propose(tuned, view)
        return ((boxes.iou(example.boxes[example.boxes[:, 4] > 0, None, :4], corners) > 0.5) * found).max(1)

    typical = float(np.median(np.concatenate(each(strengths, *zip(*pairs[:: max(1, len(pairs) // 16)], strict=True)))))
    return replace(tuned, bar=float(np.float32(max(BAR * typical, 0.01))))


def from_guesses(method: ConsensusPlus, group: Group, lessons: Sequence[Lesson]) -> Tuned:
    """A head from model-labelled boxes. It learns briefly, since it would go on to learn their faults."""
    size, spread = scale([lesson for lesson in lessons if len(lesson.objects)])
    materials = _materials(group, lessons, size, 8, method, CROPS // 3)
    start = Tuned(method.network().arrays(), np.zeros(0), 0, size, spread)
    return _calibrated(learn(start, materials, SCHEDULE._replace(steps=GUESSED)), materials)


def tune(method: ConsensusPlus, group: Group, category: Category, course: Course) -> tuple[Category, np.ndarray | None]:
    """The category with a head of its own, where that promises better boxes than the concept alone gives.

    Two heads first learn from half of the labels each, and are tried on the other half. Their average goes on with all.
    """
    size, spread = scale(course.positives)
    found = each(lambda lesson: method.detect(category, lesson.photo), course.positives)
    merit = quality(course.positives, [(one.fractions, one.scores) for one in found])
    expected = EXPECTED["head" if category.strength else category.verdict]
    merit = (PRIOR * expected + len(found) * merit) / (PRIOR + len(found))
    rival = float(np.interp(len(found), *RIVAL))
    if size > 1:
        rival += BY_TILES["head" if category.strength else "other"]
    if not (trust := float(np.float32(np.interp(rival - merit, LEAD, [0, 1])))):
        return category, course.held_out(method, [None, None])

    materials = _materials(group, course.lessons, size, 2 if category.strength and size <= 1 else 8, method)
    more = _by_concept(method, category, course.photos[: round(CROPS * (1 - trust))]) if size <= 1 and trust < 1 else []
    steps = SCHEDULE.steps * np.clip(len(found) / 5, 0.5, 9) ** 0.5
    tuned, counts = Tuned(method.network().arrays(), category.weights, 0, size, spread, trust=trust), None
    by_digest = {lesson.photo.digest: one for lesson, one in zip(course.lessons, materials, strict=True)}
    if course.earlier:
        tuned, steps = replace(tuned, head=course.earlier.head), steps * GOING_ON
    elif folds := course.folds():
        halves = [[by_digest[lesson.photo.digest] for lesson in half.lessons] for half, _ in folds]
        schedule = SCHEDULE._replace(steps=round(steps * APART), batch=SCHEDULE.batch // 2, shards=1)
        heads = each(lambda half: learn(tuned, half, schedule, more), halves)
        heads = [_calibrated(head, half) for head, half in zip(heads, halves, strict=True)]
        tuned, steps, counts = averaged(heads), steps * (1 - APART), course.held_out(method, heads)
    tuned = _calibrated(learn(tuned, materials, SCHEDULE._replace(steps=round(steps)), more), materials)
    return replace(category, tuned=tuned, verdict="shared"), counts
