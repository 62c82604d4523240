"""In a video, what moves against the background."""

import numpy as np
from PIL import Image
from scipy import ndimage

from coloc import images
from coloc.grids import resize

WIDTH = 128  # pixels at which optical flow is found. More follow small things, in more time
NOISE = 0.25  # pixels of that size by which a still thing may seem to move
STILL = 0.55  # the share of its score that a thing keeps that stands still while another moves


def _grey(source: images.Source, size: tuple[int, int]) -> np.ndarray:
    return (
        np.asarray(
            images.read(source, size[0] * size[1]).rgb.convert("L").resize(size, Image.Resampling.BOX), np.float32
        )
        / 255
    )


def saliency(frame: images.Frame, shape: tuple[int, ...]) -> np.ndarray | None:
    """An (h, w) map from 0 to 1: how far the optical flow departs from the camera's.

    None where nothing moves, and where the camera does: near things then seem to move, and a followed one to stand.
    """
    from skimage.registration import optical_flow_ilk

    if frame.neighbour is None:
        return None
    scale = WIDTH / max(shape)
    size = max(round(shape[1] * scale), 8), max(round(shape[0] * scale), 8)
    now = _grey(frame, size)
    flow = optical_flow_ilk(now, _grey(frame.neighbour, size), radius=3, num_warp=3).reshape(2, -1).T
    contrast = ndimage.uniform_filter(np.hypot(*np.gradient(now)), 7).ravel()
    textured = contrast / (contrast + 0.01)  # flow means nothing on a plain wall
    y, x = np.indices(now.shape).reshape(2, -1) / WIDTH
    terms, weights = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], 1), textured
    residual = np.linalg.norm(flow - np.median(flow, 0), axis=1)
    for _ in range(3):  # the camera's motion, as a robust quadratic fit
        weights = (textured / (1 + (residual / (np.median(residual) + 0.05)) ** 2))[:, None]
        camera = np.linalg.solve(terms.T @ (terms * weights) + 1e-6 * np.eye(6), terms.T @ (flow * weights))
        residual = np.linalg.norm(flow - terms @ camera, axis=1)
    if np.median(np.linalg.norm(terms @ camera, axis=1)) > NOISE:
        return None
    excess = ndimage.uniform_filter((np.minimum(residual, 6) * textured).reshape(now.shape), 3)
    floor = max(NOISE, 2 * float(np.median(excess)))
    if (top := float(np.quantile(excess, 0.99))) < 1.5 * floor:
        return None
    return resize(((excess - floor / 2) / (top / 2)).clip(0, 1), shape)


def favour(scores: np.ndarray, moving: np.ndarray | None) -> np.ndarray:
    """A score map, lowered where nothing moves nearby."""
    if moving is None:
        return scores
    near = ndimage.maximum_filter(moving.reshape(scores.shape[0], 4, scores.shape[1], 4).mean((1, 3)), 3)
    return scores * (STILL + (1 - STILL) * near.astype(np.float32))
