"""The stage that runs one variant on each group of a data set, and then scores it."""

import json
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from coloc import drawing, images, scoring
from coloc.backbones.runner import Runner
from coloc.datasets import record
from coloc.datasets.record import CORNERS, Groups
from coloc.errors import ColocError
from coloc.localizers import asoc, baselines, consensus, detector, mewc
from coloc.localizers.group import Detection
from coloc.scoring import PAIR
from coloc.settings import Asoc, Mewc
from pipeline import constants, data, params, runs
from pipeline.params import Variant

Frames = dict[str, pd.DataFrame]


def frame(group: str, names: Sequence[str], detections: Sequence[Detection], seed: int = 0) -> pd.DataFrame:
    """A row for each box; `rank` 0 is an image's best."""
    rows = []
    for name, detection in zip(names, detections, strict=True):
        if detection.status == "unreadable":
            raise ColocError(f"{group}/{name}: {detection.note}")
        for rank, (box, score) in enumerate(zip(detection.boxes.tolist(), detection.scores, strict=True)):
            rows.append((group, name, seed, rank, *box, score, detection.status, *detection.extra.values()))
    return pd.DataFrame(rows, columns=[*PAIR, "seed", "rank", *CORNERS, "score", "status", *detections[0].extra])


@cache
def _files(folder: str) -> dict[str, Path]:
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in images.find(Path(folder))}


def _own_maps(settings: Asoc, group: str, names: Sequence[str]) -> list[dict[str, Path]]:
    """A user's map of an image is FOLDER/CLASS/IMAGE.png or FOLDER/IMAGE.png, or in any other image format."""
    own: list[dict[str, Path]] = [{} for _ in names]
    for role in ("saliency", "cosaliency"):
        if (folder := getattr(settings, role)) not in asoc.SOURCES:
            files = _files(folder)
            for maps, name in zip(own, names, strict=True):
                stem = Path(name).with_suffix("").as_posix() if Path(name).suffix.lower() in images.SUFFIXES else name
                if not (path := files.get(f"{group}/{stem}") or files.get(stem)):
                    raise ColocError(f"no {role} map {Path(folder, group, stem)}.png or {Path(folder, stem)}.png")
                maps[role] = path
    return own if any(own) else []


def detect(variant: Variant, group: str, paths: dict[str, Path]) -> list[Detection]:
    """Any family but MEWC, whose seeds and searches need more than boxes."""
    sources, runner = list(paths.values()), Runner().quiet()
    match variant.family:
        case "asoc":
            return asoc.localize(sources, variant.settings, runner, _own_maps(variant.settings, group, list(paths)))
        case "baselines":
            return baselines.localize(sources, variant.settings, runner)
    return (detector if variant.family == "detector" else consensus).localize(sources, variant.settings, runner)[0]


def _search(settings: Mewc, embedding: np.ndarray | None, group: str, paths: dict[str, Path]) -> Iterator[Frames]:
    items = (
        Runner().quiet().all(mewc.networks(settings), [*paths.values()], partial(mewc.vertices, settings, embedding))
    )
    offered = [Detection.of(item, item["boxes"], np.zeros(len(item["boxes"]))) for item in items]
    yield {"candidates": frame(group, list(paths), offered)}
    for seed, (clique, detections) in enumerate(mewc.search(items, settings)):
        steps, weights = clique.history.T
        marks = np.searchsorted(steps, len(paths) * runs.MARKS, "right") - 1
        kept = np.unique([*marks[marks >= 0], len(steps) - 1])
        progress = {"class": group, "seed": seed, "images": len(paths), "step": steps[kept], "weight": weights[kept]}
        yield {
            "boxes": frame(group, list(paths), detections, seed).drop(columns=["score", "status"]),
            "search": pd.DataFrame(progress).astype({"step": int, "weight": int}),
        }


