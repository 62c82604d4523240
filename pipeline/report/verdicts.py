"""The papers' claims, each judged from runs. A claim whose variants are not among them is left out."""

import re
from collections.abc import Iterable, Iterator

import pandas as pd

from pipeline.report import analysis, tables
from pipeline.report.analysis import Runs

MARGIN = 2  # points of CorLoc within which a measured figure reproduces a published one
Claim = tuple[str, str, str]  # what is claimed, the verdict, and the evidence


def _holds(holds: object) -> str:
    return "reproduced" if holds else "not reproduced"


def _as_published(runs: Runs, name: str, dataset: str) -> bool:
    """Whether a variant ran on the whole of a paper's data set."""
    return bool(runs[name]) and runs[name].about["request"]["data"] == [[dataset, None]]


def figure(claim: str, runs: Runs, name: str, dataset: str, theirs: pd.Series, protocol: str) -> Iterator[Claim]:
    """Against a published row's mean, or if it has none, the mean of the classes that it gives."""
    if name not in runs:
        return
    published = theirs.get("mean", theirs.mean())
    if not _as_published(runs, name, dataset):
        yield claim, "not run", f"published {published:.1f}"
        return
    by_class = tables.by_seed(runs[name].boxes, protocol).mean()
    measured = by_class.mean() if "mean" in theirs else by_class[theirs.index].mean()
    verdict = "exceeded" if measured > published + MARGIN else _holds(measured >= published - MARGIN)
    yield claim, verdict, f"published {published:.1f}, measured {measured:.1f}"


def beats(claim: str, runs: Runs, name: str, others: Iterable[str], protocol: str) -> Iterator[Claim]:
    """It holds if the whole interval of the lead over the strongest of `others` lies above 0."""
    rivals = [other for other in others if runs.get(other)]
    if runs.get(name) and rivals:
        other = max(rivals, key=lambda rival: tables.corloc(runs[rival], protocol))
        lead, low, high = analysis.lead(runs[name], runs[other], protocol)
        yield claim, _holds(low > 0), f"{name} minus {other}: {lead:+.1f} ({low:+.1f} to {high:+.1f})"


def asoc(runs: Runs, on_voc: bool = True) -> Iterator[Claim]:
    """On each of two sets of sources: ours, and those that the paper could have had."""
    for name, sources in (("asoc", "DINOv2"), ("asoc-vgg16", "VGG-16")):
        if on_voc:
            claim = f"{sources}: its CorLoc on VOC07 (the eleven legible classes)"
            yield from figure(claim, runs, name, "voc07", tables.published_row("asoc-1", "ASOC"), "union")
        else:
            yield from beats(f"{sources}: it beats DDT+ on VGG-16", runs, name, ["ddt-plus"], "union")
        if on_voc and runs.get(name) and runs.get("ddt-plus"):
            gain = 100 * (tables.corloc(runs[name], "union") / max(tables.corloc(runs["ddt-plus"], "union"), 1e-9) - 1)
            evidence = f"{gain:+.0f}% under one protocol, DDT+ on VGG-16"
            yield f"{sources}: it gains at least 10% on DDT+", _holds(gain >= 10), evidence
        inputs = f"{name}-saliency", f"{name}-cosaliency"
        yield from beats(f"{sources}: the mediator beats both of its inputs", runs, name, inputs, "union")
        yield from beats(f"{sources}: the mediator beats a fixed balance", runs, name, [f"{name}-average"], "union")
        if runs.get(name) and "rounds" in runs[name].boxes:
            within = analysis.rounds(runs[name])[["1-2", "3-5"]].sum()
            yield (
                f"{sources}: it usually converges within 3 to 5 rounds",
                _holds(within > 50),
                f"{within:.0f}% of images take at most 5",
            )


def mewc(runs: Runs, on_voc: bool = True) -> Iterator[Claim]:
    if on_voc and "mewc-vgg16" in runs:
        yield from figure(
            "Its CorLoc on VOC07",
            runs,
            "mewc-vgg16",
            "voc07",
            tables.published_row("mewc-3", "MEWC VGG-16"),
            "instance",
        )
        cited = max(row["mean"] for row in tables.published("mewc-3") if not row["method"].startswith("MEWC"))
        verdict = (
            _holds(tables.corloc(runs["mewc-vgg16"]) > cited)
            if _as_published(runs, "mewc-vgg16", "voc07")
            else "not run"
        )
        yield "It beats the methods that it cites", verdict, f"the best of them is published at {cited}"
    if not on_voc:
        yield from beats(
            "It beats earlier co-localization", runs, "mewc-vgg16", ["ddt", "ddt-plus", "scda"], "instance"
        )
    rivals = [f"mewc-vgg16-{solver}" for solver in ("lscc", "lscc-bms", "tbma", "frank-wolfe")]
    yield from beats("CERS is the best of the five solvers", runs, "mewc-vgg16", rivals, "instance")
    yield from beats("CERS beats Frank-Wolfe", runs, "mewc-vgg16", rivals[-1:], "instance")
    yield from beats("Re-ranking by entropy helps", runs, "mewc-vgg16-entropy", ["mewc-vgg16-objectness"], "instance")
    for network, name in (("VGG-16", "mewc-vgg16"), ("the cheaper network", "mewc-resnet18")):
        yield from beats(f"The triplet loss helps {network}", runs, name, [f"{name}-entropy"], "instance")
    yield from beats("VGG-16 beats a cheaper network", runs, "mewc-vgg16", ["mewc-resnet18"], "instance")


def od100(runs: Runs) -> Iterator[Claim]:
    return figure("Its CorLoc on OD100", runs, "asoc", "od100", tables.published_row("asoc-2", "ASOC"), "union")


def youtube(runs: Runs) -> Iterator[Claim]:
    theirs = tables.published_row("mewc-4", "MEWC VGG-16")
    return figure("Its CorLoc on YouTube-Objects v1.0", runs, "mewc-vgg16", "youtube-v1.0", theirs, "instance")


def table(claims: Iterable[Claim], about: str = "") -> pd.DataFrame:
    """Those that match the pattern `about`."""
    return pd.DataFrame(
        [claim for claim in claims if re.search(about, claim[0])], columns=["claim", "verdict", "evidence"]
    )
