"""The notebooks' charts, and their pictures of the synthetic sample."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from coloc import drawing, images
from coloc.methods.base import Group
from coloc.scoring import CORNERS, PAIR
from pipeline import data
from pipeline.localize import MARKS, group_of
from pipeline.report import analysis, tables
from pipeline.report.analysis import Runs
from pipeline.store import Run

STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "figure.dpi": 90,
}


def sample_group(name: str) -> Group:
    return group_of(data.load("sample").groups[name])


def chart(xlabel: str, ylabel: str, height: float = 3.4) -> Axes:
    plt.rcParams.update(STYLE)
    return plt.subplots(figsize=(7, height), subplot_kw={"xlabel": xlabel, "ylabel": ylabel})[1]


def panels(source: images.Source, shown: Mapping[str, tuple[np.ndarray | None, Mapping[str, np.ndarray]]]) -> None:
    """One image's story: for each title, a map (or the image itself) and fractional boxes by colour."""
    plt.rcParams.update(STYLE)
    photo = images.read(source).rgb.resize((224, 168))
    _, row = plt.subplots(1, len(shown), figsize=(2.4 * len(shown), 2.1))
    for axes, (title, (values, boxes)) in zip(row, shown.items(), strict=True):
        axes.imshow(photo if values is None else values, extent=(0, 1, 1, 0), aspect=0.75, cmap="magma")
        for colour, some in boxes.items():
            for x0, y0, x1, y1 in np.reshape(some, (-1, 4)):
                axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color=colour, linewidth=1.5))
        axes.set_title(title, fontsize=10)
        axes.axis("off")


def weight_against_work(runs: Runs) -> None:
    if not analysis.of_cliques(runs):
        return
    axes = chart("steps for each image of the group", "short of the heaviest clique, per 10,000")
    progress = analysis.searches(runs).assign(work=lambda table: table["step"] / table["images"])
    for method, some in progress.groupby("method", sort=False):
        spent = max(runs[method].about["request"]["settings"]["steps_per_image"], some["work"].max())
        marks = np.append(MARKS[spent > MARKS], spent)
        by_search = [some["class"].values, some["seed"].values]
        best = [some["share"].where(some["work"] <= mark).groupby(by_search).max() for mark in marks]
        shortfall = [1e4 * (1 - shares.mean(skipna=False)) for shares in best]
        axes.plot(marks, shortfall, ".-", label=method.removeprefix("mewc-vgg16").lstrip("-") or "cers")
    axes.set_xscale("log")
    axes.set_yscale("symlog", linthresh=1)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def recall_against_k(runs: Runs) -> None:
    axes = chart("candidates an image, k", "images with a right candidate, %")
    by_ranking = {
        run.about["request"]["settings"]["ranking"]: run for run in [*analysis.of_cliques(runs).values()][::-1]
    }
    for (ranking, run), style in zip(by_ranking.items(), ("o-", ".--"), strict=False):
        axes.plot(analysis.recall(run), style, label=f"ranked by {ranking}")
    axes.locator_params("x", integer=True)
    axes.legend(frameon=False)


def curves(table: pd.DataFrame, patterns: Mapping[str, str], xlabel: str, ylabel: str) -> None:
    """A line for each label, through the means of the rows whose names match its pattern. That captures x."""
    axes, ticks = chart(xlabel, ylabel, 3), set[int]()
    for label, pattern in patterns.items():
        x = table["method"].str.extract(f"^{pattern}$")[0].dropna().astype(int).sort_values()
        if len(x):
            axes.plot(x, table.loc[x.index, "mean"], "o--" if "random" in label else "o-", label=label)
            ticks.update(x)
    if not ticks:
        return plt.close()
    if max(ticks) > 10:
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
    axes.set_xticks(sorted(ticks), map(str, sorted(ticks)))
    axes.minorticks_off()
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def published_against_measured(runs: Runs, path: Path) -> None:
    """Each pair of bars is under its paper's protocol, and on the classes that the paper gives."""
    pairs = {
        "scda": ("asoc-1", "SCDA", ""),
        "ddt": ("asoc-1", "DDT", ""),
        "ddt-plus": ("asoc-1", "DDT+", ""),
        "asoc-vgg16": ("asoc-1", "ASOC", ", 11 classes"),
        "asoc": ("asoc-1", "ASOC", ", 11 classes"),
        "mewc-resnet18": ("mewc-3", "MEWC VGG-f", "; published: VGG-f"),
        "mewc-vgg16": ("mewc-3", "MEWC VGG-16", ""),
    }
    bars = {}
    for name in (name for name in [*pairs, "consensus", "consensus-plus", "consensus-detector"] if runs.get(name)):
        protocol = runs[name].about["protocol"]
        ours, published, remark = tables.by_seed(runs[name].boxes, protocol).mean(), np.nan, ""
        if name in pairs and runs[name].about["request"]["data"] == [["voc07", None]]:
            theirs, remark = tables.published_row(*pairs[name][:2]), pairs[name][2]
            published, ours = (theirs["mean"], ours) if "mean" in theirs else (theirs.mean(), ours[theirs.index])
        bars[f"{name} ({protocol}{remark})"] = [published, ours.mean()]
    if not bars:
        return
    axes, frame = chart("", "", 4.6), pd.DataFrame(bars, ["published", "measured"]).T
    frame.plot.barh(ax=axes, color=["#b0b0b0", "#1f77b4"], width=0.8, xlim=(0, 108), xlabel="CorLoc")
    for some in axes.containers:
        axes.bar_label(some, fmt=lambda value: f"{value:.1f}" if value else "", padding=3, fontsize=9)  # type: ignore[arg-type]
    axes.invert_yaxis()
    axes.legend(frameon=False, loc="upper right")
    path.parent.mkdir(parents=True, exist_ok=True)
    plt.savefig(path, metadata={"Software": None})


def examples(run: Run, dataset: str, subset: int | None) -> None:
    """ASOC's Figures 2 and 3, where the images are at hand. They show photographs, so they stay out of git."""
    try:
        entries = {(entry.group, entry.image): entry for entry in data.load(dataset, subset).entries}
    except data.Unavailable:
        return
    thumbnails = []
    for group, image, *box in run.boxes.dropna(subset="union").groupby("class").head(6)[[*PAIR, *CORNERS]].to_numpy():
        entry = entries[group, image]
        thumbnails.append(
            drawing.thumbnail(entry.source, {drawing.TRUTH: entry.labels.boxes, drawing.OURS: np.array(box)})
        )
    Path("work/figures").mkdir(parents=True, exist_ok=True)
    drawing.sheet(thumbnails, 6).save(f"work/figures/asoc-{dataset}.jpg", quality=90)
