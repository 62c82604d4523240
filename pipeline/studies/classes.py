"""Several classes at once, with no boxes: from folders, and from one unsorted folder."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from coloc import scoring
from coloc.datasets.record import Dataset, Entry
from coloc.methods.base import Guidance, Method
from pipeline.localize import frame, group_of
from pipeline.studies.parts import Figure, Figures, Part, corloc, predict, untuned

A_FOLDER, SCORED = 100, 20  # images of a class: the first are its folder, and in a new field the last are scored
OTHERS = 1200  # images that may hold anything
KINDS, A_KIND = 5, 24
BY_FOLDER = "the images' folders"


def _by_folder(method: Method, folders: dict[str, Sequence[Entry]]) -> Any:
    entries = [entry for some in folders.values() for entry in some]
    positions = {name: [i for i, entry in enumerate(entries) if entry.group == name] for name in folders}
    return method.fit_guided(group_of(entries), Guidance(list(folders), folders=positions))


def folders_in_a_new_field(method: Any, dataset: Dataset) -> Figures:
    """An image keeps its best box of its folder's class whatever the others find, so only that class is looked for."""
    model = _by_folder(method, {name: entries[-A_FOLDER:] for name, entries in dataset.groups.items()})
    for name, entries in dataset.groups.items():
        if test := untuned(entries)[-SCORED:]:
            found = group_of(test).all(partial(method.detect, model.categories[name]))
            yield Figure("{data}-by-folder", name, corloc(test, found), labels=BY_FOLDER)
            trusted = 100.0 * (model.verdicts[name] != "unsure")
            yield Figure("{data}-by-folder-trusted", name, trusted, "percent", labels=BY_FOLDER)


def folders_as_a_detector(method: Method, dataset: Dataset) -> Figures:
    """Every class is looked for in some untuned images, which no folder holds."""
    every = {entry.image: entry for entry in sorted(dataset.entries, key=lambda entry: entry.image[::-1])}
    last = [entry for entry in every.values() if not entry.tuned][-min(OTHERS, len(every) // 2) :]
    others = {entry.image: entry for entry in last}
    folders = {
        name: [e for e in entries if e.image not in others][:A_FOLDER] for name, entries in dataset.groups.items()
    }
    if not last:
        return
    found = group_of(last).predict(_by_folder(method, {name: some for name, some in folders.items() if some}))
    ours = frame("", others, found).assign(**{"class": np.concatenate([one.classes for one in found])})
    for name, truth in dataset.truth[dataset.truth["image"].isin(others)].groupby("class"):
        if not truth["difficult"].all():
            value = scoring.average_precision(ours[ours["class"] == name], truth)
            yield Figure("{data}-by-folder-on-other-images", name, value, "AP50", labels=BY_FOLDER)


def kinds(method: Method, dataset: Dataset) -> Figures:
    """Random sets of classes in one folder. An image counts if it holds just one of them."""
    shuffled = np.random.default_rng(0).permutation(list(dataset.groups)).tolist()
    for names in (shuffled[first : first + KINDS] for first in range(0, len(shuffled), KINDS)):
        holds = pd.Series([entry.image for name in names for entry in dataset.groups[name]]).value_counts()
        own = [
            [entry for entry in untuned(dataset.groups[name]) if holds[entry.image] == 1][-A_KIND:] for name in names
        ]
        if not (entries := [entry for some in own for entry in some]):
            continue
        for count, row in ((len(names), "{data}-kinds"), ("auto", "{data}-kinds-auto")):
            sorted_into = [one.classes[0] for one in predict(method, entries, kinds=count)]
            table = pd.crosstab(np.array([entry.group for entry in entries]), np.array(sorted_into))
            matched = dict(zip(*linear_sum_assignment(-table.to_numpy()), strict=True))
            for k, name in enumerate(table.index):
                right = table.iloc[k, matched[k]] if k in matched else 0
                yield Figure(row, name, 100 * right / table.iloc[k].sum(), "percent")


def parts(benchmark: str) -> list[Part]:
    return [Part(folders_in_a_new_field, "nwpu"), Part(folders_as_a_detector, benchmark), Part(kinds, benchmark)]
