"""Writing that never leaves half a result under the final name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from coloc.errors import ColocError


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path for a file or folder, which becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        draft = Path(scratch) / target.name
        yield draft
        draft.replace(target)


def nearest(folder: Path) -> Path:
    """The folder if it exists, or else its nearest parent that does."""
    return next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))


def writable(folder: Path) -> bool:
    return os.path.isdir(nearest(folder)) and os.access(nearest(folder), os.W_OK)


def check_writable(folder: Path, target: Path) -> None:
    if not writable(folder):
        raise ColocError(f"cannot write to {target}: {nearest(folder)} is not a writable folder")
