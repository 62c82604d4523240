"""Folders tell each other apart. What sets a folder's images off from the others' gives boxes to tune a head on.

This is for a class that Consensus cannot find alone, because its images share their scene as much as their object.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import softmax

from coloc import boxes
from coloc.backbones.networks import transformer
from coloc.backbones.runner import Photo
from coloc.grids import moments, unit
from coloc.methods.base import Group
from coloc.methods.consensus import Consensus, instances, presence
from coloc.methods.consensus.guided import Lesson
from coloc.methods.consensus.views import View
from coloc.methods.head import tiles
from coloc.parallel import each

PATCHES = 1024  # of an image. With fewer, a court or a ship is less than a patch
A_FOLDER, IN_ALL, FEWEST = 24, 400, 5  # images that are compared. More only cost time
TOP = (64, 32, 16, 8, 4, 3)  # the patches that speak for an image, round by round
RIDGE = 0.3  # in units of the tokens' mean variance. More leads back to the scene
TAUGHT = 16  # images of a class that give a box, and as many of the other folders that give none
SMALLEST = 0.6  # the share of those boxes that is kept, since the usual fault is to merge neighbours
ZOOMS, CROP, AROUND = 2, 400, 1.6  # crops in which a box is found again; their patches; their side over the box's
CUT = 0.3  # as `instances.CUT`. Such things often stand in rows
BLENDS = 1.45  # as `presence.BLENDS`, in the last crop. Higher trusts a river for a bridge


def discriminant(views: Sequence[View], holds: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Multiple-instance learning: weights under which the top patches of an image say whether it `holds` the class."""
    means = np.array([view.mean for view in views])
    weights = whitening @ (means[holds].mean(0) - means[~holds].mean(0))
    for count in TOP:

        def top(view: View, weights: np.ndarray = weights, count: int = count) -> np.ndarray:
            return (tokens := view.tokens)[np.argsort(-(tokens @ weights))[:count]].mean(0)

        tops = np.array(each(top, views))
        hardness = softmax((scores := tops @ weights)[~holds] / scores.std())
        weights = unit(weights) + unit(whitening @ (tops[holds].mean(0) - hardness @ tops[~holds]))
    return weights


def _guess(photo: Photo, view: View, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """An image's strongest box, found again in ever closer crops; and how much it blends into the last of them."""
    floor, size = np.median(view.tokens @ weights), tuple(view.features["size"].tolist())

    def score_map(view: View) -> np.ndarray:
        return (view.tokens @ weights - floor).reshape(view.grid)

    def strongest(view: View) -> np.ndarray:
        scores = instances.refine(score_map(view), view.features["colours"])
        return instances.find(scores, view.grid, view.features["affinity"], CUT, join=False)[0].box

    box = strongest(view)
    for _ in range(ZOOMS):
        corners = box.reshape(2, 2) * size
        window = tiles.square(corners.mean(0), AROUND * np.ptp(corners, axis=0).max(), size)
        view = View(next(photo.windows(transformer(patches=CROP), [window])))
        box = boxes.from_window(strongest(view), window)
    inside = instances.relative(score_map(view)) > presence.INSIDE
    return box, presence.blending(view, inside, Consensus().generic_mean())


def lessons(
    group: Group, names: Sequence[str], folders: Mapping[str, Sequence[int]]
) -> dict[str, tuple[list[Lesson], bool]]:
    """For each of some classes that has enough images to compare: model-labelled lessons, and whether to trust them."""
    finer, each_folder = Consensus(patches=PATCHES, motion=False), max(FEWEST, min(A_FOLDER, IN_ALL // len(folders)))
    drawn = group.shuffled([i for among in folders.values() for i in group.shuffled(among)[:each_folder]])
    photos = list(group.part(drawn).hold(finer, range(len(drawn))).values())
    photos = [photo for photo in photos if not finer.described(photo).is_blank]
    if len(views := [*map(finer.described, photos)]) < 2 * FEWEST:
        return {}
    covariance = moments([view.features["tokens"] for view in views])[1]
    whitening = np.linalg.inv(covariance + RIDGE * covariance.diagonal().mean() * np.eye(len(covariance)))
    found = {}
    for name in names:
        holds = np.isin([photo.digest for photo in photos], [group.digests()[i] for i in folders[name]])
        if min(holds.sum(), (~holds).sum()) < FEWEST:
            continue
        weights = discriminant(views, holds, whitening.astype(np.float32))
        order = np.argsort([-np.sort(view.tokens @ weights)[-TOP[-1] :].mean() for view in views], kind="stable")
        others = order[~holds[order]]
        others = others[len(others) // 10 :]  # the likeliest may hold the class after all
        taught, lacking = order[holds[order]][:TAUGHT].tolist(), others[:TAUGHT].tolist()
        corners, blending = zip(*each(lambda i, w=weights: _guess(photos[i], views[i], w), taught), strict=True)
        kept = np.argsort(boxes.area(np.array(corners)), kind="stable")[: round(SMALLEST * len(taught))].tolist()
        marked = {taught[k]: np.r_[corners[k], 1][None] for k in kept}
        found[name] = (
            [
                Lesson(
                    photos[i],
                    tuple(views[i].features["size"].tolist()),
                    marked.get(i, np.zeros((0, 5))),
                    i not in marked,
                )
                for i in [*marked, *lacking]
            ],
            bool(np.median(blending) < BLENDS),
        )
    return found
