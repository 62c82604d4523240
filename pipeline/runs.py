"""The committed predictions: a folder for each variant, under results/predictions/DATASET/FAMILY/."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coloc.datasets.record import CORNERS, TEXT
from coloc.files import staged
from coloc.names import METHODS
from coloc.scoring import PAIR, PROTOCOLS
from pipeline import params

ROOT = Path("results/predictions")
MARKS = np.geomspace(1, 1024, 21)  # the steps an image at which a search's progress is kept


def place(dataset: str, variant: str) -> Path:
    return ROOT / dataset / params.load().variants[variant].family / variant


def write(path: Path, table: pd.DataFrame) -> None:
    with staged(path) as draft:
        table.to_csv(draft, index=False, compression={"method": "xz", "preset": 3} if path.suffix == ".xz" else None)


def exists(dataset: str, variant: str) -> bool:
    return (place(dataset, variant) / "about.json").exists()


@cache
def read(dataset: str, variant: str, part: str = "boxes") -> pd.DataFrame:
    """`boxes` has a row for each class, image and seed; MEWC's `search` has each seed's progress."""
    return pd.read_csv(place(dataset, variant) / f"{part}.csv.xz", dtype=TEXT, keep_default_na=False, na_values="")


def about(dataset: str, variant: str) -> dict[str, Any]:
    """The run's `settings`, its `scope` if that is not the whole data set, and each class's `ap50`."""
    return dict(json.loads((place(dataset, variant) / "about.json").read_text()))


def main(dataset: str) -> None:
    """Write the first seed of each method as plain CSV."""
    hashes = []
    for method in METHODS:
        write(ROOT / dataset / f"{method}.csv", read(dataset, method).query("seed == 0")[[*PAIR, *CORNERS, *PROTOCOLS]])
    for path in sorted(place(dataset, method) / "boxes.csv.xz" for method in params.MAIN):
        hashes.append(
            f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(ROOT / dataset).as_posix()}\n"
        )
    (ROOT / dataset / "boxes.txt").write_text("".join(hashes))
