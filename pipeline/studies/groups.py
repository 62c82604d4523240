"""Groups of the benchmark that are small, impure, steered or tightly cropped."""

import numpy as np
from scipy.stats import mannwhitneyu

from coloc import boxes, images
from coloc.datasets.record import Dataset, Entry
from coloc.detections import Detections
from coloc.methods.base import Method
from pipeline import params
from pipeline.studies.parts import Figure, Figures, Part, corloc, labelled, predict, share, untuned

RIDDEN = ("bicycle", "horse", "motorbike")
NEAR = {"cat": "dog", "horse": "cow", "sheep": "cow", "bus": "train", "motorbike": "bicycle"}  # a class: its strangers
NEAR |= {"raccoon": "kangaroo", "kangaroo": "rhino", "rhino": "raccoon"}
MEMBERS, FEW = 60, (2, 6, 10)
CROPS, LARGE, MARGIN = 12, 110, 0.04  # for each class; the pixels across an object; of its sides around it


def group_sizes(method: Method, dataset: Dataset) -> Figures:
    """The same images, the last of each class, in groups of each size."""
    sizes = params.load().studies.group_sizes
    for name, entries in dataset.groups.items():
        for size in sizes:
            last = entries[-max(sizes) :]
            yield Figure(f"{{method}}-groups-of-{size}", name, corloc(last, predict(method, last, size)))


def strangers(method: Method, dataset: Dataset) -> Figures:
    """The last images of each class, mixed with random ones in which it is not labelled."""
    chosen = params.load().studies
    for name, entries in dataset.groups.items():
        own, holding = entries[-chosen.per_class :], {entry.image for entry in entries}
        others = list({entry.image: entry for entry in dataset.entries if entry.image not in holding}.values())
        count = max(1, round(len(own) * chosen.strangers / (1 - chosen.strangers)))
        found = predict(method, own + [others[i] for i in np.random.default_rng(0).permutation(len(others))[:count]])
        if not (rest := found[len(own) :]):
            continue
        members = found[: len(own)]
        ahead = mannwhitneyu(*([one.scores[0] for one in some] for some in (members, rest)))[0]
        yield Figure("strangers-not-found", name, share(rest, "absent", "unsure"), "percent")
        yield Figure("members-not-found", name, share(members, "absent", "unsure"), "percent")
        yield Figure("strangers-auroc", name, 100 * ahead / len(members) / len(rest), "percent")
        yield Figure("{method}-among-strangers", name, corloc(own, members))


def near_kinds(method: Method, dataset: Dataset) -> Figures:
    """A few images of a like class among many. A seed is one of the numbers `FEW`."""
    for name, other in ((name, other) for name, other in NEAR.items() if {name, other} <= {*dataset.groups}):
        holding = {entry.image for entry in dataset.groups[name]}
        own, others = dataset.groups[name][-MEMBERS:], [e for e in dataset.groups[other] if e.image not in holding]
        for seed, count in enumerate(FEW if others else ()):
            found = predict(method, own + others[-count:])
            for who, some in (("near-strangers", found[len(own) :]), ("near-members", found[: len(own)])):
                yield Figure(f"{{data}}-{who}-not-found", name, share(some, "absent", "unsure"), "percent", seed)


def riders(method: Method, dataset: Dataset) -> Figures:
    """Ask for the person, in the images of people riding. One true box stands in for a user's example."""
    people = {entry.image: entry for entry in untuned(dataset.groups.get("person", []))}
    for name in RIDDEN:
        both = [people[entry.image] for entry in dataset.groups.get(name, []) if entry.image in people]
        alone = [entry for entry in untuned(dataset.groups.get(name, [])) if entry.image not in people]
        single = [entry for entry in both if len(entry.labels) == 1 and not entry.labels.truncated[0]]
        if len(both) < 2 or not alone:
            continue
        negatives = [one._replace(boxes=one.boxes[:0]) for one in labelled(alone)]
        yield Figure("riders-unsteered", name, corloc(both, predict(method, both)))
        for seed, example in enumerate(single[::-1][: params.load().studies.draws]):
            rest, [one] = [entry for entry in both if entry is not example], labelled([example])
            found = predict(method, rest, labelled=[one._replace(complete=False)])
            yield Figure("riders-by-example", name, corloc(rest, found), seed=seed, labels="one box")
        found = predict(method, both, labelled=negatives)
        yield Figure("riders-by-counter-examples", name, corloc(both, found), labels="images without a person")
        yield Figure("riders-by-pick-2", name, corloc(both, predict(method, both, picks={"": 2})))


def _cropped(entry: Entry, box: np.ndarray) -> Entry:
    rgb = images.read(entry.source).rgb
    window = (boxes.widened(box / np.tile(rgb.size, 2), MARGIN) * np.tile(rgb.size, 2)).round()
    return entry._replace(source=rgb.crop(tuple(window.tolist())), labels=Detections(box - np.tile(window[:2], 2)))


def filled_frames(method: Method, dataset: Dataset) -> Figures:
    """Crops around whole objects, as product photos are."""
    for name, entries in dataset.groups.items():
        whole = [e._replace(labels=e.labels[~e.labels.truncated & ~e.labels.difficult]) for e in untuned(entries)]
        large = [entry for entry in whole if boxes.area(entry.labels.boxes).max(initial=0) > LARGE**2][-CROPS:]
        if crops := [_cropped(entry, max(entry.labels.boxes, key=boxes.area)) for entry in large]:
            yield Figure("{method}-filled-frames", name, corloc(crops, predict(method, crops)))


def parts(benchmark: str) -> list[Part]:
    both = [
        Part(function, benchmark, variant)
        for function in (group_sizes, filled_frames)
        for variant in ("consensus-plus", "consensus")
    ]
    return both + [Part(function, benchmark) for function in (strangers, near_kinds, riders)]
