"""MEWC's vertices: the best few of a detector's boxes (section 4.1 of the paper)."""

import numpy as np
from scipy.special import entr

from coloc import boxes
from coloc.backbones.cache import Features
from coloc.settings import Candidates


def entropy(objectness: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The entropy over classes, with the mass of "no object" spread evenly over them.

    So a box that is confidently background is as uncertain as a box can be.
    """
    objectness = objectness[:, None]
    return entr(objectness * classes.astype(np.float32) + (1 - objectness) / classes.shape[1]).sum(1)


def select(detected: Features, settings: Candidates) -> np.ndarray:
    """The indices of the top k boxes after non-maximum suppression, best first."""
    kept = boxes.suppress(detected["boxes"], detected["objectness"], settings.nms)
    if settings.ranking == "entropy":
        kept = kept[np.argsort(entropy(detected["objectness"][kept], detected["classes"][kept]), kind="stable")]
    return kept[: settings.k]
