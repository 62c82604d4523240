"""One record for every data set."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from coloc import images
from coloc.detections import Detections
from coloc.errors import ColocError, UnreadableImage
from coloc.parallel import each

if TYPE_CHECKING:
    import pandas as pd  # slow to import

TRUTH = ("class", "image", "name", "x0", "y0", "x1", "y1", "difficult", "truncated")


class Entry(NamedTuple):
    """An image's place in a group. One without labels takes part, but is not scored."""

    group: str
    image: str
    source: images.Source
    labels: Detections
    mask: Path | None = None
    tuned: bool = False  # whether settings may be chosen on it


def require(paths: list[Path], advice: str = "") -> None:
    if missing := [path for path in paths if not path.is_file()]:
        raise ColocError(
            f"a partial copy: {len(missing)} of {len(paths)} files are missing, first {missing[0]}{advice}"
        )


class Dataset:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = list(entries)
        self.groups: dict[str, list[Entry]] = {}
        for entry in sorted(self.entries, key=lambda entry: entry.group):
            self.groups.setdefault(entry.group, []).append(entry)

    def _rows(self) -> Iterator[tuple]:
        for group, image, _, labels, *_ in self.entries:
            columns = labels.classes, labels.boxes.tolist(), labels.difficult.tolist(), labels.truncated.tolist()
            for name, box, difficult, truncated in zip(*columns, strict=True):
                yield group, image, name, *box, difficult, truncated

    @cached_property
    def truth(self) -> pd.DataFrame:
        """A row for each true box. `class` is the group, and `name` what its label calls it."""
        import pandas as pd

        return pd.DataFrame(self._rows(), columns=TRUTH).astype({"difficult": bool, "truncated": bool})

    @cached_property
    def digest(self) -> str:
        """Of the groups, the images' content and the truth."""

        def of(entry: Entry) -> str:
            try:
                content = [images.digest(source) for source in (entry.source, entry.mask) if source is not None]
            except UnreadableImage as error:
                raise ColocError(f"{entry.source}: {error}") from error
            return f"{entry.group} {entry.image} {entry.tuned} {content}"

        return hashlib.sha256(repr([each(of, self.entries), [*self._rows()]]).encode()).hexdigest()[:16]
