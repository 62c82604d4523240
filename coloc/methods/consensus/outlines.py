"""A mask for each box. Patches say roughly where the object is, and colours say where its edge runs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.special import expit

from coloc import boxes, images
from coloc.backbones.runner import Photo
from coloc.detections import TRUSTED, Detections
from coloc.grids import unit
from coloc.jit import kernel
from coloc.mask import Mask
from coloc.methods.base import WHOLE
from coloc.methods.consensus import instances
from coloc.methods.consensus.concept import Category
from coloc.methods.consensus.views import View

if TYPE_CHECKING:
    from coloc.methods.consensus import Consensus

AREA = 750_000  # pixels at which edges are placed; a larger image's masks are interpolated from there
SIDE = 120  # cells along a box in which colours are weighed. More find thinner things, in more time
MARGIN = 0.28  # of a box's sides, around it, from which the background's colours are learnt
CROP = 0.36  # the patches of a crop around the best box, as a share of the image's. More are finer, and slower
CLOSE = 0.02  # of the box's sides, around it in that crop. More makes its patches coarser
SLACK = 0.02  # of its sides, by which a mask may leave its box
EVIDENCE = {  # the weights of a patch's log-odds of lying on the object
    "score": 7.0,  # the concept's, over the image's peak
    "contrast": 4.0,  # how much more it is like the box's core than like its surroundings
    "motion": 2.0,
    "constant": -5.5,
}
RIM, SURE = 1.5, 2.0  # the most log-odds that patches alone give at the rim, and those under which they are background
BLEED, CORE = 2.2, 0.9  # the patches in from the rim at which the core starts, or at most this share of the way in
BY_DEPTH, BY_PATHS, BY_COLOUR, BY_NEIGHBOURS = 1.0, 1.5, 3.0, 4.0  # the weights of the signs in `_refined`
COLOUR, BINS = 36.0, 12  # the difference of RGB at which a neighbour counts a quarter; levels of a histogram's channel
TOLL, NEAR = 0.03, 0.05  # of that difference: what any step of a path costs, and any path. More leaves halos
RARE, SHALLOW = 0.001, 0.2  # what any colour counts in a histogram, and what the rim counts beside the core
ROUNDS = 3
FEW = 3.0  # patches across, under which a box's own shape says more than its patches do
EDGE = 1.7  # of a cell: how far an edge may move when it is placed among the pixels
FULL = 0.85  # the quantile of a user's box that scores in full. Higher keeps only a face; lower lets the background in
SAM_MARGIN = 0.6  # of the sides of all the boxes, around them in what SAM sees
SAM_LEAST = 0.4  # the overlap with our own mask under which SAM is taken to have found something else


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


def _patch_odds(view: View, box: np.ndarray, scores: np.ndarray | None, tokens: np.ndarray) -> np.ndarray:
    """The (h, w) log-odds that each patch lies on the object in a box. `tokens` are centred and of unit length."""
    sides = box[2:] - box[:2]
    within, around = boxes.coverage(
        np.array([box, box + np.r_[-sides, sides] / 2 + [-0.06, -0.06, 0.06, 0.06]]), view.grid
    )
    signs: dict[str, np.ndarray | float] = {"constant": 1.0, "motion": 0.6}
    if view.motion is not None:
        signs["motion"] = view.motion.reshape(view.grid[0], 4, view.grid[1], 4).mean((1, 3)).ravel()
    if scores is None:  # a user's box, and no concept: its core is what is least like its surroundings
        unlike = 1 - (tokens @ tokens[around * (1 - within) > 0.5].T).max(1, initial=0)
        scores = unlike / (np.quantile(unlike[within >= within.max() / 2], FULL) + 1e-6)
    else:
        scores = instances.relative(scores)
    signs["score"] = relative = scores.ravel().clip(0, 1.2)
    core = within * relative**4
    rest = around * (1 - relative.clip(0, 1)) ** 2 * (1.2 - within)
    contrast = tokens @ (unit(core @ tokens) - unit(rest @ tokens))
    high, low = (weights @ contrast / (weights.sum() + 1e-9) for weights in (core, rest))
    signs["contrast"] = ((contrast - low) / (high - low + 1e-6)).clip(-0.2, 1.1)
    return np.reshape(sum(weight * signs[name] for name, weight in EVIDENCE.items()), view.grid)


@kernel(fastmath=True)
def _geodesic(seeds: np.ndarray, colours: np.ndarray, toll: float) -> np.ndarray:
    """The cost of the cheapest path to each cell from any seed. A step costs `toll` and its change of colour."""
    height, width = seeds.shape
    across, down = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    for c, y, x in np.ndindex(3, height, width):
        across[y, x] += (colours[c, y, x] - colours[c, y, max(x - 1, 0)]) ** 2
        down[y, x] += (colours[c, y, x] - colours[c, max(y - 1, 0), x]) ** 2
    across, down, cost = (
        across / np.sqrt(across + 0.1) + toll,  # type: ignore[assignment]
        down / np.sqrt(down + 0.1) + toll,  # type: ignore[assignment]
        np.where(seeds, 0.0, 1e3),
    )
    for _ in range(2):
        for y, x in np.ndindex(height, width):
            cost[y, x] = min(cost[y, x], cost[y, max(x - 1, 0)] + across[y, x], cost[max(y - 1, 0), x] + down[y, x])
        for y in range(height - 2, -1, -1):
            for x in range(width - 2, -1, -1):
                cost[y, x] = min(cost[y, x], cost[y, x + 1] + across[y, x + 1], cost[y + 1, x] + down[y + 1, x])
    return cost


def _refined(odds: np.ndarray, small: Image.Image, allowed: np.ndarray, patch: float) -> np.ndarray:
    """Return probabilities. A token bleeds about a `patch` into its surroundings, so near the rim colours decide.

    They count through histograms, as in GrabCut (Rother et al. 2004), through geodesic distances to what is sure (Bai
    and Sapiro 2007), and through a few rounds of mean field.
    """
    planes, levels = _planes(small), np.asarray(small).astype(np.int32) * BINS // 256
    bins = ((levels[..., 0] * BINS + levels[..., 1]) * BINS + levels[..., 2]).ravel()
    if not (rough := (odds > 0) & allowed).any() or rough.all():
        return expit(odds) * allowed
    depth = ndimage.distance_transform_cdt(rough, "taxicab")
    depth = np.minimum(depth / min(BLEED * patch, CORE * depth.max()), 1)
    to_core, to_rest = (_geodesic(seeds, planes, TOLL) + NEAR for seeds in (depth == 1, (odds < -SURE) | ~allowed))
    odds = np.minimum(odds - 1, RIM) + BY_DEPTH * depth + BY_PATHS * np.log(to_rest / to_core)
    chance = expit(odds) * allowed
    for _ in range(ROUNDS):
        own, rest = (
            np.bincount(bins, some.ravel()) / (some.sum() + 1e-6) + RARE
            for some in (chance * (depth + SHALLOW), 1 - chance)
        )
        by_colour = np.log(own / rest)[bins].reshape(odds.shape)
        neighbours = 2 * _smoothed(chance.astype(np.float32), planes, 2, 3) - 1
        chance = expit(odds + BY_COLOUR * by_colour + BY_NEIGHBOURS * neighbours) * allowed
    return chance


def _sampled(values: np.ndarray, seen: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """An (h, w) map of the window `seen`, on the grid of x and y. All three are in fractions of the image."""
    rows = (y - seen[1]) / (seen[3] - seen[1]) * values.shape[0] - 0.5
    columns = (x - seen[0]) / (seen[2] - seen[0]) * values.shape[1] - 0.5
    return ndimage.map_coordinates(values, np.meshgrid(rows, columns, indexing="ij"), order=1, mode="nearest")


def _centres(window: np.ndarray, size: tuple[int, ...]) -> list[np.ndarray]:
    """The x and the y of the cells of a grid over a window."""
    return [window[k] + (np.arange(size[k]) + 0.5) / size[k] * (window[k + 2] - window[k]) for k in (0, 1)]


def _chances(rgb: Image.Image, box: np.ndarray, odds: np.ndarray, seen: np.ndarray, window: np.ndarray) -> np.ndarray:
    """The probability of the object, on a grid over a window around its box. The patches' `odds` cover `seen`."""
    pixels = (window[2:] - window[:2]) * rgb.size
    size = tuple(np.maximum(pixels * min(1, SIDE / np.sqrt(pixels.prod())), 4).astype(int).tolist())
    small = rgb.resize(size, Image.Resampling.BOX, tuple(window * np.tile(rgb.size, 2)))
    centres = _centres(window, size)
    x, y = (np.abs((centres[k] - box[k]) / (box[k + 2] - box[k]) * 2 - 1) for k in (0, 1))
    by_patches = min(float(boxes.area(box) / boxes.area(seen) * odds.size) / FEW**2, 1)
    patch = size[0] / (window[2] - window[0]) * (seen[2] - seen[0]) / odds.shape[1]
    odds = by_patches * _sampled(odds, seen, *centres) + (1 - by_patches) * 4 * (0.9 - x**2 - y[:, None] ** 2)
    return _refined(odds, small, (x < 1 + 2 * SLACK) & (y[:, None] < 1 + 2 * SLACK), patch)


