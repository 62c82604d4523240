"""Fit every class of a group, and box them all in any image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from coloc import boxes, images
from coloc.backbones.runner import Photo
from coloc.detections import TRUSTED, Detections
from coloc.methods.base import PICKS, WHOLE, Group, Guidance, Labelled, Model
from coloc.methods.consensus import fitting, kinds
from coloc.methods.consensus.concept import Category, Concept
from coloc.methods.consensus.fitting import Kind, Sample
from coloc.methods.consensus.guided import Course, Lesson

if TYPE_CHECKING:
    from coloc.methods.consensus import Consensus

LESSONS = 60  # labelled images that a class learns from, and as many negatives. More only cost time
GLIMMER = 0.55  # the score that three patches must reach for a class to be looked for outside its folder
RIVALS, BEATEN = 0.6, 0.3  # the overlap from which two classes claim one thing, and what the loser's box is worth
MAYBE, HINTED = 0.25, 0.04  # with several classes, the scores from which an image is unsure, and a box is listed
EXAMPLES = 5  # of each runner-up concept
ADVICE = {
    "nothing-in-common": "These images have nothing in common. Each box is only a guess.",
    "blank": "These images are blank.",
    "unsure": "What these images share does not look like an object, so the boxes are unsure and stay out of training "
    "formats. Label about five images (--labels), or sort the images into folders to compare (--by-folder).",
}


@dataclass
class Fitted(Model):
    method: Consensus
    categories: dict[str, Category] = field(default_factory=dict)
    verdicts: dict[str, str] = field(default_factory=dict)  # of every class, also one that gave no concept
    notes: dict[str, str] = field(default_factory=dict)
    folders: dict[str, list[str]] = field(default_factory=dict)  # by an image's digest: the classes that it holds
    runners_up: dict[tuple[str, int], list[tuple[images.Source, np.ndarray]]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"runners_up": {}}  # a cluster's workers need no pictures

    @property
    def classes(self) -> Sequence[str]:  # type: ignore[override]
        return list(self.verdicts)

    @property
    def verdict(self) -> str:  # type: ignore[override]
        """Of several classes, the commonest."""
        verdicts = list(self.verdicts.values())
        return max(verdicts, key=verdicts.count)

    @property
    def saved(self) -> Concept:
        real = {name: one for name, one in self.categories.items() if one.verdict != "nothing-in-common"}
        return Concept(
            {name: replace(one, members=frozenset()) for name, one in real.items()},
            self.method.backbone,
            self.method.patches,
        )

    def remarks(self, name: str) -> list[str]:
        return [*filter(None, [ADVICE.get(self.verdicts[name]), self.notes.get(name)])]

    def predict(self, photo: Photo) -> Detections:
        view, own = self.method.described(photo), self.folders.get(photo.digest, []) if self.folders else []
        if view.is_blank or not self.categories or (own and not any(name in self.categories for name in own)):
            return Detections.predicted(view.features["size"], WHOLE, 0, "absent", classes=[*own, *self.verdicts][0])
        if len(self.verdicts) == 1:
            [(name, category)] = self.categories.items()
            found = replace(self.method.detect(category, photo), classes=name)
        else:
            found = self._compete(photo, [name for name in own if name in self.categories])
        return self.method.outline(photo, found, self.categories) if self.method.masks != "none" else found

    def _compete(self, photo: Photo, own: Sequence[str]) -> Detections:
        """Every class is looked for. Of two that claim one thing the likelier wins, but a folder's best box stays."""
        view = self.method.described(photo)
        peaks = {name: np.sort(one.score_map(view), None)[-3] for name, one in self.categories.items()}
        sought = [
            name
            for name, one in self.categories.items()
            if one.verdict not in ADVICE and (one.tuned or peaks[name] > GLIMMER)
        ]
        parts = []
        for name in dict.fromkeys([*own, *sought]) or [max(peaks, key=peaks.__getitem__)]:
            found = self.method.detect(self.categories[name], photo, foreign=name not in own)
            parts.append(replace(found, classes=name))
        every = Detections.joined(parts)
        sure = np.concatenate([np.arange(len(part)) == 0 for part in parts]) & np.isin(every.classes, own)
        claims = np.where(
            sure & (every.statuses == "found"), np.inf, np.where(every.statuses == "found", every.scores, 0)
        )
        rivals = (boxes.iou(every.boxes[:, None], every.boxes) > RIVALS) & (every.classes[:, None] != every.classes)
        beaten = (rivals & (claims > np.maximum(claims, every.scores)[:, None])).any(1)
        every.scores[beaten] = (every.scores[beaten] * BEATEN).round(4)
        every.statuses[beaten & (every.statuses == "found")] = "unsure"
        if own and parts[0].status == "unsure":  # the image would teach a detector to miss its folder's class
            every.statuses[every.statuses == "found"] = "unsure"
        order = np.lexsort((-every.scores, ~sure, every.statuses != "found"))
        if not (found := every[order]).having(*TRUSTED) and not (own and parts[0].status == "unsure"):
            status = "absent" if own or found.scores[0] < MAYBE else "unsure"
            return replace(found[:1], statuses=status)
        listed = found[
            (found.statuses != "absent") & ((found.scores >= HINTED) | sure[order] | (found.statuses == "found"))
        ]
        return replace(listed, doubt=max(part.doubt for part in parts if part.status == "found" or part is parts[0]))


