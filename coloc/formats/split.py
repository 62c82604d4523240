"""A train and validation split that keeps near-duplicates, and neighbours in a video, on one side."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from coloc import images
from coloc.grids import unit
from coloc.parallel import each

SHARE = 0.2  # of each class, held out
SIDE, ALIKE = 12, 0.9  # images whose grey sketches of this side correlate above this, mirrored or not, are one family
BUCKET, ROUNDS = 512, 8  # larger sets are compared within random buckets of like images, which keeps the time linear


def _sketch(source: images.Source) -> np.ndarray:
    grey = np.asarray(images.read(source, 64**2).rgb.convert("L").resize((SIDE, SIDE)), np.float32)
    return grey - grey.mean()


def _buckets(members: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if len(members) <= BUCKET:
        yield members
        return
    for half in np.array_split(members[np.argsort(points[members] @ rng.normal(size=points.shape[1]))], 2):
        yield from _buckets(half, points, rng)


def families(sources: Sequence[images.Source]) -> np.ndarray:
    """A number for each image, which it shares with those that chains of likeness, or its video, join it to."""
    sketches, rng = np.reshape(each(_sketch, sources), (-1, SIDE, SIDE)), np.random.default_rng(0)
    plain, mirrored = (unit(x.reshape(-1, SIDE**2)) for x in (sketches, sketches[:, :, ::-1]))
    everyone, clips = np.arange(len(plain)), dict[str, int]()
    first_frames = [clips.setdefault(s.clip, i) if isinstance(s, images.Frame) else i for i, s in enumerate(sources)]
    links = [np.array([everyone, first_frames])]
    for _ in range(ROUNDS if len(plain) > BUCKET else 1):
        for bucket in _buckets(rng.permutation(everyone), plain + mirrored, rng):
            alike = np.maximum(plain[bucket] @ plain[bucket].T, plain[bucket] @ mirrored[bucket].T) > ALIKE
            _, labels = sparse.csgraph.connected_components(sparse.csr_array(alike), directed=False)
            links.append(np.array([bucket, bucket[np.unique(labels, return_index=True)[1]][labels]]))
    ends = np.concatenate(links, 1)
    graph = sparse.coo_array((np.ones(ends.shape[1]), ends), shape=(len(plain),) * 2)
    return np.asarray(sparse.csgraph.connected_components(graph, directed=False)[1])


def validation_mask(sources: Sequence[images.Source], classes: Sequence[int]) -> np.ndarray:
    """Hold out about a fifth of each class, in whole families.

    Where one family is most of a class, as a fixed camera's frames or a video are, its last images are held out.
    """
    held_out, kinds = np.zeros(len(sources), bool), np.array(classes, int)
    if len(sources) < 2:
        return held_out
    family, counts = families(sources), np.bincount(kinds)
    wanted = np.where(counts > 1, np.ceil(SHARE * counts), 0).astype(int)
    groups = np.split(np.argsort(family, kind="stable"), np.bincount(family).cumsum()[:-1])
    room = wanted.copy()
    for members in (groups[i] for i in np.random.default_rng(0).permutation(len(groups))):
        if ((needed := np.bincount(kinds[members], minlength=len(room))) <= room).all():
            held_out[members], room = True, room - needed
    for kind in np.flatnonzero(room > wanted / 2):
        left = sorted((groups[i] for i in np.unique(family[(kinds == kind) & ~held_out])), key=len)
        if left and len(left[0]) <= counts[kind] / 2:
            held_out[left[0]] = True
        elif left:
            held_out[left[-1][kinds[left[-1]] == kind][-room[kind] :]] = True
    held_out[-1] |= not held_out.any()
    return held_out
