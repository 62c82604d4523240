"""The rows of a table: published ones, and measured ones."""

from collections.abc import Iterable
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
}
DATA = {"asoc-2": "od100", "mewc-4": "youtube"}  # the others are on VOC07
LAST = ["mean", "sd", "first_seed", "supervision", "note"]
Row = dict[str, Any]


def published(table: str, dataset: str | None = None) -> list[Row]:
    """A paper's rows; none if they are on another data set than `dataset`."""
    if dataset not in (None, DATA.get(table, "voc07")):
        return []
    cells = pd.read_csv("data/published.csv").query("table == @table")
    return [
        {"method": method, "source": "published"}
        | {"protocol": PUBLISHED_PROTOCOLS.get(table) or PUBLISHED_PROTOCOLS.get(method, "unknown")}
        | dict(zip(some["class"], some["corloc"], strict=True))
        for method, some in cells.groupby("method", sort=False)
    ]


def published_row(table: str, method: str) -> pd.Series:
    """Its figures, by class."""
    found = next(row for row in published(table) if row["method"] == method)
    return pd.Series(found).drop(["method", "source", "protocol"]).astype(float)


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


def study_rows(run: Run, classes: Iterable[str] | None = None) -> list[Row]:
    """A row for each figure of a study. Of its classes, only `classes` get a column.

    A study that other code made says nothing of today's methods, so it gives no rows.
    """
    rows, kept = [], None if classes is None else {*classes, "method", "source", "protocol", *LAST}
    for name, some in run.table("figures").groupby("study", sort=False) if run and run.current else ():
        values = some.pivot(index="seed", columns="class", values="value")
        whole = row(name, run, some["measure"].iloc[0], values) | {"supervision": some["supervision"].iloc[0]}
        rows.append({key: value for key, value in whole.items() if kept is None or key in kept})
    return rows


def assemble(rows: Iterable[Row]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    first = ["method", "source", "protocol"]
    table = table.reindex(columns=first + [column for column in table if column not in first + LAST] + LAST).round(2)
    return table if table["note"].fillna("").any() else table.drop(columns="note")
