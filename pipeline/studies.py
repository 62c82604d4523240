"""The stage that tries Consensus on other groups than the classes: small ones, impure ones, steered ones."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu
from tqdm import tqdm

from coloc import scoring
from coloc.backbones.runner import Runner
from coloc.datasets import folders, record
from coloc.datasets.download import user_folder
from coloc.datasets.record import CORNERS, Groups
from coloc.localizers import consensus
from pipeline import data, params, runs
from pipeline.localize import detect, frame

Rows = Iterator[tuple[str, str, float]]  # study, class, value
RIDDEN = ("bicycle", "horse", "motorbike")


def _boxes(group: str, paths: dict[str, Path], method: str = "consensus", size: int = 0) -> pd.DataFrame:
    """Each image's best box; with `size`, from groups of that many images."""
    pairs, variant = list(paths.items()), params.load().variants[method]
    parts = [dict(pairs[i : i + (size or len(pairs))]) for i in range(0, len(pairs), size or len(pairs))]
    return pd.concat(frame(group, list(part), detect(variant, group, part)) for part in parts).query("rank == 0")


def _corloc(boxes: pd.DataFrame, truth: pd.DataFrame) -> float:
    return float(scoring.corloc(scoring.score(boxes, truth), "instance").mean())


def group_sizes(group: str, paths: dict[str, Path], truth: pd.DataFrame) -> Rows:
    """The same images, the last of the class, in groups of each size."""
    sizes = params.load().studies.group_sizes
    for size in sizes:
        last = dict(list(paths.items())[-max(sizes) :])
        yield f"consensus-groups-of-{size}", group, _corloc(_boxes(group, last, size=size), truth)


def strangers(group: str, groups: Groups, truth: pd.DataFrame) -> Rows:
    """The last images of the class, mixed with random ones in which it is not labelled."""
    chosen = params.load().studies
    own = dict(list(groups[group].items())[-chosen.per_class :])
    others = sorted({pair for paths in groups.values() for pair in paths.items() if pair[0] not in groups[group]})
    count = max(1, round(len(own) * chosen.strangers / (1 - chosen.strangers)))
    boxes = _boxes(group, own | dict(others[i] for i in np.random.default_rng(0).permutation(len(others))[:count]))
    holders, rest = boxes[: len(own)], boxes[len(own) :]
    yield "strangers-called-absent", group, 100 * (rest["status"] == "absent").mean()
    yield "holders-called-absent", group, 100 * (holders["status"] == "absent").mean()
    yield "strangers-auroc", group, 100 * mannwhitneyu(holders["score"], rest["score"])[0] / len(own) / len(rest)
    yield "consensus-among-strangers", group, _corloc(holders, truth)


def steering(group: str, groups: Groups, truth: pd.DataFrame) -> Rows:
    """Ask for the riders, in the images that show both. One true box stands in for a user's example."""
    both = {image: path for image, path in groups[group].items() if image in groups["person"]}
    alone = [path for image, path in groups[group].items() if image not in both]
    if len(both) < 2 or not alone:
        return
    riders = truth[(truth["class"] == "person") & truth["image"].isin(both) & ~truth["difficult"]]
    example = riders[~riders["truncated"]].iloc[-1]
    ways = {
        "unsteered": consensus.Steering(),
        "by-example": consensus.Steering((both.pop(example["image"]), example[CORNERS].to_numpy(float))),
        "by-counter-examples": consensus.Steering(without=alone),
        "by-pick-2": consensus.Steering(pick=2),
    }
    for name, way in ways.items():
        found = consensus.localize(
            [*both.values()], params.load().variants["consensus"].settings, Runner().quiet(), way
        )[0]
        yield f"riders-{name}", group, _corloc(frame("person", list(both), found).query("rank == 0"), truth)


def folder(root: Path) -> Rows:
    """A labelled folder of classes that COCO need not know."""
    entries = list(folders.read(root))
    truth = record.truth_table(entries)
    for group in sorted({entry.group for entry in entries}):
        paths = {entry.image: entry.path for entry in entries if entry.group == group}
        yield f"{root.name}-consensus", group, _corloc(_boxes(group, paths), truth)
        yield f"{root.name}-consensus-groups-of-5", group, _corloc(_boxes(group, paths, size=5), truth)
        yield f"{root.name}-consensus-detector", group, _corloc(_boxes(group, paths, "consensus-detector"), truth)


def main(dataset: str) -> None:
    groups, truth = record.load_groups(data.place(dataset)), record.load_truth(data.place(dataset))
    path, rows = runs.ROOT / dataset / "studies.csv", list[tuple[str, str, float]]()
    for group in tqdm(sorted(groups), "studies", unit="class", disable=None):
        rows += [*group_sizes(group, groups[group], truth), *strangers(group, groups, truth)]
        rows += steering(group, groups, truth) if group in RIDDEN and "person" in groups else []
    for name in params.load().studies.folders:
        if (root := user_folder()) and (root / name).is_dir():
            rows += folder(root / name)
        elif path.exists():
            print(f"COLOC_DATA has no folder {name}, so its earlier figures are kept")
            rows += [tuple(row) for row in pd.read_csv(path).to_numpy() if row[0].startswith(f"{name}-")]
    runs.write(path, pd.DataFrame(rows, columns=["study", "class", "value"]).round(2))
