"""Network outputs on disk: one file for each image and setting, bounded in size.

A file appears under its name only when whole, so runs may share the cache or be killed. One that
a crash of the machine left damaged counts as missing.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
import safetensors.numpy

from coloc.errors import ColocError
from coloc.files import staged

Features = dict[str, np.ndarray]
_until_pruning = 0.0  # bytes


def folder() -> Path:
    """`COLOC_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("COLOC_CACHE") or platformdirs.user_cache_dir("coloc")).absolute()


def entry(root: Path, setting: str, digest: str) -> Path:
    return root / "features" / setting / digest[:2] / f"{digest}.safetensors"


def load(path: Path) -> Features | None:
    try:
        features = safetensors.numpy.load(path.read_bytes())
        os.utime(path)
    except (FileNotFoundError, safetensors.SafetensorError):
        return None
    return features


def store(path: Path, features: Features) -> None:
    """Write an entry. A process prunes at its first entry, and after each twentieth of the bound."""
    global _until_pruning
    with staged(path) as draft:
        arrays = {name: np.ascontiguousarray(value) for name, value in features.items()}
        _until_pruning -= draft.write_bytes(safetensors.numpy.save(arrays))
    if _until_pruning < 0:
        _until_pruning = bound() / 20
        prune(path.parents[3], bound() - _until_pruning)


def bound() -> float:
    """The most bytes that the cache keeps: `COLOC_CACHE_GB` gigabytes, or 16."""
    try:
        return float(os.environ.get("COLOC_CACHE_GB") or 16) * 1e9
    except ValueError as error:
        raise ColocError(f"COLOC_CACHE_GB must be a number: {error}") from error


def prune(root: Path, room: float) -> None:
    """Delete the least recently used entries beyond `room` bytes."""
    entries = []
    for parent, _, names in os.walk(root / "features"):
        for path in (os.path.join(parent, name) for name in names):
            with suppress(FileNotFoundError):  # another run is pruning too
                status = os.stat(path)
                entries.append((status.st_mtime, status.st_size, path))
    for used, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0 and (".partial-" not in path or used < time.time() - 3600):  # not one being written
            Path(path).unlink(missing_ok=True)
