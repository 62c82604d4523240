"""An instance's mask, small enough to keep for every image of a large collection."""

import zlib
from typing import Any, NamedTuple, Self

import numpy as np

from coloc import boxes

TOLERANCE = 0.6  # pixels by which a polygon may stray from its mask's edge


class Mask(NamedTuple):
    """The pixels within the whole-pixel box `x0, y0, x1, y1`, compressed."""

    x0: int
    y0: int
    x1: int
    y1: int
    packed: bytes

    @classmethod
    def of(cls, pixels: np.ndarray, x: int = 0, y: int = 0) -> Self:
        """From (h, w) booleans whose first pixel lies at x, y."""
        x0, y0, x1, y1 = boxes.around(pixels).astype(int).tolist()
        return cls(x + x0, y + y0, x + x1, y + y1, zlib.compress(np.packbits(pixels[y0:y1, x0:x1]).tobytes(), 1))

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.y0, self.y1), slice(self.x0, self.x1)

    def pixels(self) -> np.ndarray:
        """Within its box."""
        height, width = self.y1 - self.y0, self.x1 - self.x0
        bits = np.unpackbits(np.frombuffer(zlib.decompress(self.packed), np.uint8), count=height * width)
        return bits.reshape(height, width).view(bool)

    def array(self, size: tuple[int, int]) -> np.ndarray:
        """As (h, w) booleans, in an image of `size` (width, height)."""
        whole = np.zeros(size[::-1], bool)
        whole[self.window] = self.pixels()
        return whole

    def run_lengths(self, size: tuple[int, int]) -> dict[str, Any]:
        """In COCO's compressed run-length encoding, which goes down the columns."""
        from pycocotools import mask

        width, height = size
        columns, rows = np.nonzero(np.diff(np.pad(self.pixels().T, ((0, 0), (1, 1)))))
        places, times = np.unique((columns + self.x0) * height + rows + self.y0, return_counts=True)
        changes = places[(times == 1) & (places < width * height)]  # a run may go on into the next column
        counts = np.diff([0, *changes, width * height]).tolist()
        encoded = mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)
        return {"size": [height, width], "counts": encoded["counts"].decode()}

    def polygon(self) -> np.ndarray:
        """One outline (n, 2) of x, y. Further pieces and holes hang on it by bridges of no width.

        It runs through the outermost pixels, since OpenCV, which trainers draw it with, fills the line itself.
        """
        from scipy.spatial import KDTree
        from skimage.measure import approximate_polygon, find_contours

        rings = [approximate_polygon(ring, TOLERANCE) for ring in find_contours(np.pad(self.pixels(), 1), 0.9)]
        rings = sorted((ring[:-1] for ring in rings if len(ring) > 3), key=len, reverse=True)
        if not rings:
            return np.array([[self.x0, self.y0], [self.x1, self.y0], [self.x1, self.y1], [self.x0, self.y1]], float)
        outline = rings[0]
        for ring in rings[1:]:
            distances, nearest = KDTree(outline).query(ring)
            start, at = distances.argmin(), nearest[distances.argmin()]
            outline = np.concatenate([outline[: at + 1], ring[start:], ring[: start + 1], outline[at:]])
        return outline[:, ::-1] + [self.x0 - 0.7, self.y0 - 0.7]  # less the padding; it rounds and truncates alike


def numbered(masks: Any, size: tuple[int, int]) -> np.ndarray:
    """An (h, w) array that is k on the k-th of some masks, counted from 1, and else 0."""
    canvas = np.zeros(size[::-1], np.uint8 if len(masks) < 256 else np.uint16)
    for number, mask in reversed(list(enumerate(masks, 1))):
        if mask is not None:
            canvas[mask.window][mask.pixels()] = number
    return canvas