def predict(name: str, groups: Groups, benchmark: bool) -> Frames:
    """No truth comes in here, but for the training set's."""
    variant, parts = params.load().variants[name], list[Frames]()
    settings, embedding = variant.settings, None
    if variant.family == "mewc" and settings.triplet:
        embedding = (
            constants.embedding(params.load().training, settings) if benchmark else mewc.shipped_embedding(settings)
        )
    with tqdm(desc=name, total=sum(map(len, groups.values())), unit="image", disable=None) as bar:
        for group, paths in sorted(groups.items()):
            if variant.family == "mewc":
                parts += _search(settings, embedding, group, paths)
            else:
                parts.append({"boxes": frame(group, list(paths), detect(variant, group, paths))})
            bar.update(len(paths))
    return {
        key: pd.concat(part[key] for part in parts if key in part) for key in {key for part in parts for key in part}
    }


def _figure(dataset: str, groups: Groups, best: pd.DataFrame, truth: pd.DataFrame) -> None:
    """ASOC's Figures 2 and 3. They show the data set's photographs, so they stay out of git."""
    thumbnails, shown = [], best.dropna(subset="union").groupby("class").head(6)
    for group, image, *box in shown[[*PAIR, *CORNERS]].to_numpy():
        true = truth.loc[(truth["class"] == group) & (truth["image"] == image), CORNERS].to_numpy(float)
        thumbnails.append(drawing.thumbnail(groups[group][image], {drawing.TRUTH: true, drawing.OURS: np.array(box)}))
    Path("work/figures").mkdir(parents=True, exist_ok=True)
    drawing.sheet(thumbnails, 6).save(f"work/figures/asoc-{dataset}.jpg", quality=90)


def run(dataset: str, name: str, groups: Groups) -> None:
    chosen = params.load()
    variant, frames = chosen.variants[name], predict(name, groups, dataset == chosen.benchmark)
    truth, every = record.load_truth(data.place(dataset)), frames.pop("boxes")
    best = scoring.score(every.query("rank == 0").drop(columns="rank").sort_values([*PAIR, "seed"]), truth)
    about: dict[str, Any] = {"settings": variant.settings.model_dump(), "scope": scope(dataset)}
    if variant.family == "mewc":
        offered = scoring.score(frames.pop("candidates"), truth).dropna(subset="instance")
        offered["first_right"] = (offered["rank"] + 1).where(offered["instance"] > 0.5)
        frames["candidates"] = offered.groupby(PAIR, as_index=False).agg(
            count=("rank", "size"), first_right=("first_right", "min")
        )
    if variant.family in ("consensus", "detector"):
        best = best.join(scoring.diagnose(best, truth).round())
        labelled = every.merge(truth[PAIR].drop_duplicates())
        about["ap50"] = {
            group: round(scoring.average_precision(some, truth[truth["class"] == group]), 2)
            for group, some in labelled.groupby("class")
        }
    if name == "asoc":
        _figure(dataset, groups, best, truth)
    for part, table in (frames | {"boxes": best}).items():
        runs.write(runs.place(dataset, name) / f"{part}.csv.xz", table)
    (runs.place(dataset, name) / "about.json").write_text(json.dumps(about, indent=1) + "\n")


def scope(dataset: str) -> str:
    """What a table has to say about its images."""
    chosen = params.load()
    if dataset == "voc07" and chosen.subset:
        return f"a subset: the first {chosen.subset:,} images of VOC07"
    if dataset == "youtube" and chosen.datasets[dataset].version != "v1.0":
        return "YouTube-Objects v2.2, where the paper used v1.0"
    return "the synthetic sample, which is no evidence" if dataset == "sample" else ""


def main(dataset: str, variant: str | None = None) -> None:
    """A data set that could not be had leaves its earlier predictions as they are."""
    groups, folder = record.load_groups(data.place(dataset)), runs.ROOT / dataset
    folder.mkdir(parents=True, exist_ok=True)
    if groups:
        for name in [variant] if variant else params.load().datasets[dataset].methods:
            run(dataset, name, groups)
        (folder / "NOT-RUN").unlink(missing_ok=True)
    elif not any(folder.iterdir()):
        (folder / "NOT-RUN").write_text(f"No method has been run on {dataset}: the data set was not there.\n")
