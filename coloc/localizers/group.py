"""What the localizers share: fit on a bounded sample of a group, then stream the rest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from coloc import images
from coloc.backbones.cache import Features
from coloc.backbones.networks import Network
from coloc.backbones.runner import Runner, Step
from coloc.errors import UnreadableImage
from coloc.methods.consensus.concept import Concept
from coloc.parallel import each


@dataclass
class Detection:
    """One image's boxes (k, 4), best first, in pixels of the upright original, and their scores (k,)."""

    boxes: np.ndarray
    scores: np.ndarray
    size: tuple[int, int]
    status: str = "found"  # or "absent", or "unreadable"
    note: str = ""  # why it is unreadable
    extra: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, features: Features, fractions: np.ndarray, scores: Any, found: bool = True) -> "Detection":
        """From boxes given as fractions of the image. Boxes are rounded to a tenth of a pixel, and never empty."""
        width, height = size = features["size"].tolist()
        boxes = (fractions.reshape(-1, 4) * np.array(size * 2, float)).round(1)
        boxes[:, :2] = np.minimum(np.maximum(boxes[:, :2], 0), [width - 1, height - 1])
        boxes[:, 2:] = np.minimum(np.maximum(boxes[:, 2:], boxes[:, :2] + 1), size).round(1)
        return cls(boxes, np.array(scores, float, ndmin=1).round(4), (width, height), "found" if found else "absent")


@dataclass
class Findings:
    """What a method can say of a group as a whole."""

    verdict: str = "unjudged"
    concept: Concept | None = None
    runners_up: dict[int, list[tuple[int, np.ndarray]]] = field(default_factory=dict)  # pick: (image, box)


class Fitted(NamedTuple):
    detections: Sequence[Detection]  # of the sample
    apply: Step | None  # from any other image's features to its detection


WHOLE = np.array([0.0, 0.0, 1.0, 1.0])


def _digest(source: images.Source) -> str:
    try:
        return images.digest(source)
    except UnreadableImage:
        return ""


def draw(sources: Sequence[images.Source], limit: int) -> list[int]:
    """At most `limit` indices, drawn by content hash so that names and order do not matter."""
    if len(sources) <= limit:
        return list(range(len(sources)))
    chunks = each(lambda i: [*map(_digest, sources[i : i + 64])], range(0, len(sources), 64))
    by_digest = {digest: i for i, digest in enumerate(d for chunk in chunks for d in chunk) if digest}
    return sorted(by_digest[digest] for digest in sorted(by_digest)[:limit])


def run(
    sources: Sequence[images.Source],
    networks: Sequence[Network],
    runner: Runner,
    limit: int,
    prepare: Step,
    fit: Callable[[Mapping[int, Any]], Fitted],
) -> list[Detection]:
    """`prepare` each sampled image's features, `fit` on those (by index), and apply the result to the others."""
    sample = draw(sources, limit)
    results = dict(zip(sample, runner.map(networks, [sources[i] for i in sample], prepare), strict=True))
    readable = {i: item for i, item in results.items() if not isinstance(item, UnreadableImage)}
    rest = [i for i in range(len(sources)) if i not in results]
    if readable:
        detections, apply = fit(readable)
        results.update(zip(readable, detections, strict=True))
        readable.clear()
        if rest and apply:
            results.update(zip(rest, runner.map(networks, [sources[i] for i in rest], apply), strict=True))
    elif rest:
        results.update(zip(rest, run([sources[i] for i in rest], networks, runner, limit, prepare, fit), strict=True))
    return [settle(results[i]) for i in range(len(sources))]


def settle(result: Detection | UnreadableImage) -> Detection:
    if isinstance(result, Detection):
        return result
    return Detection(np.zeros((0, 4)), np.zeros(0), (0, 0), "unreadable", str(result))
