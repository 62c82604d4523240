"""One record for every data set. On disk, its groups and its ground truth are separate files."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from coloc.datasets.labels import Label

CORNERS = ["x0", "y0", "x1", "y1"]
TEXT = {"class": str, "image": str}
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
    """Link each image into `folder`, so that deleting the folder deletes no image."""
    rows = [(entry.group, entry.image, f"images/{entry.image}{entry.path.suffix}") for entry in entries]
    for name, path in {name: entry.path for (*_, name), entry in zip(rows, entries, strict=True)}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(path.resolve())
    pd.DataFrame(rows, columns=["class", "image", "file"]).to_csv(folder / "groups.csv", index=False)
    truth_table(entries).to_csv(folder / "truth.csv", index=False)


def load_groups(folder: Path) -> Groups:
    groups: Groups = {}
    for group, image, file in pd.read_csv(folder / "groups.csv", dtype=str, keep_default_na=False).to_numpy():
        groups.setdefault(group, {})[image] = folder / file
    return groups


def load_truth(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "truth.csv", dtype=TEXT, keep_default_na=False)
