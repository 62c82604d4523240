"""The notebooks' charts, and their pictures of the synthetic sample."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from PIL import Image

from coloc.datasets import sample
from pipeline import params, runs
from pipeline.report import analysis, tables

STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "figure.dpi": 90,
}


def sample_group(name: str) -> list[Path]:
    return [entry.path for entry in sample.build(Path("work/illustrations")) if entry.group == name]


def chart(xlabel: str, ylabel: str, height: float = 3.4) -> Axes:
    plt.rcParams.update(STYLE)
    return plt.subplots(figsize=(7, height), subplot_kw={"xlabel": xlabel, "ylabel": ylabel})[1]


def panels(path: Path, shown: Mapping[str, tuple[np.ndarray | None, Mapping[str, np.ndarray]]]) -> None:
    """One image's story: for each title, a map (or the image itself) and fractional boxes by colour."""
    plt.rcParams.update(STYLE)
    photo = Image.open(path).resize((224, 168))
    _, row = plt.subplots(1, len(shown), figsize=(2.4 * len(shown), 2.1))
    for axes, (title, (values, boxes)) in zip(row, shown.items(), strict=True):
        axes.imshow(photo if values is None else values, extent=(0, 1, 1, 0), aspect=0.75, cmap="magma")
        for colour, some in boxes.items():
            for x0, y0, x1, y1 in np.reshape(some, (-1, 4)):
                axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color=colour, linewidth=1.5))
        axes.set_title(title, fontsize=10)
        axes.axis("off")


def weight_against_work() -> None:
    axes = chart("steps for each image of the group", "short of the heaviest clique, per 10,000")
    progress = analysis.searches().assign(work=lambda table: table["step"] / table["images"])
    for method, some in progress.groupby("method", sort=False):
        spent = max(params.load().variants[method].settings.steps_per_image, some["work"].max())
        marks = np.append(runs.MARKS[spent > runs.MARKS], spent)
        best = [
            some["share"].where(some["work"] <= mark).groupby([some["class"].values, some["seed"].values]).max()
            for mark in marks
        ]
        shortfall = [1e4 * (1 - shares.mean(skipna=False)) for shares in best]
        axes.plot(marks, shortfall, ".-", label=method.removeprefix("mewc-vgg16").lstrip("-") or "cers")
    axes.set_xscale("log")
    axes.set_yscale("symlog", linthresh=1)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def recall_against_k() -> None:
    axes = chart("candidates an image, k", "images with a right candidate, %")
    rankings = {params.load().variants[name].settings.ranking: name for name in reversed(tables.graph_variants())}
    for (ranking, name), style in zip(rankings.items(), ("o-", ".--"), strict=False):
        axes.plot(analysis.recall(name), style, label=f"ranked by {ranking}")
    axes.locator_params("x", integer=True)
    axes.legend(frameon=False)


def corloc_against_group_size() -> None:
    means = tables.build("beyond").set_index("method")["mean"].filter(regex="^consensus-groups-of-")
    sizes = [int(name.rsplit("-", 1)[1]) for name in means.index]
    axes = chart("images in the group", "CorLoc", 3)
    axes.semilogx(sizes, means, "o-")
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()


def published_against_measured() -> None:
    pairs = {
        "scda": ("asoc-1", "SCDA"),
        "ddt": ("asoc-1", "DDT"),
        "ddt-plus": ("asoc-1", "DDT+"),
        "asoc": ("asoc-1", "ASOC"),
    }
    pairs |= {"mewc-resnet18": ("mewc-3", "MEWC VGG-f"), "mewc-vgg16": ("mewc-3", "MEWC VGG-16")}
    rows = {}
    for method, (table, name) in pairs.items():
        theirs = tables.published_row(table, name)
        ours = tables.measured(method, theirs["protocol"])
        keys = ["mean"] if "mean" in theirs else list(theirs)[3:]
        remark = {"asoc": ", 11 classes", "mewc-resnet18": "; published: VGG-f"}.get(method, "")
        rows[f"{method} ({theirs['protocol']}{remark})"] = [
            np.mean([row.get(k, np.nan) for k in keys]) for row in (theirs, ours)
        ]
    rows |= {f"{method} (instance)": [np.nan, tables.corloc(method)] for method in ("consensus", "consensus-detector")}
    axes = chart("", "", 4.2)
    pd.DataFrame(rows, ["published", "measured"]).T.plot.barh(
        ax=axes, color=["#b0b0b0", "#1f77b4"], width=0.8, xlim=(0, 108), xlabel="CorLoc"
    )
    for bars in axes.containers:
        axes.bar_label(bars, fmt=lambda value: f"{value:.1f}" if value else "", padding=3, fontsize=9)  # type: ignore[arg-type]
    axes.invert_yaxis()
    axes.legend(frameon=False, loc="upper right")
    Path("results/figures").mkdir(exist_ok=True)
    plt.savefig("results/figures/published-measured.png", metadata={"Software": None})
