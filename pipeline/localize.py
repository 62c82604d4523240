"""Run a method on each group of a data set, and then score it. The truth comes in only after the boxes are made."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from coloc import scoring
from coloc.backbones.runner import Runner
from coloc.datasets.record import Dataset, Entry
from coloc.detections import TRUSTED, Detections
from coloc.errors import ColocError
from coloc.formats import masks
from coloc.mask import numbered
from coloc.methods.base import Group, Method, Model
from coloc.parallel import each
from coloc.scoring import CORNERS, PAIR

MARKS = np.geomspace(1, 1024, 21)  # the steps an image at which a search's progress is kept
Tables = dict[str, pd.DataFrame]


def group_of(entries: Sequence[Entry], name: str = "") -> Group:
    """The images alone. Its name finds a user's maps and boxes; no method reads it."""
    return Group([entry.source for entry in entries], Runner().quiet(), [entry.image for entry in entries], name)


def frame(group: str, images: Iterable[str], detections: Sequence[Detections], seed: int = 0) -> pd.DataFrame:
    """A row for each box; `rank` 0 is an image's best."""
    rows = []
    for image, found in zip(images, detections, strict=True):
        if found.status == "unreadable":
            raise ColocError(f"{group}/{image}: {found.note}")
        for rank, (box, score, status) in enumerate(
            zip(found.boxes.tolist(), found.scores, found.statuses, strict=True)
        ):
            rows.append((group, image, seed, rank, *box, score, status, found.doubt, *found.extra.values()))
    return pd.DataFrame(
        rows, columns=[*PAIR, "seed", "rank", *CORNERS, "score", "status", "doubt", *detections[0].extra]
    )


def _progress(model: Model, images: int) -> pd.DataFrame:
    steps, weights = np.transpose(model.history)  # type: ignore[type-var, misc]
    marks = np.searchsorted(steps, images * MARKS, "right") - 1
    kept = np.unique([*marks[marks >= 0], len(steps) - 1])
    return pd.DataFrame({"images": images, "step": steps[kept], "weight": weights[kept]}).astype(int)


def _jaccard(entry: Entry, found: Detections) -> float:
    """Of what an export would hold: an image that is absent or unsure has no mask."""
    if not entry.mask or not (true := masks.foreground(entry.mask)).any():
        return np.nan
    ours = numbered(found.having(*TRUSTED).masks, found.size) > 0
    return round(scoring.jaccard(ours, masks.resized(true, found.size)), 1)


def _predict(method: Method, name: str, entries: Sequence[Entry]) -> Iterable[tuple[str, pd.DataFrame]]:
    group = group_of(entries, name)
    for seed, model in enumerate(method.fit_seeds(group)):
        detections = group.predict(model)
        if getattr(method, "masks", "none") != "none":
            for found, value in zip(detections, each(_jaccard, entries, detections), strict=True):
                found.extra["jaccard"] = value
        yield "boxes", frame(name, group.names, detections, seed)
        yield "verdicts", pd.DataFrame({"class": [name], "verdict": model.verdict})
        if model.history is not None:
            yield "search", _progress(model, len(group)).assign(**{"class": name, "seed": seed})
        if not seed and model.candidates(group.photo(0)) is not None:
            yield "candidates", frame(name, group.names, group.all(model.candidates))  # type: ignore[arg-type]


def _average_precision(every: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    labelled = every.merge(truth.loc[~truth["difficult"], PAIR].drop_duplicates())
    return {
        name: round(scoring.average_precision(some, truth[truth["class"] == name]), 2)
        for name, some in labelled.groupby("class")
    }


def run(method: Method, dataset: Dataset, label: str) -> tuple[Tables, dict[str, Any]]:
    """`boxes` has the best box of each class, image and seed, with its IoUs. The figures need all boxes."""
    parts: dict[str, list[pd.DataFrame]] = {}
    with tqdm(desc=label, total=len(dataset.entries), unit="image", delay=1, mininterval=1) as bar:
        for name, entries in dataset.groups.items():
            for part, table in _predict(method, name, entries):
                parts.setdefault(part, []).append(table)
            bar.update(len(entries))
    tables, truth = {part: pd.concat(some) for part, some in parts.items()}, dataset.truth
    every, tuned = tables["boxes"], {entry.image for entry in dataset.entries if entry.tuned}
    best = scoring.score(every.query("rank == 0").drop(columns="rank").sort_values([*PAIR, "seed"]), truth)
    best["tuned"] = best["image"].isin(tuned).astype(int)
    figures: dict[str, Any] = {"verdicts": dict(tables.pop("verdicts").to_numpy())}
    if "candidates" in tables:
        offered = scoring.score(tables["candidates"], truth).dropna(subset="instance")
        offered["first_right"] = (offered["rank"] + 1).where(offered["instance"] > 0.5)
        tables["candidates"] = offered.groupby(PAIR, as_index=False).agg(
            count=("rank", "size"), first_right=("first_right", "min")
        )
    if method.all_instances:
        best = best.join(scoring.diagnose(best, truth).round())
        figures["ap50"] = _average_precision(every, truth)
        figures["ap50_untuned"] = _average_precision(every, truth[~truth["image"].isin(tuned)])
    else:
        best, figures = best.drop(columns=["score", "status", "doubt"]), {}
    return tables | {"boxes": best}, figures
