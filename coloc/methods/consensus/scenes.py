"""What images of one scene say of each other: which are copies, and what stays put in front of a fixed camera."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from coloc.grids import floats, resize, unit
from coloc.methods.consensus.views import View
from coloc.parallel import each

RELATED = 0.85  # the cosine of mean tokens from which two images are compared patch by patch. It only saves time
ALIGNED = 0.8  # the correlation of their colours in small from which they may show one scene
TOKEN_CHANGE = (0.6, 0.9)  # the cosines to the same place at which a patch has surely changed, and surely not
COLOUR_CHANGE = (0.05, 0.25)  # the shifts of levelled colour at which it has surely not, and surely. Lower sees noise
TEXTURE, TEXTURED = 0.04, 0.35  # a scene has this much contrast in this share of its patches; a backdrop has not
SAME_DETAIL = 0.5  # the share of those patches whose fine detail must coincide for the camera to be fixed
WITNESSES = 5  # other images of a scene that tell an image's background
LOGO = 0.15  # the difference of normalized colour within which a place is the same in all the images
STILL = 0.05  # what a region that never changes is still worth


def _related(views: Sequence[View], centre: np.ndarray) -> np.ndarray:
    """For each pair, the cosine of their mean tokens if they may show one scene, and else 0."""
    means = unit(np.array([view.mean for view in views]) - centre)
    layouts = unit(np.array([(view.layout - view.layout.mean((0, 1))).ravel() for view in views]))
    alike = means @ means.T
    return np.where((alike > RELATED) & (layouts @ layouts.T > ALIGNED) | (alike > 0.995), alike, 0)


def _levelled(colours: np.ndarray) -> np.ndarray:
    """Colours with the light taken out: less their median, over their mean deviation."""
    colours = floats(colours) - np.median(floats(colours[::3, ::3]), (0, 1))
    return colours / (np.abs(colours).mean() + 0.1)


def difference(a: View, b: View, centre: np.ndarray) -> np.ndarray:
    """How surely each of a's patches differs from the same place in b, as (h, w) from 0 to 1.

    Both signs must agree, since noise moves tokens and a shadow moves colours. A shift of one cell does not count.
    """
    tokens, colours = floats(b.features["tokens"]), b.features["colours"]
    if a.grid != b.grid:
        tokens = resize(tokens.transpose(2, 0, 1), a.grid).transpose(1, 2, 0)
        colours = resize(floats(colours).transpose(2, 0, 1), a.features["colours"].shape).transpose(1, 2, 0)
    cosines = np.einsum("hwd,hwd->hw", unit(floats(a.features["tokens"]) - centre), unit(tokens - centre))
    ours, theirs = _levelled(a.features["colours"]), _levelled(colours)
    beyond = np.maximum(
        ours - ndimage.maximum_filter(theirs, (3, 3, 1)), ndimage.minimum_filter(theirs, (3, 3, 1)) - ours
    )
    shift = beyond.clip(0).reshape(a.grid[0], 4, a.grid[1], 12).mean((1, 3))
    return np.minimum(np.interp(cosines, TOKEN_CHANGE, [1, 0]), np.interp(shift, COLOUR_CHANGE, [0, 1]))


def _has_news(change: np.ndarray) -> bool:
    """Whether two neighbouring patches have changed. One alone is noise."""
    changed = change > 0.5
    return bool((changed[1:] & changed[:-1]).any() or (changed[:, 1:] & changed[:, :-1]).any())


def distinct(views: Sequence[View], centre: np.ndarray) -> list[int]:
    """The first of each set of near-copies. An image with anything new in it, however small, is no copy."""
    related, kept = _related(views, centre), list[int]()
    for i, view in enumerate(views):
        nearest = [kept[k] for k in np.argsort(-related[i, kept])[:2] if related[i, kept[k]]]
        if all(
            _has_news(difference(view, views[j], centre)) or _has_news(difference(views[j], view, centre))
            for j in nearest
        ):
            kept.append(i)
    return kept


def _detail(view: View) -> np.ndarray:
    """The fine contrast within each patch, (patches, 16)."""
    grey = floats(view.features["colours"]).mean(-1)
    fine = (grey - ndimage.uniform_filter(grey, 3)).reshape(view.grid[0], 4, view.grid[1], 4)
    return fine.transpose(0, 2, 1, 3).reshape(-1, 16)


def _same_camera(a: View, b: View) -> bool:
    if a.grid != b.grid:
        return False
    ours, theirs = _detail(a), _detail(b)
    textured = ours.std(1) > TEXTURE * floats(a.features["colours"]).std()
    coincide = (unit(ours) * unit(theirs)).sum(1) > 0.6
    return bool(textured.mean() > TEXTURED and coincide[textured].mean() > SAME_DETAIL)


def changes(views: Sequence[View], centre: np.ndarray) -> list[np.ndarray | None]:
    """For each image from a fixed camera: how surely each patch differs from the scene's background, from 0 to 1.

    It is all 0 for an empty frame, and None where there is no other image from the same camera.
    """
    related = _related(views, centre)

    def of(i: int) -> np.ndarray | None:
        others = np.flatnonzero((related[i] > 0) & (np.arange(len(views)) != i))
        drawn = others[np.unique(np.linspace(0, len(others) - 1, WITNESSES).astype(int))] if len(others) else others
        if not (witnesses := [views[j] for j in drawn.tolist() if _same_camera(views[i], views[j])]):
            return None
        change = np.quantile([difference(views[i], other, centre) for other in witnesses], 0.5, 0, method="lower")
        return change if _has_news(change) else np.zeros_like(change)

    return each(of, range(len(views)))


def overlay(views: Sequence[View]) -> np.ndarray:
    """How surely each cell of the layout is the same in most images, as a logo is."""
    layouts = np.array([view.layout for view in views])
    differences = np.quantile(np.abs(layouts - np.median(layouts, 0)).max(-1), 0.75, axis=0)
    return np.exp(-((differences / LOGO) ** 2)) if len(views) > 2 else np.zeros_like(differences)
