"""AP50 against the images corrected, in order of doubt and at random. The truth stands in for the user.

AP50 is of the whole set as it would be exported, so a corrected image counts as right.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from coloc.datasets.record import Dataset, Entry
from coloc.detections import Detections
from coloc.methods.base import Method
from pipeline.studies.parts import Figure, Figures, Part, ap50, fit_and_predict, labelled, untuned

WEAKEST = ("boat", "bottle", "chair", "diningtable", "pottedplant")  # of VOC07's classes, on its tuning half
ROUNDS = 2


def _rounds(method: Method, name: str, entries: Sequence[Entry], first: int, step: int) -> Figures:
    """The user labels `first` images before any run, and then corrects `step` after each."""

    def refit(done: list[int], earlier: Any) -> tuple[Any, list[Detections]]:
        rest = [i for i in range(len(entries)) if i not in done]
        lessons = labelled(entries[i] for i in done)
        model, found = fit_and_predict(method, [entries[i] for i in rest], labelled=lessons, start=earlier)
        every = dict(zip(rest, found, strict=True)) | {i: replace(entries[i].labels, doubt=0) for i in done}
        return getattr(model, "saved", None), [every[i] for i in range(len(entries))]

    random = np.random.default_rng(0).permutation(len(entries)).tolist()
    start = refit(random[:first], None)
    for order in ("by-doubt", "at-random"):
        done, (concept, found) = random[:first], start
        for number in range(ROUNDS + 1):
            if number:
                ranked = sorted(random, key=lambda i, found=found: -found[i].doubt) if order == "by-doubt" else random  # type: ignore[misc]
                done = done + [i for i in ranked if i not in done][:step]
                concept, found = refit(done, concept)
            row = f"{{data}}-{number * step}-corrected-{order}"
            yield Figure(row, name, ap50(entries, found), "AP50", labels=f"{len(done)} labelled")


def _classes(method: Method, dataset: Dataset, images: int, first: int, step: int) -> Figures:
    for name in [name for name in WEAKEST if name in dataset.groups] or dataset.groups:
        if len(entries := untuned(dataset.groups[name])[-images:]) > first + (ROUNDS + 1) * step:
            yield from _rounds(method, name, entries, first, step)


def new_field(method: Method, dataset: Dataset) -> Figures:
    return _classes(method, dataset, images=20, first=2, step=3)


def everyday(method: Method, dataset: Dataset) -> Figures:
    return _classes(method, dataset, images=40, first=0, step=4)


def parts(benchmark: str) -> list[Part]:
    return [Part(new_field, "nwpu"), Part(everyday, benchmark)]
