"""Our own targets, each judged from a table's rows. One whose row is missing has not been run."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd

from pipeline.report import analysis, tables
from pipeline.report.analysis import Runs
from pipeline.report.verdicts import Claim

HELD_OUT = ["bird", "bus", "cow", "motorbike", "sofa"]  # the classes that `head-held-out` saw no image of
JUNK, GOOD = 30, 70  # the CorLoc under which a group should be unsure, and over which it should not
MASKS = {  # the mean Jaccard index to reach
    "pascal-coseg": {"consensus-masks": 70, "consensus-plus-masks": 73, "consensus-plus-sam": 79},
    "icoseg": {"consensus-plus-masks": 75, "consensus-plus-sam": 84},
    "davis": {"consensus-plus-masks": 72, "consensus-plus-sam": 83},
}


def at_least(what: str, reached: float, goal: float) -> Claim:
    return _judged(f"{what}: at least {goal:g}", reached, reached >= goal)


def at_most(what: str, reached: float, goal: float) -> Claim:
    return _judged(f"{what}: at most {goal:g}", reached, reached <= goal)


def _judged(claim: str, reached: float, met: bool) -> Claim:
    if np.isnan(reached):
        return f"Our target. {claim}", "not run", ""
    return f"Our target. {claim}", "met" if met else "missed", f"measured {reached:.1f}"


def _classes(table: pd.DataFrame, method: str) -> pd.Series:
    table = tables.current(table)
    rows = table[table["method"] == method].drop(columns=tables.FIRST + tables.LAST, errors="ignore")
    return rows.astype(float).mean()


def consensus(table: pd.DataFrame, runs: Runs, elsewhere: Mapping[str, Runs]) -> Iterator[Claim]:
    mean, plus = partial(tables.mean_of, table), "consensus-plus-untuned-half"
    yield at_least("consensus-plus on the untuned half, CorLoc", mean(plus), 88)
    yield at_least("The further aim", mean(plus), 90)
    yield at_least("Its weakest class", _classes(table, plus).min(), 65)
    yield at_least("Its CorLoc at IoU 0.75", mean(f"{plus}-strict"), 63)
    yield at_least("Its AP50", mean(f"{plus}-all-instances"), 72)
    for measure, row, goal in (("CorLoc", "untuned-half", 5), ("AP50", "untuned-half-all-instances", 10)):
        lead = _classes(table, f"consensus-plus-held-out-{row}") - _classes(table, f"consensus-{row}")
        yield at_least(f"Lead over consensus in five unseen classes, {measure}", lead.reindex(HELD_OUT).mean(), goal)
    for name in ("photos", "icoseg", "pascal-coseg", "davis"):
        lead = mean(f"{name}-consensus-plus") - mean(f"{name}-consensus")
        yield at_least(f"Lead over consensus on {name}", lead, -2)
    yield at_least("consensus on all images, CorLoc", mean("consensus"), 82)
    yield at_least("consensus-plus with --fast, CorLoc", mean("consensus-plus-fast"), 84)
    yield at_least("consensus-detector, CorLoc", mean("consensus-detector"), 92)
    groups = analysis.verdicts([some.get("consensus-plus") for some in (runs, *elsewhere.values())])
    yield at_least(
        f"Groups under CorLoc {JUNK} that are unsure, %", groups.query("corloc < @JUNK")["unsure"].mean(), 90
    )
    yield at_most(f"Groups over CorLoc {GOOD} that are unsure, %", groups.query("corloc > @GOOD")["unsure"].mean(), 5)
    yield at_least("Strangers that are not found, %", mean("strangers-not-found"), 90)
    for name in ("photos", "voc07"):
        yield at_least(f"Those of a near kind, in {name}", mean(f"{name}-near-strangers-not-found"), 80)
        yield at_most(f"The members that this costs, in {name}", mean(f"{name}-near-members-not-found"), 5)
    yield at_least("Objects that fill the frame, CorLoc", mean("consensus-plus-filled-frames"), 85)
    yield at_least("Riders from one example, CorLoc", mean("riders-by-example"), 60)
    default = runs.get("consensus-plus")
    caught = analysis.caught_by_doubt(default.boxes.query("tuned == 0")) if default else np.nan
    yield at_least("Wrong boxes in the most doubtful fifth of each class, %", caught, 50)
    yield at_least("The further aim", caught, 70)


def labels(table: pd.DataFrame) -> Iterator[Claim]:
    mean = partial(tables.mean_of, table)
    yield at_least("NWPU from five labelled images, AP50", mean("nwpu-5-labelled"), 82)
    cells = _classes(table, "bccd-5-labelled")
    yield at_least("BCCD's white cells", cells.get("WBC", np.nan), 95)
    yield at_least("BCCD's platelets", cells.get("Platelets", np.nan), 75)
    for name in ("voc07", "photos"):
        curve = np.array([mean(f"{name}-{count}-labelled") for count in (0, 1, 5, 20)])
        yield at_least(f"On {name}, the least gain from 1, 5 or 20 labelled images", (curve[1:] - curve[0]).min(), -2)
        yield at_least(f"On {name}, the gain from 1 to 20", curve[3] - curve[1], 0)
    yield at_least("NWPU by folder, CorLoc", mean("nwpu-by-folder"), 50)
    yield at_least("VOC07 by folder, mAP on other images", mean("voc07-by-folder-on-other-images"), 70)
    yield at_least("Five kinds in one folder, % in the right class", mean("voc07-kinds"), 90)
    for name, count in (("nwpu", 6), ("voc07", 8)):
        lead = mean(f"{name}-{count}-corrected-by-doubt") - mean(f"{name}-{count}-corrected-at-random")
        yield at_least(f"On {name}, the lead of doubt's order after {count} corrections, AP50", lead, 0)


def masks(table: pd.DataFrame, dataset: str) -> Iterator[Claim]:
    for name, goal in MASKS.get(dataset, {}).items():
        yield at_least(f"{name}, Jaccard", tables.mean_of(table, name, "Jaccard"), goal)
    if dataset == "davis":
        yield at_least("consensus-plus, CorLoc", tables.mean_of(table, "consensus-plus", "instance"), 94)
