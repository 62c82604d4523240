"""Network outputs on disk: one file for each image and setting, bounded in size.

The cache only ever saves time. An entry that cannot be read, or fails its checksum, counts as missing, and one that
cannot be written is dropped. A file appears under its name only when whole, so runs may overlap or be killed.
"""

import math
import os
import re
import time
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
import safetensors.numpy

from coloc.errors import ColocError
from coloc.files import staged

Features = dict[str, np.ndarray]
GIGABYTES = 16
ENTRY = re.compile(r"[^/]+/([0-9a-f]{2})/(\.partial-\w+/)?\1[0-9a-f]{62}\.safetensors")  # below features/
_until_pruning = 0.0  # bytes


def folder() -> Path:
    """`COLOC_CACHE`, or else the user's cache folder."""
    return Path(os.path.expanduser(os.environ.get("COLOC_CACHE") or platformdirs.user_cache_dir("coloc"))).absolute()


def entry(root: Path, setting: str, digest: str) -> Path:
    return root / "features" / setting / digest[:2] / f"{digest}.safetensors"


def _checksum(features: Features) -> int:
    total = 0
    for name, values in sorted(features.items()):
        total = zlib.crc32(values.data, zlib.crc32(f"{name} {values.dtype} {values.shape}".encode(), total))
    return total


def load(path: Path) -> Features | None:
    try:
        features = safetensors.numpy.load(path.read_bytes())
        stated = features.pop("checksum")
    except OSError, KeyError, safetensors.SafetensorError:
        return None
    with suppress(OSError):
        os.utime(path)
    return features if stated.tolist() == [_checksum(features)] else None


def store(path: Path, features: Features) -> None:
    """Write an entry. A process prunes at its first entry, and after each twentieth of the bound."""
    global _until_pruning
    arrays = {name: np.ascontiguousarray(value) for name, value in features.items()}
    with suppress(OSError), staged(path) as draft:
        _until_pruning -= draft.write_bytes(
            safetensors.numpy.save(arrays | {"checksum": np.array([_checksum(arrays)])})
        )
    if _until_pruning <= 0:
        _until_pruning = bound() / 20
        prune(path.parents[3], bound() - _until_pruning)


def bound() -> float:
    """The most bytes that the cache keeps."""
    text = os.environ.get("COLOC_CACHE_GB") or GIGABYTES
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise ColocError(f"COLOC_CACHE_GB must be a number of at least 0, not {text!r}")


def prune(root: Path, room: float) -> None:
    """Delete the least recently used entries beyond `room` bytes. A file not named as an entry is never touched."""
    entries, top = [], str(root / "features")
    for parent, _, names in os.walk(top):
        for path in (os.path.join(parent, name) for name in names):
            if ENTRY.fullmatch(path[len(top) + 1 :].replace(os.sep, "/")):
                with suppress(OSError):  # another run is pruning too
                    status = os.stat(path)
                    entries.append((status.st_mtime, status.st_size, path))
    for used, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0 and (".partial-" not in path or used < time.time() - 3600):  # not one being written
            with suppress(OSError):
                os.unlink(path)
