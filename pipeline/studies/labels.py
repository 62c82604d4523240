"""AP50 against the number of labelled images. The truth stands in for a user's labels."""

import numpy as np

from coloc.datasets.record import Dataset
from coloc.methods.base import Method
from pipeline import params
from pipeline.studies.parts import Figure, Figures, Part, ap50, labelled, predict, untuned

IN_A_NEW_FIELD, EVERYDAY = 20, 40  # the last images of a class, which are scored. They are all the unlabelled ones
OF_VOC = ("bird", "car", "chair", "pottedplant")  # two that need no labels, and two of the weakest
INCOMPLETE = ("RBC",)  # most of BCCD's red cells have no label
USUAL = 5  # labelled images, which are drawn several times. More are drawn once, as is a single one in a new field


def _curve(method: Method, dataset: Dataset, scored: int, once: bool) -> Figures:
    chosen = params.load().studies
    for name, entries in dataset.groups.items():
        if name in INCOMPLETE or (set(OF_VOC) & {*dataset.groups} and name not in OF_VOC):
            continue
        usable = [entry for entry in entries if not entry.labels.difficult.all()]
        candidates = untuned(usable) if any(not entry.tuned for entry in dataset.entries) else usable
        if not (test := candidates[::-1][: min(scored, len(usable) - min(max(chosen.label_counts), len(usable) // 2))]):
            continue
        pool = [entry for entry in usable if entry.image not in {one.image for one in test}]
        yield Figure("{data}-0-labelled", name, ap50(test, predict(method, test)), "AP50")
        for count in (count for count in chosen.label_counts if pool):
            for seed in range(chosen.draws if count == USUAL or (count < USUAL and not once) else 1):
                drawn = [pool[i] for i in np.random.default_rng(seed).permutation(len(pool))[:count]]
                value = ap50(test, predict(method, test, labelled=labelled(drawn)))
                yield Figure(f"{{data}}-{count}-labelled", name, value, "AP50", seed, f"up to {count} labelled")


def new_field(method: Method, dataset: Dataset) -> Figures:
    return _curve(method, dataset, IN_A_NEW_FIELD, once=True)


def everyday(method: Method, dataset: Dataset) -> Figures:
    return _curve(method, dataset, EVERYDAY, once=False)


def parts(benchmark: str) -> list[Part]:
    return [Part(new_field, "nwpu"), Part(new_field, "bccd"), Part(everyday, benchmark), Part(everyday, "photos")]
