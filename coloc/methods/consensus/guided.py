"""One class's concept, where a user has boxed it in some images. The unlabelled ones still count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from coloc import boxes
from coloc.backbones.runner import Photo
from coloc.detections import Detections
from coloc.grids import unit
from coloc.methods.base import PICKS
from coloc.methods.consensus import discovery
from coloc.methods.consensus.concept import Category, Tuned
from coloc.methods.consensus.fitting import Kind, Sample
from coloc.methods.consensus.regions import Regions
from coloc.methods.consensus.views import View
from coloc.parallel import each

if TYPE_CHECKING:
    from coloc.methods.consensus import Consensus

RIDGE = 2  # of the labels' own discriminant. More lets the horse into the rider
PULL = 3  # the power of a region's likeness to the labels in its weight. Less lets the commonest thing win again
HOLDS = 0.55  # of the best images' likeness to the labels, from which an image is taken to hold the class
FEWEST_IMAGES, FEWEST_BOXES = 4, 5  # under which labels are too few to hold any out
RIVAL = 0.1  # the overlap with an example from which a box that misses it is wrong, and no other instance
FITS = 0.75  # the average precision on the labels under which the runner-up concepts are tried too
FAINT = 0.15  # of the best box's strength. A concept gets no credit for a fainter box on a labelled object
ALIKE = 0.4  # nor for one with a lower cosine to the best: a concept of cats may also box the cup beside the cat
TIGHT = 0.6  # the overlap under which a concept gets half the credit, as when it leaves out a cup's saucer
PREFER = 0.1  # the average precision by which one label must beat what the images share anyway; more labels need less
HEAD_START = 0.4  # the same, by which Consensus's own boxes must beat the head's
PRACTICE = 40  # unlabelled images on which a concept is fitted while some labels are held out


class Lesson(NamedTuple):
    """An image, and all (or if not `complete`, some) of its boxes of one class."""

    photo: Photo
    size: tuple[int, int]
    boxes: np.ndarray  # (k, 5): fractions, then 1 for an object or 0 for one that is marked as difficult
    complete: bool = True

    @classmethod
    def of(cls, photo: Photo, labels: Detections, complete: bool) -> Lesson:
        labels = labels[boxes.area(labels.boxes) > 0]
        plain = ~labels.difficult if not labels.difficult.all() else ~labels.crowd
        return cls(photo, labels.size, np.c_[labels.boxes / np.tile(np.maximum(labels.size, 1), 2), plain], complete)

    @property
    def objects(self) -> np.ndarray:
        return self.boxes[self.boxes[:, 4] > 0, :4]

    def matches(self, corners: np.ndarray, least: float = 0.5) -> np.ndarray:
        """For boxes from the best down: 1 if it is the first on an object, 0 if it is wrong, and -1 if unknown."""
        overlaps, taken = boxes.iou(corners[:, None], self.boxes[:, :4]), set[int]()
        outcomes = np.where(self.complete | (overlaps.max(1, initial=0) > RIVAL), 0, -1)
        for k in np.flatnonzero(overlaps.max(1, initial=0) > least):
            nearest = int(overlaps[k].argmax())
            outcomes[k] = -1 if not self.boxes[nearest, 4] else int(nearest not in taken)
            taken.add(nearest)
        return outcomes


def quality(lessons: Sequence[Lesson], found: Sequence[tuple[np.ndarray, np.ndarray]], least: float = 0.5) -> float:
    """The average precision, from 0 to 1, of each lesson's boxes and scores, at an overlap of `least`."""
    outcomes = np.concatenate([one.matches(corners, least) for one, (corners, _) in zip(lessons, found, strict=True)])
    outcomes = outcomes[np.argsort(-np.concatenate([scores for _, scores in found]), kind="stable")]
    right = outcomes[outcomes >= 0] > 0
    return float(
        (right.cumsum() / np.arange(1, len(right) + 1))[right].sum() / max(sum(len(one.objects) for one in lessons), 1)
    )


