"""A mask for each box. Patches say roughly where the object is, and colours say where its edge runs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy.special import expit

from coloc import boxes, images
from coloc.backbones.runner import Photo
from coloc.detections import TRUSTED, Detections
from coloc.grids import unit
from coloc.jit import kernel
from coloc.mask import Mask
from coloc.methods.consensus import instances
from coloc.methods.consensus.views import View

AREA = 750_000  # pixels at which edges are placed; a larger image's masks are interpolated from there
SIDE = 120  # cells along a box in which colours are weighed. More find thinner things, in more time
MARGIN = 0.12  # of a box's sides, around it, from which the background's colours are learnt
SLACK = 0.02  # of its sides, by which a mask may leave its box
EVIDENCE = {  # the weights of a patch's log-odds of lying on the object
    "score": 4.0,  # the concept's, over the image's peak
    "contrast": 4.0,  # how much more it is like the box's core than like its surroundings
    "vote": 2.0,  # how well the head's box for it overlaps this one
    "motion": 2.0,
    "constant": -4.5,
}
BY_COLOUR, BY_NEIGHBOURS = 0.7, 3.0  # the weights of the colour histograms, and of nearby cells of like colour
COLOUR, BINS = 20.0, 12  # the difference of RGB at which a neighbour counts a quarter; levels of a histogram's channel
ROUNDS = 3
FEW = 3.0  # patches across, under which a box's own shape says more than its patches do
EDGE = 0.7  # of a cell: how far an edge may move when it is placed among the pixels
SAM_LEAST = 0.4  # the overlap with our own mask under which SAM is taken to have found something else
SAM_GUIDE = 0.0


@kernel(fastmath=True)
def _smoothed(values: np.ndarray, colours: np.ndarray, reach: int, step: int) -> np.ndarray:
    """Each cell's mean over the cells of like colour around it, `step` apart. `colours` is (3, h, w)."""
    height, width = values.shape
    total, weights = np.zeros_like(values), np.zeros_like(values)
    for y in range(height):
        for v in range(max(y - reach * step, y % step), min(y + reach * step + 1, height), step):
            for shift in range(-reach * step, reach * step + 1, step):
                low, high = max(0, -shift), min(width, width - shift)
                here, there = colours[:, y, low:high], colours[:, v, low + shift : high + shift]
                r, g, b, s, t, u = here[0], here[1], here[2], there[0], there[1], there[2]
                others, sums, counts = values[v, low + shift : high + shift], total[y, low:high], weights[y, low:high]
                for x in range(high - low):
                    distance = np.float32(1) + (r[x] - s[x]) ** 2 + (g[x] - t[x]) ** 2 + (b[x] - u[x]) ** 2
                    weight = np.float32(1) / (distance * distance)
                    sums[x] += weight * others[x]
                    counts[x] += weight
    return total / weights


def _planes(rgb: Image.Image) -> np.ndarray:
    return np.ascontiguousarray(np.asarray(rgb).transpose(2, 0, 1), np.float32) / np.float32(COLOUR)


def _resampled(values: np.ndarray, size: tuple[int, int], window: np.ndarray | None = None) -> np.ndarray:
    """A window of an (h, w) map, in fractions, brought to `size`."""
    box = None if window is None else tuple(window.clip(0, 1) * np.tile(values.shape[::-1], 2))
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize(size, Image.Resampling.BILINEAR, box))


def _patch_odds(view: View, box: np.ndarray, scores: np.ndarray | None, tokens: np.ndarray) -> np.ndarray:
    """The (h, w) log-odds that each patch lies on the object in a box. `tokens` are centred and of unit length."""
    sides = box[2:] - box[:2]
    within, around = boxes.coverage(
        np.array([box, box + np.r_[-sides, sides] / 2 + [-0.06, -0.06, 0.06, 0.06]]), view.grid
    )
    signs: dict[str, np.ndarray | float] = {"constant": 1.0, "vote": 0.6, "motion": 0.6}
    if view.votes is not None and view.votes[0][(overlaps := boxes.iou(box, view.votes[1])) > 0.6].max(initial=0) > 0.3:
        signs["vote"] = overlaps
    if view.motion is not None:
        signs["motion"] = view.motion.reshape(view.grid[0], 4, view.grid[1], 4).mean((1, 3)).ravel()
    if scores is None:  # a user's box, and no concept: its core is what is least like its surroundings
        unlike = 1 - (tokens @ tokens[around * (1 - within) > 0.5].T).max(1, initial=0)
        scores = unlike / (unlike[within >= within.max() / 2].max() + 1e-6)
    signs["score"] = relative = scores.ravel().clip(0, 1.2)
    core = within * relative**4 * signs["vote"]
    rest = around * (1 - relative.clip(0, 1)) ** 2 * (1.2 - within)
    contrast = tokens @ (unit(core @ tokens) - unit(rest @ tokens))
    high, low = (weights @ contrast / (weights.sum() + 1e-9) for weights in (core, rest))
    signs["contrast"] = ((contrast - low) / (high - low + 1e-6)).clip(-0.2, 1.1)
    return np.reshape(sum(weight * signs[name] for name, weight in EVIDENCE.items()), view.grid)