def _by_sam(logits: np.ndarray, seen: np.ndarray, ours: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Of SAM's three masks, the one that agrees best with ours."""
    theirs = np.array([_sampled(one, seen, *_centres(window, ours.shape[::-1])) for one in logits])
    overlaps = ((theirs > 0) & (ours > 0.5)).sum((1, 2)) / (((theirs > 0) | (ours > 0.5)).sum((1, 2)) + 1)
    chance = expit(theirs[overlaps.argmax()])
    return chance if overlaps.max() > SAM_LEAST else ours


def add(method: Consensus, photo: Photo, found: Detections, categories: Mapping[str, Category]) -> Detections:
    """Give masks to the boxes that count, or else to the first. A pixel goes to the one that is surest of it."""
    rows = [
        k
        for k, status in enumerate(found.statuses)
        if (status in TRUSTED or not k) and boxes.area(found.fractions[k].clip(0, 1))
    ]
    if not rows:
        return found
    view, rgb, corners = method.described(photo), images.read(photo.source, AREA / 2).rgb, found.fractions.clip(0, 1)
    centre, whole = view.mean / 2, np.tile(rgb.size, 2)
    tokens = unit(view.tokens - centre)

    def patch_odds(k: int) -> tuple[np.ndarray, np.ndarray]:
        """And the window that they cover. The best box is looked at in a crop, if that has finer patches."""
        category, close = categories.get(found.classes[k]), boxes.widened(corners[k], CLOSE)
        if category and not k and boxes.area(close) < CROP:
            crop = method.crop(photo, close, CROP)
            box = boxes.within(corners[:1], close)[0][0]
            return _patch_odds(crop, box, category.score_map(crop), unit(crop.tokens - centre)), close
        return _patch_odds(view, corners[k], method.score_map(category, view) if category else None, tokens), WHOLE

    if method.masks == "sam":
        from coloc.methods.consensus.sam import logits

        scene = boxes.widened(boxes.enclose(corners[rows]), SAM_MARGIN)
        proposed = dict(zip(rows, logits(rgb, scene, corners[rows], photo.runner.device), strict=True))
    pieces = {}
    for k in rows:
        loose = boxes.widened(corners[k], MARGIN) * whole
        cut = np.r_[np.floor(loose[:2]), np.ceil(loose[2:])].astype(int)
        chance = _chances(rgb, corners[k], *patch_odds(k), cut / whole)
        chance = _by_sam(proposed[k], scene, chance, cut / whole) if method.masks == "sam" else chance
        crop = rgb.crop(tuple(cut.tolist()))
        step = max(1, round(crop.width / chance.shape[1] * EDGE))
        enlarged = np.asarray(Image.fromarray(chance.astype(np.float32)).resize(crop.size, Image.Resampling.BILINEAR))
        pieces[k] = cut / whole, _smoothed(enlarged, _planes(crop), 1, step)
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