def _credible(method: Consensus, category: Category, lesson: Lesson) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that a concept stands by in a labelled image, and their strengths."""
    corners, strengths, *_ = method.locate(category, view := method.described(lesson.photo))
    embeddings = view.embed(boxes.coverage(corners, view.grid), category.centre)
    kept = (strengths >= FAINT * strengths[0]) & (embeddings @ embeddings[0] >= ALIKE)
    return corners[kept], strengths[kept]


def _inside(method: Consensus, lesson: Lesson) -> tuple[np.ndarray, bool]:
    """The patches of the labelled objects, without the background in their boxes; and whether most are known things."""
    view = method.described(lesson.photo)
    masks, known, things = [], [], method.things(view)
    for box, within in zip(lesson.objects, boxes.coverage(lesson.objects, view.grid), strict=True):
        masks.append(within >= within.max() / 2)
        for regions in filter(None, (things, view.regions)):
            extents = boxes.fractions(boxes.around(regions.masks.reshape(-1, *view.grid)), view.grid)
            if (overlaps := boxes.iou(box, extents)).max() > 0.5 and (
                own := masks[-1] & regions.masks[overlaps.argmax()]
            ).any():
                masks[-1] = own
                known.append(regions is things)
                break
    return np.any(masks, 0), sum(known) >= len(masks) / 2


def _steered(
    sample: Sample, masks: dict[int, np.ndarray], lessons: dict[int, Lesson], known: bool
) -> dict[int, np.ndarray]:
    """In each unlabelled image that seems to hold the class, the region that the clique takes when the labels pull."""
    method, labelled = sample.method, [sample.views[i] for i in masks]
    centre = (np.mean([view.mean for view in sample.views], 0) + method.generic_mean()) / 2
    model = unit(np.sum([view.embed(mask, centre) for view, mask in zip(labelled, masks.values(), strict=True)], 0))

    def taught(i: int, view: View) -> np.ndarray:  # in an example's image, what looks like it may be another instance
        alike = unit(view.tokens - centre) @ model
        far = boxes.coverage(lessons[i].objects, view.grid).max(0) == 0
        return masks[i] | (far & (alike > 0.8 * alike[masks[i]].mean())) if not lessons[i].complete else masks[i]

    negatives = [np.zeros(np.prod(view.grid), bool) for view in sample.negatives]
    weights, offset = discovery.discriminant(
        labelled + sample.negatives, [*map(taught, masks, labelled, strict=True), *negatives], RIDGE
    )

    def weighed(i: int) -> tuple[Regions, np.ndarray]:
        view = sample.views[i]
        regions = (method.things(view) if known else None) or sample.regions[i]
        likeness = unit(regions.means - centre) @ model
        return regions, np.sqrt(likeness.clip(0.01) * (regions.means @ weights - offset).clip(0.01, 1))

    if not (others := [i for i in np.flatnonzero(~sample.empty).tolist() if i not in masks]):
        return {}
    regions, likeness = zip(*each(weighed, others), strict=True)
    best = np.array([(some * own.wholeness**0.25).max() for own, some in zip(regions, likeness, strict=True)])
    holders = np.flatnonzero(best >= HOLDS * np.sort(best)[-min(3, len(best))])
    priors = [(likeness[k] / likeness[k].max()) ** PULL for k in holders]
    chosen = discovery.choose([regions[k] for k in holders], priors, centre, salience=False, grow=False)
    return {others[k]: mask for k, mask in zip(holders, chosen, strict=True)}


@dataclass
class Course:
    """All that one class can be learnt from."""

    lessons: list[Lesson]  # in an order that depends on content alone
    photos: list[Photo]  # distinct, and unlabelled
    earlier: Tuned | None = None  # a head to go on from
    alone: bool = True  # whether it is the only class

    @cached_property
    def positives(self) -> list[Lesson]:
        return [lesson for lesson in self.lessons if len(lesson.objects)]

    def concept(self, method: Consensus) -> Kind:
        """The labels lead, unless what the images share anyway boxes the labelled ones at least as well."""

        def merit(kind: Kind) -> float:
            found = [_credible(method, kind.category, lesson) for lesson in self.positives]
            return (quality(self.positives, found) + quality(self.positives, found, TIGHT)) / 2

        negatives = [
            method.described(lesson.photo) for lesson in self.lessons if not len(lesson.boxes) and lesson.complete
        ]
        sample = Sample(method, [*(lesson.photo for lesson in self.positives), *self.photos], negatives)
        lessons = dict(enumerate(self.positives))
        sample.empty[: len(lessons)] = False
        inside, known = zip(*each(lambda lesson: _inside(method, lesson), self.positives), strict=True)
        masks = dict(enumerate(inside))
        kinds = [sample.settle(masks | _steered(sample, masks, lessons, 2 * sum(known) >= len(known)))]
        if self.alone and self.photos:
            kinds.insert(0, first := sample.kinds()[0])
            if first.category.verdict in ("shared", "mixed") and merit(first) < FITS:
                kinds[1:1] = sample.ranked(PICKS)
        # The labels may show that the head boxes a part of the thing.
        kinds += [one._replace(category=replace(one.category, strength=0)) for one in kinds if one.category.strength]

        def standing(kind: Kind) -> float:
            """Few labels judge poorly, so an object, the head and the first of the kinds have a start."""
            value = merit(kind)
            if kind is kinds[0] and value > 0.3:
                value += PREFER / len(self.positives) ** 0.5
            if kind.category.strength:
                value += HEAD_START / len(self.positives) ** 0.5
            return value if kind.category.verdict in ("shared", "mixed") else value - 0.5

        best = max(kinds, key=standing)
        verdict = "unsure" if best.category.verdict == "unsure" and merit(best) < 0.5 else "shared"
        return best._replace(category=replace(best.category, verdict=verdict))

    def folds(self) -> list[tuple[Course, list[Lesson]]]:
        """Twice: a course with half of the labels, and the other half. Nothing, if there are too few."""
        complete = [lesson for lesson in self.lessons if lesson.complete]
        positives = [lesson for lesson in complete if len(lesson.objects)]
        if len(positives) < FEWEST_IMAGES or sum(len(lesson.objects) for lesson in positives) < FEWEST_BOXES:
            return []
        ordered = positives + [lesson for lesson in complete if not len(lesson.objects)]
        return [(Course(ordered[k::2], self.photos[:PRACTICE], None, self.alone), ordered[1 - k :: 2]) for k in (0, 1)]

    def held_out(self, method: Consensus, heads: Sequence[Tuned | None]) -> np.ndarray | None:
        """The right boxes, all found boxes and the objects, in each half of the labels as the other half finds them."""
        if not (method.estimate and (folds := self.folds())):
            return None
        counts = np.zeros(3, int)
        for (course, lessons), head in zip(folds, heads, strict=True):
            category = replace(course.concept(method).category, tuned=head)
            for lesson, found in zip(
                lessons, each(lambda one, c=category: method.detect(c, one.photo), lessons), strict=True
            ):
                outcomes = lesson.matches(found.having("found").fractions)
                counts += [(outcomes > 0).sum(), (outcomes >= 0).sum(), len(lesson.objects)]
        return counts
