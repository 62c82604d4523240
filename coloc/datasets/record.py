"""One record for every data set. On disk, its groups and its ground truth are separate files."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from coloc import images
from coloc.datasets.labels import Label
from coloc.files import staged

CORNERS = ["x0", "y0", "x1", "y1"]
TEXT = {"class": str, "image": str, "name": str}
Groups = dict[str, dict[str, Path]]  # class -> image id -> file


class Entry(NamedTuple):
    """An image's place in a group. One without labels takes part, but is not scored."""

    group: str
    image: str
    path: Path
    labels: list[Label]


def truth_table(entries: Iterable[Entry]) -> pd.DataFrame:
    """A row for each true box. `class` is the group, and `name` what its label calls it."""
    rows = [(entry.group, entry.image, *label) for entry in entries for label in entry.labels]
    return pd.DataFrame(rows, columns=["class", "image", *Label._fields])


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
    groups = pd.DataFrame(rows, columns=["class", "image", "file", "sha256"])
    for name, table in {"groups.csv": groups, "truth.csv": truth_table(entries)}.items():
        with staged(folder / name) as draft:
            table.to_csv(draft, index=False)


def load_groups(folder: Path) -> Groups:
    groups: Groups = {}
    for group, image, file, _ in pd.read_csv(folder / "groups.csv", dtype=str, keep_default_na=False).to_numpy():
        groups.setdefault(group, {})[image] = folder / file
    return groups


def load_truth(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "truth.csv", dtype=TEXT, keep_default_na=False)
