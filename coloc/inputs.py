"""From what a user names to a list of images, with a count of all that is passed over."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from coloc import video
from coloc.errors import ColocError
from coloc.images import SUFFIXES, Source

Input = str | os.PathLike[str] | Image.Image | np.ndarray
EXPORT_MARK = ".coloc"  # a file in each folder that an export made


class Collection(NamedTuple):
    names: list[str]
    sources: list[Source]
    root: Path | None  # the deepest folder that holds all the inputs; files are named from it
    skipped: Counter[str]  # by type
    remarks: list[str]


def walk(folder: Path, skipped: Counter[str] | None = None, exports: bool = False) -> Iterator[Path]:
    """The files below a folder, but for what is hidden and, without `exports`, what coloc itself exported."""
    skipped, seen = Counter() if skipped is None else skipped, set()
    for parent, folders, names in os.walk(
        folder, onerror=lambda _: skipped.update(["unreadable folder"]), followlinks=True
    ):
        again = (real := os.path.realpath(parent)) in seen
        seen.add(real)
        if again or (EXPORT_MARK in names and not exports and Path(parent) != folder):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def find(folder: Path, exports: bool = False) -> list[Path]:
    """The images below a folder."""
    return sorted(path for path in walk(folder, exports=exports) if path.suffix.lower() in SUFFIXES)


def listed(inputs: Input | Iterable[Input]) -> list[Input]:
    one = isinstance(inputs, str | os.PathLike | Image.Image) or getattr(inputs, "ndim", 4) != 4
    if not one and not isinstance(inputs, Iterable):
        raise ColocError(f"expected a path, a PIL image or a numpy array, not {type(inputs).__name__}")
    return [inputs] if one else list(inputs)  # type: ignore[arg-type, list-item]


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def collect(inputs: Input | Iterable[Input], every: float = 1.0) -> Collection:
    """Name and list the images. A video gives a frame `every` so many seconds; with 0, all."""
    items: list[Path | Image.Image | np.ndarray] = []
    folders, seen, skipped = set[Path](), set[Path](), Counter[str]()
    for item in listed(inputs):
        if isinstance(item, Image.Image | np.ndarray):
            items.append(item)
            continue
        if not isinstance(item, str | os.PathLike):
            raise ColocError(f"expected a path, a PIL image or a numpy array, not {type(item).__name__}")
        if not os.path.lexists(path := absolute(item)):
            raise ColocError(f"{item} does not exist")
        files = [file for file in (sorted(walk(path, skipped)) if os.path.isdir(path) else [path]) if file not in seen]
        seen.update(files)
        folders.add(path if os.path.isdir(path) else path.parent)
        for file in files:
            if file.suffix.lower() in SUFFIXES or file.suffix.lower() in video.SUFFIXES:
                items.append(file)
            else:
                skipped[file.suffix.lower() or ("without a type" if os.path.exists(file) else "broken link")] += 1
    if not items:
        places = ", ".join(sorted(map(str, folders))) or "the input"
        raise ColocError(f"no images in {places}" + (f"; skipped {counted(skipped)}" if skipped else ""))
    found = Collection([], [], Path(os.path.commonpath(folders)) if folders else None, skipped, [])
    for number, source in enumerate(items):
        name = source.relative_to(found.root or "").as_posix() if isinstance(source, Path) else str(number)
        is_video = isinstance(source, Path) and source.suffix.lower() in video.SUFFIXES
        frames = video.frames(source, name, every, found.remarks) if is_video else {name: source}  # type: ignore[arg-type]
        found.names.extend(frames)
        found.sources.extend(frames.values())
    return found


def counted(skipped: Counter[str]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in sorted(skipped.items(), key=lambda pair: (-pair[1], pair[0])))