def _refined(odds: np.ndarray, small: Image.Image, allowed: np.ndarray) -> np.ndarray:
    """A few rounds of mean field, with colour histograms as in GrabCut (Rother et al. 2004). Return probabilities."""
    planes, levels = _planes(small), np.asarray(small).astype(np.int32) * BINS // 256
    bins = ((levels[..., 0] * BINS + levels[..., 1]) * BINS + levels[..., 2]).ravel()
    every, chance = np.bincount(bins), expit(odds) * allowed
    for _ in range(ROUNDS):
        own = np.bincount(bins, chance.ravel())
        by_colour = np.log((own + 2) / (every - own + 2))[bins].reshape(odds.shape)
        neighbours = 2 * _smoothed(chance.astype(np.float32), planes, 2, 3) - 1
        chance = expit(odds + BY_COLOUR * by_colour + BY_NEIGHBOURS * neighbours) * allowed
    return chance


def _chances(rgb: Image.Image, view: View, box: np.ndarray, odds: np.ndarray, window: np.ndarray) -> np.ndarray:
    """The probability of the object, on a grid over a window around its box."""
    pixels = (window[2:] - window[:2]) * rgb.size
    size = tuple(np.maximum(pixels * min(1, SIDE / np.sqrt(pixels.prod())), 4).astype(int).tolist())
    small = rgb.resize(size, Image.Resampling.BOX, tuple(window * np.tile(rgb.size, 2)))
    x, y = (
        np.abs(
            (window[k] + (np.arange(size[k]) + 0.5) / size[k] * (window[k + 2] - window[k]) - box[k])
            / (box[k + 2] - box[k])
            * 2
            - 1
        )
        for k in (0, 1)
    )
    by_patches = min(float(boxes.area(box) * np.prod(view.grid)) / FEW**2, 1)
    odds = by_patches * _resampled(odds, size, window) + (1 - by_patches) * 4 * (0.9 - x**2 - y[:, None] ** 2)
    return _refined(odds, small, (x < 1 + 2 * SLACK) & (y[:, None] < 1 + 2 * SLACK))


def _by_sam(logits: np.ndarray, ours: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Of SAM's three masks, the one that agrees best with ours."""
    theirs = np.array([_resampled(one, ours.shape[::-1], window) for one in logits])
    overlaps = ((theirs > 0) & (ours > 0.5)).sum((1, 2)) / (((theirs > 0) | (ours > 0.5)).sum((1, 2)) + 1)
    chance = expit(theirs[overlaps.argmax()] + SAM_GUIDE * (2 * ours - 1))
    return chance if overlaps.max() > SAM_LEAST else ours


def add(photo: Photo, view: View, found: Detections, maps: Mapping[str, np.ndarray], sam: bool) -> Detections:
    """Give masks to the boxes that count, or else to the first. A pixel goes to the one that is surest of it."""
    rows = [
        k
        for k, status in enumerate(found.statuses)
        if (status in TRUSTED or not k) and boxes.area(found.fractions[k].clip(0, 1))
    ]
    if not rows:
        return found
    rgb, corners = images.read(photo.source, AREA / 2).rgb, found.fractions.clip(0, 1)
    tokens = unit(view.tokens - view.tokens.mean(0) / 2)
    relative = {name: instances.relative(scores) for name, scores in maps.items()}
    if sam:
        from coloc.methods.consensus.sam import logits

        proposed = dict(zip(rows, logits(rgb, corners[rows], photo.runner.device), strict=True))
    pieces = {}
    for k in rows:
        box, whole = corners[k], np.tile(rgb.size, 2)
        loose = (box + MARGIN * np.r_[box[:2] - box[2:], box[2:] - box[:2]]).clip(0, 1) * whole
        cut = np.r_[np.floor(loose[:2]), np.ceil(loose[2:])].astype(int)
        chance = _chances(rgb, view, box, _patch_odds(view, box, relative.get(found.classes[k]), tokens), cut / whole)
        chance = _by_sam(proposed[k], chance, cut / whole) if sam else chance
        crop = rgb.crop(tuple(cut.tolist()))
        step = max(1, round(crop.width / chance.shape[1] * EDGE))
        pieces[k] = cut / whole, _smoothed(_resampled(chance, crop.size), _planes(crop), 1, step)
    masks = found.masks.copy()
    for k, mask in _exclusive(pieces, found).items():
        masks[k] = mask
    return replace(found, masks=masks)


def _exclusive(pieces: Mapping[int, tuple[np.ndarray, np.ndarray]], found: Detections) -> dict[int, Mask]:
    """At the image's own size. A mask is never empty: at worst it is the middle of its box."""
    surest, owners = np.full(found.size[::-1], 127, np.uint8), np.zeros(found.size[::-1], np.uint16)
    places = {}
    for k, (window, chance) in pieces.items():
        x0, y0, x1, y1 = (window * np.tile(found.size, 2)).round().astype(int).tolist()
        levels = np.asarray(
            Image.fromarray((chance * 255).astype(np.uint8)).resize((x1 - x0, y1 - y0), Image.Resampling.BILINEAR)
        )
        places[k] = place = slice(y0, y1), slice(x0, x1)
        owners[place][levels > surest[place]] = k + 1
        np.maximum(surest[place], levels, out=surest[place])
    for k in (k for k, place in places.items() if not (owners[place] == k + 1).any()):
        box = found.boxes[k].clip(0, np.tile(found.size, 2))
        x0, y0, x1, y1 = (0.75 * box + 0.25 * box[[2, 3, 0, 1]]).astype(int)
        owners[y0 : y1 + 1, x0 : x1 + 1] = k + 1
    return {k: Mask.of(owners[place] == k + 1, place[1].start, place[0].start) for k, place in places.items()}
