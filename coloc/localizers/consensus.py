"""Consensus, the label-free default."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from coloc import boxes
from coloc.backbones.cache import Features
from coloc.backbones.networks import NETWORKS, Network
from coloc.backbones.runner import Runner
from coloc.errors import ColocError
from coloc.grids import cells
from coloc.images import Source
from coloc.localizers import group
from coloc.localizers.group import Detection, Findings, Fitted
from coloc.methods.consensus.concept import Concept, is_blank
from coloc.methods.consensus.kinds import Kind, Sighting, kinds
from coloc.methods.consensus.steering import Example, Hints
from coloc.methods.consensus.views import View, distinct
from coloc.parallel import each
from coloc.settings import Consensus

CONCEPTS = 3  # that a user can pick from
WITHOUT = 100  # counter-examples that are looked at


class Steering(NamedTuple):
    example: tuple[Source, np.ndarray] | None = None  # an image, and a box in its pixels
    without: Sequence[Source] = ()
    pick: int = 1
    runners_up: bool = False  # also find examples of the other concepts


def networks(settings: Consensus) -> list[Network]:
    return [replace(NETWORKS["dinov2"], area=settings.patches * 14**2)]


def _blank(features: Features) -> Detection:
    return Detection.of(features, group.WHOLE, 0, found=False)


def _detection(features: Features, sighting: Sighting, concept: Concept, score: float | None = None) -> Detection:
    """The best box scores its likeness to the concept. Further ones that pass are marked down by their mass."""
    found, looks = sighting
    likeness, mass = looks @ concept.prototype, np.array([instance.mass for instance in found])
    likeness[0] = likeness[0] if score is None else score
    mass = mass / max(mass[0], 1e-30)
    scores = np.minimum(likeness, likeness[0]) * mass**0.15
    further = [k for k in np.argsort(-scores) if k and likeness[k] >= concept.threshold]
    present = likeness[0] >= concept.threshold
    return Detection.of(
        features, np.array([found[k].box for k in [0, *further]]), [likeness[0], *scores[further]], present
    )


def _sighting(concept: Concept, settings: Consensus, features: Features) -> Sighting:
    return concept.instances(features, settings.sharpen, settings.split, settings.join)


def detect(concept: Concept, settings: Consensus, features: Features) -> Detection:
    """The work for each image once the concept is known."""
    if is_blank(features):
        return _blank(features)
    return _detection(features, _sighting(concept, settings, features), concept)


def apply(concept: Concept, sources: Sequence[Source], settings: Consensus, runner: Runner) -> list[Detection]:
    return [*map(group.settle, runner.map(networks(settings), sources, partial(detect, concept, settings)))]


def _look(settings: Consensus, concept: Concept, views: Sequence[View]) -> list[Sighting]:
    return each(lambda view: _sighting(concept, settings, view.features), views)


def _hints(steering: Steering, settings: Consensus, runner: Runner) -> Hints:
    drawn = [steering.without[i] for i in group.draw(steering.without, WITHOUT)]
    without = [view for view in runner.map(networks(settings), drawn, View.of) if isinstance(view, View)]
    if drawn and not without:
        raise ColocError("none of the images without the object could be read")
    if not steering.example:
        return Hints(None, without)
    source, box = steering.example
    [features] = runner.all(networks(settings), [source], dict)
    size = np.tile(features["size"], 2)
    if box.shape != (4,) or not boxes.area(box.clip(0, size)) >= max(1, boxes.area(box) / 2):
        raise ColocError(f"the example box must be x0, y0, x1, y1 within its image of {size[0]} x {size[1]} pixels")
    [share] = boxes.coverage(box[None] / size, features["attention"].shape)
    tokens = cells(features["tokens"])
    return Hints(Example(tokens[share >= share.max() / 2], tokens[share == 0]), without)


def _of_kind(kind: Kind, views: Sequence[View], settings: Consensus) -> list[Detection]:
    """Detections in the images that a concept was found in. None of them vouches for itself."""
    detections = []
    for i, view in enumerate(views):
        detection = _detection(view.features, kind.sightings[i], kind.concept, kind.judged.scores[i])
        if not settings.discriminant and i in kind.masks:
            mask = kind.masks[i].reshape(view.features["attention"].shape)
            box = boxes.fractions(boxes.around(mask), mask.shape)
            detection = Detection.of(view.features, box, detection.scores[0])
        detections.append(detection)
    return detections


def fit(items: Mapping[int, View], settings: Consensus, steering: Steering, hints: Hints, findings: Findings) -> Fitted:
    """Find a concept in some images, and note it in `findings`."""
    usable = [i for i, view in items.items() if not is_blank(view.features)]
    if not usable:
        findings.verdict = "blank"
        return Fitted([_blank(view.features) for view in items.values()], _blank)
    indices = [usable[k] for k in distinct([items[i] for i in usable])]
    views, wanted = [items[i] for i in indices], CONCEPTS if steering.runners_up else steering.pick
    found = dict(enumerate(islice(kinds(views, settings, hints, partial(_look, settings)), wanted), 1))
    kind = found.pop(steering.pick)
    for number, other in found.items():
        if steering.runners_up and other.verdict != "nothing-in-common":
            boxed, best = _of_kind(other, views, settings), np.argsort(-other.judged.scores)[:5]
            findings.runners_up[number] = [(indices[k], boxed[k].boxes[0]) for k in best]
    findings.verdict = kind.verdict if len(views) > 1 else "unjudged"
    if kind.verdict == "nothing-in-common":
        kind = kind._replace(concept=replace(kind.concept, threshold=np.inf))
    else:
        findings.concept = kind.concept
    detections = dict(zip(indices, _of_kind(kind, views, settings), strict=True))
    step = partial(detect, kind.concept, settings)
    return Fitted(each(lambda i: detections.get(i) or step(items[i].features), items), step)


def localize(
    sources: Sequence[Source], settings: Consensus, runner: Runner, steering: Steering = Steering()
) -> tuple[list[Detection], Findings]:
    findings, hints = Findings(), _hints(steering, settings, runner)
    fitter = partial(fit, settings=settings, steering=steering, hints=hints, findings=findings)
    return group.run(sources, networks(settings), runner, settings.sample, View.of, fitter), findings
