"""MEWC's vertices: the best few of a detector's boxes (section 4.1 of the paper)."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import entr

from coloc import boxes
from coloc.backbones.cache import Features
from coloc.methods.base import Method


class Candidates(Method):
    """The settings of a method that chooses among a detector's boxes."""

    detector: Literal["detr", "faster-rcnn"] = "detr"
    nms: Annotated[float, Field(gt=0, le=1)] = 0.5
    ranking: Literal["objectness", "entropy"] = "objectness"
    k: Annotated[int, Field(ge=1, le=100)] = 20

    def supervision(self) -> str:
        return "COCO boxes"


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
