"""What the readers give and the writers take."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from coloc.detections import Detections
from coloc.errors import ColocError
from coloc.images import Source

CREDIT = "Model-labelled by coloc"
LONGEST = 120  # bytes of an exported file's stem


class Labelled(NamedTuple):
    """One image in a label file. Its boxes are in the size that the file states, which is (1, 1) for fractions."""

    path: str  # the image's, as far as the labels tell it
    read: Callable[[], Detections]  # `masks` holds polygons, or COCO's run lengths, where there are any
    other: str = ""  # another name that the file has for it


class Item(NamedTuple):
    """One image of an export, with the boxes that go into it."""

    name: str
    stem: str  # a file name that no other item has
    source: Source
    detections: Detections


def labelled(path: str, detections: Detections, other: str = "") -> Labelled:
    return Labelled(path, lambda: detections, other)


def shape(name: object, points: Any, is_box: bool = True, **flags: Any) -> dict[str, Any]:
    """One label, from two opposite corners or the points of a polygon."""
    corners = np.array(points, float).reshape(-1, 2)
    if name is None:
        raise ValueError("a label has no class")
    if not np.isfinite(corners).all():
        raise ValueError("a coordinate is not a number")
    outline = {"masks": None if is_box else [corners.ravel().tolist()]}
    return {"classes": str(name).strip(), "boxes": [*corners.min(0), *corners.max(0)]} | outline | flags


def gather(shapes: Sequence[dict[str, Any]], width: Any = 0, height: Any = 0) -> Detections:
    """The labels of an image of the stated size."""
    flags = {key: [one.get(key, False) for one in shapes] for key in ("difficult", "truncated", "crowd")}
    size = round(float(width or 0)), round(float(height or 0))
    found = Detections(np.array([one["boxes"] for one in shapes]), size if all(size) else (0, 0), **flags)  # type: ignore[arg-type]
    for k, one in enumerate(shapes):
        found.classes[k], found.masks[k], found.scores[k] = one["classes"], one["masks"], one.get("scores", 1)
    return found


@contextmanager
def blaming(place: object, expected: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, ElementTree.ParseError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ColocError(f"{place}: expected {expected} ({problem})") from error


def printable(text: str) -> str:
    """Replace control characters, and the bytes of a file name that are not text."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def own_stem(name: str) -> str:
    """`a/b.jpg` gives `b`, and `a/clip.mp4#000123` gives `clip_000123`."""
    file, frame = re.fullmatch(r"(.*?)(#\d+)?", name, re.DOTALL).groups("")  # type: ignore[union-attr]
    return printable(PurePosixPath(file).stem + frame.replace("#", "_")).strip() or "_"


def long_stem(name: str) -> str:
    """The stem of an image whose own is not unique: its whole path."""
    flat = re.sub("[/.#]", "_", printable(name))
    if len(flat.encode()) <= LONGEST:
        return flat
    return f"{flat[-25:]}_{hashlib.sha256(name.encode(errors='surrogateescape')).hexdigest()[:12]}"


def stems(names: Sequence[str]) -> list[str]:
    """A file name for each image, different from the others' also where case does not count."""
    short = [own_stem(name) for name in names]
    counts, times, found = Counter(stem.casefold() for stem in short), Counter[str](), []
    for name, stem in zip(names, short, strict=True):
        if counts[stem.casefold()] > 1 or stem.casefold() == "classes":
            stem = base = long_stem(name)
            while stem.casefold() in counts:
                times[base] += 1
                stem = f"{base}_{times[base]}"
            counts[stem.casefold()] = 1
        found.append(stem)
    return found


def whole_pixels(boxes: np.ndarray) -> list[list[int]]:
    return np.floor(boxes + 0.5).astype(int).tolist()
