"""What the studies are made of."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from coloc import methods, scoring
from coloc.backbones.runner import Photo, Runner
from coloc.datasets.record import Dataset, Entry
from coloc.detections import Detections
from coloc.methods.base import Guidance, Labelled, Method, Model
from pipeline.localize import frame, group_of


class Figure(NamedTuple):
    study: str  # its row in a table; {method} and {data} stand for the part's
    group: str
    value: float
    measure: str = "instance"
    seed: int = 0
    labels: str = ""  # what the method was given of the truth


Figures = Iterator[Figure]


class Part(NamedTuple):
    function: Callable[[Any, Dataset], Figures]
    dataset: str
    variant: str = methods.DEFAULT

    @property
    def name(self) -> str:
        return f"{self.function.__name__}-{self.dataset}-{self.variant}"


def untuned(entries: Sequence[Entry]) -> list[Entry]:
    """Those that played no part in choosing the settings, and that can be scored."""
    return [entry for entry in entries if not entry.tuned and not entry.labels.difficult.all()]


def labelled(entries: Iterable[Entry]) -> list[Labelled]:
    """The truth, standing in for a user's labels."""
    runner = Runner().quiet()
    return [
        Labelled(Photo(entry.source, runner), Detections(entry.labels.boxes, difficult=entry.labels.difficult))
        for entry in entries
    ]


def fit_and_predict(method: Method, entries: Sequence[Entry], **guidance: Any) -> tuple[Model, list[Detections]]:
    group, method = group_of(entries), method.model_copy(update={"estimate": False})  # which no study reads
    return (model := method.fit_guided(group, Guidance(**guidance))), group.predict(model)


def predict(method: Method, entries: Sequence[Entry], size: int = 0, **guidance: Any) -> list[Detections]:
    """With `size`, in groups of that many images."""
    groups = [entries[first : first + (size or len(entries))] for first in range(0, len(entries), size or len(entries))]
    return [found for some in groups for found in fit_and_predict(method, some, **guidance)[1]]


def corloc(entries: Sequence[Entry], found: Sequence[Detections]) -> float:
    """Of one class, under the `instance` protocol."""
    best = frame(entries[0].group, [entry.image for entry in entries], found).query("rank == 0")
    return float(scoring.hits(scoring.score(best, Dataset(entries).truth), "instance").mean())


def ap50(entries: Sequence[Entry], found: Sequence[Detections]) -> float:
    every = frame(entries[0].group, [entry.image for entry in entries], found)
    return scoring.average_precision(every, Dataset(entries).truth)


def share(found: Sequence[Detections], *statuses: str) -> float:
    """The percentage of images that have one of some statuses."""
    return float(100 * np.mean([one.status in statuses for one in found]))
