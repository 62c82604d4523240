"""The rows of a table: published ones, and measured ones."""

from collections.abc import Container, Iterable
from typing import Any

import numpy as np
import pandas as pd

from coloc import scoring
from pipeline.store import Run

PUBLISHED_PROTOCOLS = {  # by table, or else by row
    "asoc-2": "union",
    **dict.fromkeys(["mewc-1", "mewc-2", "mewc-4"], "instance"),
    **dict.fromkeys(["Cho et al. 2015", "Li et al. 2016", "SCDA", "DDT", "DDT+", "Wei et al. 2017"], "no-hard"),
    **dict.fromkeys(["Joulin et al. 2014", "MEWC VGG-f", "MEWC VGG-16"], "instance"),
    "ASOC": "union",
    **dict.fromkeys(["pascal-coseg", "davis"], "Jaccard"),
}
PUBLISHED_SUPERVISION = {
    "TokenCut": "none",
    "Deep ViT Features": "none",
    "CycleSegNet": "masks",
    "RCF": "none; optical flow",
}
DATA = {
    "asoc-2": "od100",
    "mewc-4": "youtube",
    "pascal-coseg": "pascal-coseg",
    "davis": "davis",
}  # the others are on VOC07
FIRST = ["method", "source", "protocol"]
LAST = ["mean", "sd", "first_seed", "supervision", "note"]
Row = dict[str, Any]


def published(table: str, dataset: str | None = None, subset: int | None = None) -> list[Row]:
    """A paper's rows; none if they are on other images than those of `dataset` and `subset`."""
    if subset or dataset not in (None, DATA.get(table, "voc07")):
        return []
    cells = pd.read_csv("data/published.csv").query("table == @table")
    return [
        {"method": method, "source": "published", "supervision": PUBLISHED_SUPERVISION.get(method)}
        | {"protocol": PUBLISHED_PROTOCOLS.get(table) or PUBLISHED_PROTOCOLS.get(method, "unknown")}
        | dict(zip(some["class"], some["corloc"], strict=True))
        for method, some in cells.groupby("method", sort=False)
    ]


def published_row(table: str, method: str) -> pd.Series:
    """Its figures, by class."""
    found = next(row for row in published(table) if row["method"] == method)
    return pd.Series(found).drop(["method", "source", "protocol", "supervision"]).astype(float)


def by_seed(boxes: pd.DataFrame, protocol: str, threshold: float = 0.5) -> pd.DataFrame:
    """CorLoc, with a row for each seed and a column for each class."""
    return scoring.hits(boxes, protocol, threshold).groupby([boxes["seed"], boxes["class"]]).mean().unstack()


def corloc(run: Run, protocol: str = "instance") -> float:
    """The mean over seeds and classes; not a number if it has not been run."""
    return float(by_seed(run.boxes, protocol).mean(axis=1).mean()) if run else np.nan


def row(method: str, run: Run, measure: str, values: Any) -> Row:
    """From a value for each class; or from a frame of them, with a row for each seed."""
    values = values if isinstance(values, pd.DataFrame) else pd.DataFrame([dict(values)])
    means = values.mean(axis=1).to_numpy(float) if values.size else np.array([np.nan])
    summary = {"mean": means.mean(), "sd": means.std(ddof=int(len(means) > 1)), "first_seed": means[0]}
    about = {"supervision": run.about["supervision"], "note": run.note if run else "not run"}
    return {"method": method, "source": "measured", "protocol": measure, **values.mean(), **summary, **about}


def further_rows(name: str, run: Run | None) -> list[Row]:
    """For a method that gives all instances: stricter and fuller measures, on all images and on the untuned ones."""
    if not run or "ap50" not in run.about:
        return []
    boxes, rows = run.boxes, []
    parts = [("", boxes, "ap50")]
    if 0 < boxes["tuned"].mean() < 1:
        parts.append(("-untuned-half", untuned := boxes.query("tuned == 0"), "ap50_untuned"))
        rows.append(row(f"{name}-untuned-half", run, "instance", by_seed(untuned, "instance")))
    for part, some, key in parts:
        rows.append(row(f"{name}{part}-strict", run, "instance at IoU 0.75", by_seed(some, "instance", 0.75)))
        rows.append(row(f"{name}{part}-all-instances", run, "AP50", run.about[key]))
    scored = boxes.dropna(subset="instance")
    for status in ("absent", "unsure"):
        shares = 100 * (scored["status"] == status).groupby(scored["class"]).mean()
        rows.append(row(f"{name}-called-{status}", run, "percent", shares))
    return rows


def mask_rows(name: str, run: Run) -> list[Row]:
    """The mean Jaccard index of a run that made masks, on all groups and on the untuned ones."""
    if not run or "jaccard" not in run.boxes:
        return []
    parts = {"": run.boxes} | ({"-untuned": run.boxes.query("tuned == 0")} if 0 < run.boxes["tuned"].mean() < 1 else {})
    return [
        row(f"{name}{part}", run, "Jaccard", some.groupby("class")["jaccard"].mean()) for part, some in parts.items()
    ]


def only(classes: Container[str], whole: Row) -> Row:
    """A row without the columns of any other classes."""
    return {key: value for key, value in whole.items() if key in classes or key in FIRST + LAST}


def study_rows(run: Run, classes: Container[str] | None = None) -> list[Row]:
    """A row for each figure of a part of a study. Of its classes, only `classes` get a column."""
    if not run:
        return [row(run.about["name"], Run(None, run.about), "", {})]
    rows = []
    for name, some in run.table("figures").groupby("study", sort=False):
        values = some.pivot(index="seed", columns="class", values="value")
        whole = row(name, run, some["measure"].iloc[0], values) | {"supervision": some["supervision"].iloc[0]}
        rows.append(whole if classes is None else only(classes, whole))
    return rows


def current(table: pd.DataFrame) -> pd.DataFrame:
    """Without the rows that earlier code made."""
    return table[~table["note"].fillna("").str.contains("earlier code")] if "note" in table else table


def mean_of(table: pd.DataFrame, method: str, protocol: str | None = None) -> float:
    """Of a measured row. It is not a number if there is none, or if earlier code made it, which meets no target."""
    rows = current(table)[lambda rows: (rows["method"] == method) & (rows["source"] == "measured")]
    return float(rows.loc[rows["protocol"] == protocol if protocol else slice(None), "mean"].head(1).mean())


def assemble(rows: Iterable[Row]) -> pd.DataFrame:
    table = pd.DataFrame(list(rows))
    table = table.reindex(columns=FIRST + [column for column in table if column not in FIRST + LAST] + LAST).round(2)
    return table if table["note"].fillna("").any() else table.drop(columns="note")
