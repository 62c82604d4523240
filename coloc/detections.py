"""The one record of an image's boxes, whoever made them: a method, a label file or a user."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

STATUSES = ("given", "found", "unsure", "absent", "unreadable")
TRUSTED = ("given", "found")  # what a training set holds
PER_BOX = ("boxes", "scores", "statuses", "classes", "difficult", "truncated", "crowd", "masks")


@dataclass
class Detections:
    """Boxes (k, 4), best first: x0, y0, x1, y1 in pixels of an upright image of `size` (width, height).

    The fields from `scores` to `masks` have an entry for each box; a single value stands for all.
    """

    boxes: np.ndarray
    size: tuple[int, int] = (0, 0)  # zero where a label file does not state it
    scores: Any = 1.0
    statuses: Any = "given"
    classes: Any = ""
    difficult: Any = False
    truncated: Any = False
    crowd: Any = False
    masks: Any = None  # a `coloc.mask.Mask`, where there is one
    doubt: float = 0.0  # from 0 to 1: how likely the boxes are to need correcting
    note: str = ""  # why the image is unreadable
    extra: dict[str, float] = field(default_factory=dict)  # whatever else a method measures

    def __post_init__(self) -> None:
        self.boxes = np.asarray(self.boxes, float).reshape(-1, 4)
        self.doubt = round(min(max(float(self.doubt), 0.0), 1.0), 3)
        for name, kind in zip(PER_BOX[1:], (float, object, object, bool, bool, bool, object), strict=True):
            values = np.empty(len(self.boxes), kind)
            values[:] = getattr(self, name)
            setattr(self, name, values)

    @classmethod
    def predicted(cls, size: Any, fractions: np.ndarray, scores: Any, statuses: Any = "found", **more: Any) -> Self:
        """From boxes in fractions of the image. They are rounded to a tenth of a pixel, and never empty."""
        width, height = map(int, size)
        boxes = (np.reshape(fractions, (-1, 4)) * np.array([width, height] * 2, float)).round(1)
        boxes[:, :2] = np.minimum(np.maximum(boxes[:, :2], 0), [width - 1, height - 1])
        boxes[:, 2:] = np.minimum(np.maximum(boxes[:, 2:], boxes[:, :2] + 1), [width, height]).round(1)
        return cls(boxes, (width, height), np.array(scores, float).round(4), statuses, **more)

    @classmethod
    def unreadable(cls, why: object) -> Self:
        return cls(np.zeros((0, 4)), note=str(why), doubt=1)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The boxes of several records of one image, in their order."""
        columns: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in PER_BOX}
        return replace(parts[0], doubt=max(part.doubt for part in parts), **columns)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, which: slice | np.ndarray | list[int]) -> Self:
        return replace(self, **{name: getattr(self, name)[which] for name in PER_BOX})

    @property
    def status(self) -> str:
        """The image's, which is its first box's. Only a user can say that an image holds nothing at all."""
        return "unreadable" if self.note else self.statuses[0] if len(self) else "given"

    @property
    def fractions(self) -> np.ndarray:
        return self.boxes / np.tile(self.size, 2)

    def having(self, *statuses: str) -> Self:
        return self[np.array([status in statuses for status in self.statuses], bool)]

    def named(self, name: str) -> Self:
        return self[self.classes == name]
