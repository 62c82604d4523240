"""One record for every data set. On disk, its groups and its ground truth are separate files."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from coloc import images
from coloc.datasets.labels import Label
from coloc.files import staged

if TYPE_CHECKING:
    import pandas as pd  # slow to import, and every `dvc repro` runs `save`

CORNERS = ["x0", "y0", "x1", "y1"]
GROUPS: tuple[str, ...] = ("class", "image", "file", "sha256")
TRUTH = ("class", "image", *Label._fields)
TEXT = {"class": str, "image": str, "name": str}
Groups = dict[str, dict[str, Path]]  # class -> image id -> file


class Entry(NamedTuple):
    """An image's place in a group. One without labels takes part, but is not scored."""

    group: str
    image: str
    path: Path
    labels: list[Label]


def _truth(entries: Iterable[Entry]) -> list[tuple]:
    return [(entry.group, entry.image, *label) for entry in entries for label in entry.labels]


def truth_table(entries: Iterable[Entry]) -> "pd.DataFrame":
    """A row for each true box. `class` is the group, and `name` what its label calls it."""
    import pandas as pd

    return pd.DataFrame(_truth(entries), columns=TRUTH)


def save(entries: list[Entry], folder: Path) -> None:
    """Write groups.csv and truth.csv, and link each image into images/, so that no deletion reaches it."""
    names = [f"images/{entry.image}{entry.path.suffix}" for entry in entries]
    files = dict(zip(names, (entry.path.resolve() for entry in entries), strict=True))
    for name, path in files.items():
        link = folder / name
        link.parent.mkdir(parents=True, exist_ok=True)
        if link.is_symlink():
            link.unlink()
        link.symlink_to(path)
    digests = {name: images.digest(path) for name, path in files.items()}
    rows = [(entry.group, entry.image, name, digests[name]) for entry, name in zip(entries, names, strict=True)]
    tables = {"groups.csv": [GROUPS, *rows], "truth.csv": [TRUTH, *_truth(entries)]}
    for name, table in tables.items():
        with staged(folder / name) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(table)


def load_groups(folder: Path) -> Groups:
    groups: Groups = {}
    with (folder / "groups.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            groups.setdefault(row["class"], {})[row["image"]] = folder / row["file"]
    return groups


def load_truth(folder: Path) -> "pd.DataFrame":
    import pandas as pd

    return pd.read_csv(folder / "truth.csv", dtype=TEXT, keep_default_na=False)
