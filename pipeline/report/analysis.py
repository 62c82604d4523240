"""What neither paper shows."""

import numpy as np
import pandas as pd

from coloc import scoring
from pipeline import params, runs
from pipeline.report import tables

SIZES = {"small (under 32 px)": 32**2, "medium (under 96 px)": 96**2, "large": np.inf}


def read(method: str, part: str = "boxes") -> pd.DataFrame:
    return runs.read(tables.benchmark(), method, part)


def _hits(method: str, protocol: str) -> pd.Series:
    """By class and image, averaged over seeds."""
    boxes = read(method)
    return scoring.hits(boxes, protocol).groupby([boxes["class"], boxes["image"]]).mean()


def interval(values: pd.Series) -> np.ndarray:
    """The 95% bootstrap interval of the mean over classes, drawing images within each class."""
    rng = np.random.default_rng(0)
    draws = [rng.choice(some.to_numpy(), (1000, len(some))).mean(1) for _, some in values.groupby("class")]
    return np.percentile(np.mean(draws, 0), [2.5, 97.5])


def lead(method: str, other: str, protocol: str) -> tuple[float, float, float]:
    """How far one method is ahead of another on the same images, with its interval."""
    difference = _hits(method, protocol) - _hits(other, protocol)
    low, high = interval(difference)
    return float(difference.groupby("class").mean().mean()), low, high


def protocols(methods: list[str] | None = None) -> pd.DataFrame:
    """Methods under all three protocols, with their intervals."""
    rows = []
    for method in methods or params.load().variants:
        rows.append({"method": method, "supervision": tables.supervision(method)})
        for protocol in scoring.PROTOCOLS:
            hits = _hits(method, protocol)
            rows[-1] |= {
                protocol: hits.groupby("class").mean().mean(),
                f"{protocol} 95%": "{:.1f} to {:.1f}".format(*interval(hits)),
            }
    return pd.DataFrame(rows).round(2)


def ablations() -> pd.DataFrame:
    """Each variant of Consensus against the default, on the same images."""
    rows = []
    for name in tables.family("consensus"):
        change = "{:+.1f} ({:+.1f} to {:+.1f})".format(*lead(name, "consensus", "instance"))
        strict = scoring.corloc(read(name), "instance", 0.75).mean()
        rows.append((name, tables.corloc(name), change if name != "consensus" else "", strict))
    return pd.DataFrame(rows, columns=["method", "CorLoc", "change (95% interval)", "CorLoc at IoU 0.75"])


def rounds() -> pd.Series:
    """The percentage of images by the rounds that ASOC took."""
    bands = pd.cut(
        read("asoc")["rounds"], [0, 2, 5, 10, 29, np.inf], labels=["1-2", "3-5", "6-10", "11-29", "30 or more"]
    )
    return 100 * bands.value_counts(normalize=True, sort=False)


def searches() -> pd.DataFrame:
    """Each solver's progress, with `share`: the weight over the heaviest that any found in that class."""
    progress = pd.concat(read(name, "search").assign(method=name) for name in tables.solver_variants())
    return progress.assign(share=progress["weight"] / progress.groupby("class")["weight"].transform("max").clip(1))


def cliques() -> pd.DataFrame:
    """The final clique of each solver, class and seed, with its CorLoc."""
    final = searches().groupby(["method", "seed", "class"], sort=False).last()
    corloc = pd.concat({name: tables.by_seed(read(name), "instance").stack() for name in tables.solver_variants()})
    return final.assign(corloc=corloc.reindex(final.index).to_numpy()).reset_index()


def solvers() -> pd.DataFrame:
    """Weight and CorLoc, as means over the classes, with their spread over the seeds."""
    final = cliques().assign(shortfall=lambda table: 1e4 * (1 - table["share"]))
    seeds = (
        final.groupby(["method", "seed"], sort=False)[["weight", "shortfall", "corloc"]]
        .mean()
        .groupby("method", sort=False)
    )
    columns = {
        "clique weight": seeds["weight"].mean().round().astype(int),
        "sd of weight": seeds["weight"].std().round().astype("Int64"),
        "short of the best, per 10,000": seeds["shortfall"].mean(),
        "worst class, best seed": final.groupby(["method", "class"])["shortfall"].min().groupby("method").max(),
        "CorLoc": seeds["corloc"].mean(),
        "sd of CorLoc": seeds["corloc"].std(),
    }
    return pd.DataFrame(columns).round(2).reset_index()


def heavier_is_better() -> pd.Series:
    """Among pairs of cliques of one graph that differ in weight and in CorLoc: which had the higher CorLoc."""
    pairs = (final := cliques()).merge(final, on="class").query("weight_x > weight_y and corloc_x != corloc_y")
    gap = pd.cut(
        pairs["share_x"] - pairs["share_y"], [0, 1e-3, 1e-2, 1], labels=["under 0.1%", "0.1% to 1%", "over 1%"]
    )
    better = (100.0 * (pairs["corloc_x"] > pairs["corloc_y"])).groupby(gap, observed=True).mean()
    return better.rename("heavier clique has the higher CorLoc, % of pairs").rename_axis("difference in weight")


def recall(method: str) -> pd.Series:
    """The percentage of images with a right box among their first k candidates, as a mean over classes."""
    offered = read(method, "candidates")
    ks = range(1, offered["count"].max() + 1)
    return pd.Series({k: 100 * (offered["first_right"] <= k).groupby(offered["class"]).mean().mean() for k in ks})


def errors(method: str) -> pd.DataFrame:
    """Outcomes by the size of the image's largest instance, as percentages of each size."""
    boxes = read(method)
    size = pd.cut(boxes["size"], [0, *SIZES.values()], labels=list(SIZES)).astype(str)
    table = 100 * pd.crosstab(size, boxes["outcome"], normalize="index", margins=True, margins_name="all")
    table = table.assign(images=pd.concat([size.value_counts(), pd.Series({"all": len(size)})]))
    order = ["images", "right", "part", "merged", "loose", "shifted", "elsewhere"]
    return (
        table.reindex(index=[*SIZES, "all"], columns=order)
        .dropna(how="all")
        .fillna(0)
        .round(1)
        .rename_axis("largest instance")
        .reset_index()
    )
