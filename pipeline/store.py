"""Stored runs. A run is its settings, its images and its code, and is reused only when all three match."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from coloc.errors import ColocError
from coloc.files import staged
from pipeline import data

COMMITTED, SCRATCH = Path("results/predictions"), Path("work/runs")
Compute = Callable[[bool], tuple[dict[str, pd.DataFrame], dict[str, Any]]]  # given whether it may download


@dataclass(frozen=True)
class Run:
    """Without a folder it has not been run, and has no rows."""

    folder: Path | None
    about: dict[str, Any]  # what it was made from, and the figures that its tables cannot give
    current: bool = True  # or else it was made by earlier code, and the data is not at hand to make it again
    _tables: dict[str, pd.DataFrame] = field(default_factory=dict, repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.folder is not None

    def table(self, name: str) -> pd.DataFrame:
        if self.folder is None:
            return pd.DataFrame(
                columns=["study", "class", "image", "seed", "value", "instance", "union", "no-hard", "tuned"]
            )
        if name not in self._tables:
            text = dict.fromkeys(["class", "image"], str)
            self._tables[name] = pd.read_csv(
                self.folder / f"{name}.csv.xz", dtype=text, keep_default_na=False, na_values=""
            )
        return self._tables[name]

    @property
    def boxes(self) -> pd.DataFrame:
        """The best box of each class, image and seed, with its IoU under each protocol."""
        return self.table("boxes")

    @property
    def note(self) -> str:
        """What a table has to say about it."""
        return "; ".join(filter(None, [self.about.get("scope"), "" if self.current else "made by earlier code"]))


def write_table(path: Path, table: pd.DataFrame) -> None:
    with staged(path) as draft:
        packing = {"method": "xz", "preset": 3} if path.suffix == ".xz" else None
        table.to_csv(draft, index=False, compression=packing, lineterminator="\n")


def _write(folder: Path, tables: Mapping[str, pd.DataFrame], about: Mapping[str, Any]) -> None:
    """about.json goes first and comes last, so that half a run is no run."""
    (folder / "about.json").unlink(missing_ok=True)
    for old in folder.glob("*.csv.xz"):
        old.unlink()
    for name, table in tables.items():
        write_table(folder / f"{name}.csv.xz", table)
    with staged(folder / "about.json") as draft:
        draft.write_text(json.dumps(about, indent=1) + "\n", newline="\n")


def _stored(request: Mapping[str, Any]) -> list[Run]:
    files = sorted(COMMITTED.rglob("about.json")) + sorted(SCRATCH.glob("*/about.json"))
    every = (Run(file.parent, json.loads(file.read_bytes())) for file in files)
    return [run for run in every if run.about.get("request") == request]


def get(
    request: dict[str, Any],
    datasets: Sequence[tuple[str, int | None]],
    code: str,
    compute: Compute | None,
    about: dict[str, Any],
    into: Path | None = None,
) -> Run:
    """The one way to a run: a stored one if it matches, and else a new one, which is kept under work/.

    A stage names the folder to put it `into`, always computes, and may download. Without the data, a stored run of the
    same request is all there is; one that other code made is not `current`.
    Without `compute`, nothing new is made.
    """
    request = json.loads(json.dumps(request | {"data": [[data.source_of(name), subset] for name, subset in datasets]}))
    about = about | {"request": request, "code": code}
    stored = _stored(request)
    try:
        about["images"] = [data.load(name, subset, download=bool(into)).digest for name, subset in datasets]
        same = [run for run in stored if all(run.about[key] == about[key] for key in ("code", "images"))]
        if same and not into:
            return same[0]
        if compute is None:
            return Run(None, about)
        tables, figures = compute(bool(into))
    except data.Unavailable as error:
        needed = str(error).partition(":")[0] in data.REQUIRED
        if stored and not (into and needed):
            run = max(stored, key=lambda run: run.about["code"] == code)
            return Run(
                run.folder,
                run.about,
                run.about["code"] == code and run.about["images"] == about.get("images", run.about["images"]),
            )
        if not needed or compute is None:
            return Run(None, about)
        name = str(error).partition(":")[0]
        raise ColocError(
            f"no stored run has these settings, and computing one needs {error} "
            f"Or let `python -m pipeline data {name}` "
            'download it. In a notebook, dataset = "sample" works at once.'
        ) from None
    folder = into or SCRATCH / hashlib.sha256(json.dumps(about).encode()).hexdigest()[:16]
    _write(folder, tables, about | figures)
    return Run(folder, about | figures)
