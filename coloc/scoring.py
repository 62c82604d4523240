"""CorLoc under the three protocols, and average precision. Only this module compares with the truth."""

import numpy as np
import pandas as pd

from coloc import boxes

PROTOCOLS = ("instance", "union", "no-hard")
PAIR, CORNERS = ["class", "image"], ["x0", "y0", "x1", "y1"]


def _overlaps(predictions: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Each prediction (by its position, `row`) beside each true box of its class and image."""
    pairs = predictions[PAIR].assign(row=np.arange(len(predictions))).merge(truth, on=PAIR)
    ours = predictions[CORNERS].to_numpy(float)[pairs["row"]]
    return pairs.assign(iou=boxes.iou(ours, pairs[CORNERS].to_numpy(float)))


def score(predictions: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Add each box's IoU under each protocol; it is empty where the protocol does not count the image."""
    counted = truth[~truth.groupby(PAIR)["difficult"].transform("all").astype(bool)]
    hulls = counted.groupby(PAIR, as_index=False).agg({"x0": "min", "y0": "min", "x1": "max", "y1": "max"})
    plain = counted[~(counted["difficult"] | counted["truncated"])]
    scored = predictions.reset_index(drop=True)
    for protocol, targets in zip(PROTOCOLS, (counted, hulls, plain), strict=True):
        iou = _overlaps(scored, targets).groupby("row")["iou"].max()
        # Four decimals, rounded away from 0.5 so that no box changes sides.
        scored[protocol] = np.ceil(iou * 1e4).where(iou > 0.5, np.floor(iou * 1e4)) / 1e4
    return scored


def hits(scored: pd.DataFrame, protocol: str, threshold: float = 0.5) -> pd.Series:
    """100 for a right box and 0 for a wrong one, for the rows that the protocol counts."""
    iou = scored[protocol].dropna()
    return 100.0 * (iou >= threshold if protocol == "union" else iou > threshold)


def corloc(scored: pd.DataFrame, protocol: str, threshold: float = 0.5) -> pd.Series:
    """The percentage of right boxes in each class. Its mean is the figure that papers report."""
    return hits(scored, protocol, threshold).groupby(scored["class"]).mean()


def diagnose(predictions: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """For each box: its `outcome`, and the `size` in pixels of the largest instance in its image."""
    pairs = _overlaps(predictions, truth)
    ours, theirs = predictions[CORNERS].to_numpy(float)[pairs["row"]], pairs[CORNERS].to_numpy(float)
    shared = boxes.overlap(ours, theirs)
    rows = pairs.assign(
        size=boxes.area(theirs), held=shared > 0.5 * boxes.area(theirs), inside=shared > 0.7 * boxes.area(ours)
    ).groupby("row")
    best, held = rows["iou"].max(), rows["held"].sum()
    cases = {
        "right": best > 0.5,
        "elsewhere": best < 0.05,
        "merged": held > 1,
        "part": rows["inside"].any(),
        "loose": held == 1,
    }
    outcome = np.select(list(cases.values()), list(cases), "shifted")
    return pd.DataFrame({"outcome": outcome, "size": rows["size"].max()}, best.index)


def _right(detections: pd.DataFrame, truth: pd.DataFrame) -> np.ndarray:
    """From the highest score down, whether each box is the first on an instance. Those on difficult ones go."""
    ranked = detections.sort_values("score", ascending=False, kind="stable")
    pairs = _overlaps(ranked, truth.assign(instance_id=np.arange(len(truth))))
    matches = pairs[pairs["iou"] > 0.5].sort_values(["row", "iou"]).drop_duplicates("row", keep="last")
    right = np.isin(np.arange(len(ranked)), matches.drop_duplicates("instance_id")["row"])
    return np.delete(right, matches.loc[matches["difficult"], "row"].to_numpy(int))


def average_precision(detections: pd.DataFrame, truth: pd.DataFrame) -> float:
    """AP at IoU 0.5 of one class, over all recall points. Difficult instances count neither way."""
    right = _right(detections, truth)
    precision = right.cumsum() / np.arange(1, len(right) + 1)
    return float(100 * np.maximum.accumulate(precision[::-1])[::-1][right].sum() / (~truth["difficult"]).sum())


def counts(detections: pd.DataFrame, truth: pd.DataFrame) -> np.ndarray:
    """How many boxes are right, how many there are, and how many instances: precision's and recall's terms."""
    right = _right(detections, truth)
    return np.array([right.sum(), len(right), (~truth["difficult"]).sum()])


def jaccard(ours: np.ndarray, true: np.ndarray) -> float:
    """Of two (h, w) masks, in percent. Two empty ones agree."""
    union = np.count_nonzero(ours | true)
    return 100 * np.count_nonzero(ours & true) / union if union else 100.0