def sort(method: Consensus, group: Group, count: int | str) -> dict[str, list[int]]:
    """Cluster a sample by what the class token attends to in each image."""
    if not (photos := fitting.draw(method, group, range(len(group)))):
        return {"kind-1": []}
    positions, views = {digest: i for i, digest in enumerate(group.digests())}, [*map(method.described, photos)]
    embeddings = np.array([view.embed(view.features["attention"].ravel(), method.generic_mean()) for view in views])
    labels = kinds.cluster(embeddings, count) if isinstance(count, int) else kinds.natural(embeddings)
    return {
        f"kind-{k + 1}": [positions[photos[i].digest] for i in np.flatnonzero(labels == k)] for k in np.unique(labels)
    }


def _course(method: Consensus, group: Group, name: str, labelled: Sequence[Labelled]) -> list[Lesson]:
    """A bounded number of the images that have boxes of a class, and of those that surely lack it."""
    by_digest = dict(sorted({one.photo.digest: one for one in labelled}.items(), key=lambda pair: pair[0]))
    holding = [one for one in by_digest.values() if name in one.boxes.classes][:LESSONS]
    lacking = [one for one in by_digest.values() if name not in one.boxes.classes and one.complete][:LESSONS]
    photos = group.described(method, [one.photo for one in holding + lacking])
    pairs = zip(photos, holding + lacking, strict=True)
    sized = [(photo, one, tuple(method.described(photo).features["size"].tolist())) for photo, one in pairs if photo]
    return [Lesson.of(photo, replace(one.boxes.named(name), size=size), one.complete) for photo, one, size in sized]


def _unlabelled(fitted: Fitted, name: str, sample: Sample, guidance: Guidance) -> Kind:
    pick = guidance.picks.get(name, 1)
    found = dict(enumerate(sample.ranked(PICKS if guidance.runners_up else pick), 1))
    kind = found.pop(pick)
    for number, other in found.items() if guidance.runners_up else ():
        if number <= PICKS and other.category.verdict != "nothing-in-common":
            best = np.argsort(-other.embeddings @ other.category.prototype, kind="stable")[:EXAMPLES]
            sizes = [np.tile(sample.views[i].features["size"], 2) for i in best]
            fitted.runners_up[name, number] = [
                (sample.photos[i].source, other.boxes[i] * size) for i, size in zip(best, sizes, strict=True)
            ]
    if kind.category.verdict == "mixed":
        which = ("The commonest", "The second commonest", "The third commonest")[pick - 1]
        fitted.notes[name] = (
            f"These images show more than one kind of thing. {which} is boxed; the rest are marked absent. "
            "--kinds auto boxes each."
        )
    return kind


def _estimate(counts: np.ndarray | None) -> str:
    if counts is None:
        return "There are too few labels to estimate precision and recall."
    right, found, objects = counts.tolist()
    rates = f"precision about {right / max(found, 1):.0%}, recall about {right / objects:.0%}"
    return f"With half of the labels held out in turn: {rates} ({objects} objects)."


def fit(method: Consensus, group: Group, guidance: Guidance) -> Fitted:
    fitted, saved = Fitted(method), dict(guidance.concept.classes) if guidance.concept else {}
    if len(saved) == 1 and len(guidance.classes) == 1 and ("" in saved or guidance.rename):
        saved = {guidance.classes[0]: saved.popitem()[1]}
    for name, category in saved.items():
        fitted.categories[name], fitted.verdicts[name] = (
            category,
            "unsure" if category.verdict == "unsure" else "unjudged",
        )
    folders = sort(method, group, guidance.kinds) if guidance.kinds else guidance.folders
    taught = {name for one in guidance.labelled for name in one.boxes.classes}
    names = [name for name in (folders if guidance.kinds else guidance.classes) if not saved or name in taught]
    earlier: Mapping[str, Category] = saved or (guidance.start.classes if guidance.start else {})
    labelled = {one.photo.digest for one in guidance.labelled if one.complete}
    for name in names:
        among = [i for i in folders.get(name, range(len(group))) if group.digests()[i] not in labelled]
        photos, lessons = fitting.draw(method, group, among), _course(method, group, name, guidance.labelled)
        start = earlier[name].tuned if name in earlier else None
        course = Course(
            lessons,
            [photo for photo in photos if all(photo.digest != one.photo.digest for one in lessons)],
            start,
            len(names) == 1 or name in folders,
        )
        if course.positives:
            category, counts = method.tune(group, course.concept(method).category, course)
            if method.estimate:
                went_on = counts is None and course.folds()
                fitted.notes[name] = "It went on from the earlier fit." if went_on else _estimate(counts)
        elif photos:
            negatives = [method.described(lesson.photo) for lesson in lessons if not len(lesson.boxes)]
            category = _unlabelled(fitted, name, Sample(method, photos, negatives), guidance).category
        else:
            fitted.verdicts[name] = "blank"
            continue
        fitted.categories[name] = category
        fitted.verdicts[name] = (
            "unjudged" if len(photos) == 1 and not lessons and category.verdict == "shared" else category.verdict
        )
    lost = [name for name in names if fitted.verdicts[name] in ("unsure", "nothing-in-common") and name not in taught]
    if len(guidance.folders) > 1 and (lost := [name for name in lost if guidance.picks.get(name, 1) == 1]):
        for name, category in method.tell_apart(
            group, {name: fitted.categories[name] for name in lost}, folders
        ).items():
            fitted.categories[name], fitted.verdicts[name] = category, category.verdict
    for name, members in guidance.folders.items():
        for i in members:
            fitted.folders.setdefault(group.digests()[i], []).append(name)
    return fitted
