"""The papers' claims and our own targets, each judged from the predictions."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pipeline import params, runs
from pipeline.report import analysis, tables

MARGIN = 2  # points by which a measured CorLoc may fall short of a published one
Claim = tuple[str, bool | None, str]  # what is claimed, whether it holds (None: not run), and the evidence


def published(table: str, method: str) -> pd.Series:
    return pd.Series(tables.published_row(table, method)).drop(["method", "source", "protocol"]).astype(float)


def _reaches(claim: str, figure: float, measured: float) -> Claim:
    if np.isnan(measured):
        return claim, None, f"published {figure:.1f}"
    return claim, measured >= figure - MARGIN, f"published {figure:.1f}, measured {measured:.1f}"


def _beats(claim: str, method: str, others: list[str], protocol: str) -> Claim:
    """It holds if the whole interval of the lead over the strongest of `others` lies above 0."""
    other = max(others, key=lambda name: tables.corloc(name, protocol), default=None)
    if other is None or method not in params.load().variants:
        return claim, None, "its variants are not in params.yaml"
    lead, low, high = analysis.lead(method, other, protocol)
    return claim, low > 0, f"{method} minus {other}: {lead:+.1f} ({low:+.1f} to {high:+.1f})"


def _among(*names: str) -> list[str]:
    return [name for name in names if name in params.load().variants]


def _asoc() -> Iterator[Claim]:
    legible, ours = published("asoc-1", "ASOC"), tables.measured("asoc", "union")
    measured = np.mean([ours.get(name, np.nan) for name in legible.index])
    yield _reaches("Its CorLoc on VOC07 (the eleven legible classes)", legible.mean(), measured)
    gain = 100 * (ours["mean"] / max(tables.corloc("ddt-plus", "union"), 1e-9) - 1)
    yield "It gains at least 10% on DDT+", gain >= 10, f"{gain:+.0f}% under one protocol, but DINOv2 against VGG-16"
    yield _beats("The mediator beats both of its inputs", "asoc", _among("asoc-saliency", "asoc-cosaliency"), "union")
    yield _beats("The mediator beats a fixed balance", "asoc", _among("asoc-average"), "union")
    within = analysis.rounds()[["1-2", "3-5"]].sum()
    yield "It usually converges within 3 to 5 rounds", within > 50, f"{within:.0f}% of images take at most 5"


def _mewc() -> Iterator[Claim]:
    real = tables.benchmark() == "voc07"
    ours = tables.corloc("mewc-vgg16") if real else np.nan
    yield _reaches("Its CorLoc on VOC07", published("mewc-3", "MEWC VGG-16")["mean"], ours)
    cited = max(row["mean"] for row in tables.published("mewc-3") if not row["method"].startswith("MEWC"))
    yield (
        "It beats the methods that it cites",
        ours > cited if real else None,
        f"the best of them is published at {cited}",
    )
    rivals = _among(*(f"mewc-vgg16-{solver}" for solver in ("lscc", "lscc-bms", "tbma", "frank-wolfe")))
    yield _beats("CERS is the best of the five solvers", "mewc-vgg16", rivals, "instance")
    yield _beats("CERS beats Frank-Wolfe", "mewc-vgg16", _among("mewc-vgg16-frank-wolfe"), "instance")
    yield _beats("Re-ranking by entropy helps", "mewc-vgg16-entropy", _among("mewc-vgg16-objectness"), "instance")
    for name, method in (("VGG-16", "mewc-vgg16"), ("the cheaper network", "mewc-resnet18")):
        yield _beats(f"The triplet loss helps {name}", method, _among(f"{method}-entropy"), "instance")
    yield _beats("VGG-16 beats a cheaper network", "mewc-vgg16", ["mewc-resnet18"], "instance")


def _elsewhere(dataset: str, name: str, table: str, row: str, method: str) -> Claim:
    as_published = runs.exists(dataset, method) and not runs.about(dataset, method)["scope"]
    measured = tables.corloc(method, tables.OTHER_DATA[table][1], dataset) if as_published else np.nan
    return _reaches(f"Its CorLoc on {name}", published(table, row)["mean"], measured)


def of(paper: str, about: str = "", more: Sequence[Claim] = ()) -> pd.DataFrame:
    """The verdicts on a paper's claims about VOC07, or on those that match the pattern `about`."""
    rows = [
        (paper, claim, "not run" if holds is None else "reproduced" if holds else "not reproduced", evidence)
        for claim, holds, evidence in [*{"ASOC": _asoc, "MEWC": _mewc}[paper](), *more]
        if re.search(about, claim)
    ]
    return pd.DataFrame(rows, columns=["paper", "claim", "verdict", "evidence"])


def claims() -> pd.DataFrame:
    od100 = _elsewhere("od100", "OD100", "asoc-2", "ASOC", "asoc")
    youtube = _elsewhere("youtube", "YouTube-Objects v1.0", "mewc-4", "MEWC VGG-16", "mewc-vgg16")
    return pd.concat([of("ASOC", more=[od100]), of("MEWC", more=[youtube])])


def targets() -> pd.DataFrame:
    """What we set out to reach with Consensus."""
    table = tables.build("beyond").set_index("method")
    value = table["mean"].to_dict() | {"weakest": table.loc["consensus"].iloc[2 : table.columns.get_loc("mean")].min()}
    goals = [
        ("CorLoc, all images", "consensus", ">=", 77),
        ("CorLoc, the untuned half", "consensus-untuned-half", ">=", 77),
        ("CorLoc, the further aim", "consensus", ">=", 80),
        ("CorLoc, the weakest class", "weakest", ">=", 50),
        ("CorLoc, three animal classes outside VOC and COCO", "photos-consensus", ">=", 90),
        ("CorLoc, the same in groups of five", "photos-consensus-groups-of-5", ">=", 86),
        ("CorLoc, three video sequences", "video-consensus", ">=", 90),
        ("CorLoc of consensus-detector", "consensus-detector", ">=", 92),
        ("Strangers called absent, %", "strangers-called-absent", ">=", 90),
        ("Their neighbours called absent, %", "holders-called-absent", "<=", 5),
        ("Called absent with no strangers, %", "consensus-called-absent", "<=", 5),
        ("AP50 of all instances", "consensus-all-instances", ">=", 55),
    ]
    rows = []
    for measure, key, sign, goal in goals:
        reached = value.get(key, np.nan)
        met = reached >= goal if sign == ">=" else reached <= goal
        rows.append(
            (measure, f"{sign} {goal}", reached, "not run" if np.isnan(reached) else "met" if met else "missed")
        )
    return pd.DataFrame(rows, columns=["measure", "target", "measured", "verdict"])
