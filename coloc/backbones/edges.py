"""The extent of an image's edges, which bounds ASOC's box."""

import numpy as np
from skimage.color import rgb2gray
from skimage.feature import canny

from coloc import boxes
from coloc.backbones.cache import Features


def describe(pixels: np.ndarray) -> Features:
    """The box around the Canny edges (without any, the whole image), and the (h, w) that it refers to."""
    return {
        "extent": boxes.around(canny(rgb2gray(pixels.astype(np.float32) / 255))),
        "shape": np.array(pixels.shape[:2]),
    }
