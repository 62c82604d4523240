"""The papers' six tables, and `beyond`: published rows, then measured ones."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from coloc import scoring
from pipeline import params, runs

TUNED = 2500  # Consensus was tuned on the first ids of VOC07
TITLES = {
    "asoc-1": "ASOC, Table 1: CorLoc on VOC07 trainval",
    "asoc-2": "ASOC, Table 2: CorLoc on OD100",
    "mewc-1": "MEWC, Table 1: CorLoc of clique solvers on VOC07 trainval",
    "mewc-2": "MEWC, Table 2: CorLoc of graph constructions on VOC07 trainval",
    "mewc-3": "MEWC, Table 3: CorLoc on VOC07 trainval",
    "mewc-4": "MEWC, Table 4: CorLoc on YouTube-Objects",
    "beyond": "Consensus on VOC07 trainval",
}
OTHER_DATA = {"asoc-2": ("od100", "union"), "mewc-4": ("youtube", "instance")}
PUBLISHED_PROTOCOLS = {
    **dict.fromkeys(["Cho et al. 2015", "Li et al. 2016", "SCDA", "DDT", "DDT+", "Wei et al. 2017"], "no-hard"),
    **dict.fromkeys(["Joulin et al. 2014", "MEWC VGG-f", "MEWC VGG-16"], "instance"),
    "ASOC": "union",
}
PAPER_METHODS = ["whole-image", "scda", "ddt", "ddt-plus", "mewc-resnet18", "mewc-vgg16", "asoc"]
Row = dict[str, Any]


def benchmark() -> str:
    return params.load().benchmark


def family(name: str) -> list[str]:
    return [variant for variant, entry in params.load().variants.items() if entry.family == name]


def solver_variants() -> list[str]:
    """The MEWC variants that search the default graph."""
    variants = params.load().variants
    return [name for name in family("mewc") if {*variants[name].changes} <= {"solver", "steps_per_image", "seeds"}]


def graph_variants() -> list[str]:
    return [name for name in family("mewc") if name == "mewc-vgg16" or name not in solver_variants()]


def supervision(method: str) -> str:
    """The labels that a measured row's networks were trained with."""
    if (variant := params.load().variants.get(method)) is None:
        return "COCO boxes" if "detector" in method else "none"
    if variant.family == "asoc":
        sources = {variant.settings.saliency, variant.settings.cosaliency} - {"attention", "ddt"}
        return "none" if not sources else "ImageNet labels" if sources <= {"scda", "ddt-vgg16"} else "as your maps"
    if variant.family == "baselines":
        return "none" if variant.settings.method == "whole-image" else "ImageNet labels"
    return "none" if variant.family == "consensus" else "COCO boxes"


def published(table: str) -> list[Row]:
    cells = pd.read_csv("data/published.csv").query("table == @table")
    usual = OTHER_DATA[table][1] if table in OTHER_DATA else "instance" if table in ("mewc-1", "mewc-2") else None
    return [
        {"method": method, "source": "published", "protocol": usual or PUBLISHED_PROTOCOLS.get(method, "unknown")}
        | dict(zip(some["class"], some["corloc"], strict=True))
        for method, some in cells.groupby("method", sort=False)
    ]


def published_row(table: str, method: str) -> Row:
    return next(row for row in published(table) if row["method"] == method)


def row(method: str, protocol: str, by_seed: pd.DataFrame) -> Row:
    """From a value for each seed (rows) and class (columns)."""
    means = by_seed.mean(axis=1).to_numpy() if len(by_seed) else np.array([np.nan])
    summary = {"mean": means.mean(), "sd": means.std(ddof=int(len(means) > 1)), "first_seed": means[0]}
    return {"method": method, "source": "measured", "protocol": protocol, **by_seed.mean(), **summary}


def by_seed(boxes: pd.DataFrame, protocol: str, threshold: float = 0.5) -> pd.DataFrame:
    return scoring.hits(boxes, protocol, threshold).groupby([boxes["seed"], boxes["class"]]).mean().unstack()


def measured(method: str, protocol: str, dataset: str | None = None) -> Row:
    """A method that has not been run gets a row of empty cells."""
    dataset = dataset or benchmark()
    if not runs.exists(dataset, method):
        return row(method, protocol, pd.DataFrame())
    scope = runs.about(dataset, method)["scope"]
    return row(method, protocol, by_seed(runs.read(dataset, method), protocol)) | ({"note": scope} if scope else {})


def corloc(method: str, protocol: str = "instance", dataset: str | None = None) -> float:
    return float(measured(method, protocol, dataset)["mean"])


def _own_protocol(method: str, otherwise: str) -> str:
    variant = params.load().variants[method]
    if variant.family == "baselines":
        return otherwise if variant.settings.method == "whole-image" else "no-hard"
    return "union" if variant.family == "asoc" else "instance"


def _beyond() -> Iterable[Row]:
    dataset = benchmark()
    yield from (
        measured(name, "instance") for name in ["whole-image", "mewc-vgg16", *family("consensus"), *family("detector")]
    )
    for method in ("consensus", "consensus-detector"):
        boxes = runs.read(dataset, method)
        untuned = boxes[boxes["image"].isin(np.unique(boxes["image"])[TUNED:])]
        absent = (100.0 * (boxes["status"] == "absent")).groupby(boxes["class"]).mean()
        yield row(f"{method}-untuned-half", "instance", by_seed(untuned, "instance"))
        yield row(f"{method}-strict", "instance at IoU 0.75", by_seed(boxes, "instance", 0.75))
        yield row(f"{method}-all-instances", "AP50", pd.DataFrame([runs.about(dataset, method)["ap50"]]))
        yield row(f"{method}-called-absent", "percent", absent.to_frame().T)
    for study, some in pd.read_csv(runs.ROOT / dataset / "studies.csv").groupby("study", sort=False):
        whole = row(
            study,
            "percent" if study.startswith(("strangers", "holders")) else "instance",
            some.set_index("class")[["value"]].T,
        )
        foreign = set(some["class"]) - set(boxes["class"])
        yield {key: value for key, value in whole.items() if key not in foreign}


def assemble(rows: Iterable[Row]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    last = ["mean", "sd", "first_seed"] + ["note"] * ("note" in table)
    return table[[column for column in table if column not in last] + last].round(2)


def other(dataset: str, protocol: str) -> list[Row]:
    entry = params.load().datasets.get(dataset)
    return [measured(method, protocol, dataset) for method in (entry.methods if entry else [])] or [
        row("none", protocol, pd.DataFrame())
    ]


def build(name: str) -> pd.DataFrame:
    """One of `TITLES`. On VOC07, each method is scored under the protocol of its own paper."""
    if name == "beyond":
        return assemble(_beyond())
    if name in OTHER_DATA:
        return assemble(published(name) + other(*OTHER_DATA[name]))
    methods = {
        "asoc-1": dict.fromkeys(PAPER_METHODS + family("asoc") + family("baselines")),
        "mewc-1": ["whole-image", *solver_variants()],
        "mewc-2": ["whole-image", *graph_variants()],
        "mewc-3": PAPER_METHODS,
    }[name]
    usual = "union" if name == "asoc-1" else "instance"
    return assemble(published(name) + [measured(method, _own_protocol(method, usual)) for method in methods])
