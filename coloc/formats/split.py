"""A train and validation split that keeps near-duplicates on one side."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from coloc import images
from coloc.grids import unit
from coloc.parallel import each

SIDE, ALIKE, SHARE = 12, 0.9, 0.2


def _sketch(source: images.Source) -> np.ndarray:
    grey = np.asarray(images.read(source, 64**2).rgb.convert("L").resize((SIDE, SIDE)), np.float32)
    return grey - grey.mean()


def validation_mask(sources: Sequence[images.Source], classes: Sequence[int]) -> np.ndarray:
    """Hold out about a fifth of each class.

    Images whose 12 x 12 sketches correlate above 0.9, mirrored or not, go to the same side.
    """
    sketches = np.reshape(each(_sketch, sources), (-1, SIDE, SIDE))
    plain, mirrored = (unit(x.reshape(-1, SIDE**2)) for x in (sketches, sketches[:, :, ::-1]))
    families = DisjointSet(range(len(plain)))
    for start in range(0, len(plain), 256):
        block = plain[start : start + 256]
        for i, j in np.argwhere(np.maximum(block @ plain[start:].T, block @ mirrored[start:].T) > ALIKE):
            families.merge(start + i, start + j)
    held_out, counts = np.zeros(len(plain), bool), np.bincount(np.array(classes, int))
    room = np.where(counts > 1, np.ceil(SHARE * counts), 0)
    for members in sorted(map(sorted, families.subsets()), key=lambda members: plain[members, 0].min()):
        needed = np.bincount([classes[i] for i in members], minlength=len(room))
        if (needed <= room).all():
            held_out[members], room = True, room - needed
    return held_out
