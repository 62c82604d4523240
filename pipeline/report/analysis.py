"""What neither paper shows: intervals, paired leads, the solvers' weights, and the kinds of error."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from coloc import scoring
from pipeline.report import tables
from pipeline.store import Run

SIZES = {"small (under 32 px)": 32**2, "medium (under 96 px)": 96**2, "large": np.inf}
DRAWS, INTERVAL = 1000, (2.5, 97.5)  # of the bootstrap
Runs = Mapping[str, Run]


def _resampled(run: Run, protocol: str) -> np.ndarray:
    """CorLoc on bootstrap samples of the seeds, and of each class's images. Runs on the same images get the same."""
    hits = scoring.hits(run.boxes, protocol).groupby([run.boxes[key] for key in ("class", "image", "seed")]).first()
    if hits.empty:
        return np.full(DRAWS, np.nan)
    seeds = (hits := hits.unstack()).shape[1]
    counts = np.random.default_rng(1).multinomial(seeds, np.full(seeds, 1 / seeds), DRAWS)
    rng, means = np.random.default_rng(0), []
    for _, some in hits.groupby("class"):
        images = rng.integers(len(some), size=(DRAWS, len(some)))
        means.append(np.take_along_axis(counts @ some.to_numpy().T / seeds, images, 1).mean(1))
    return np.mean(means, 0)


def lead(run: Run, other: Run, protocol: str) -> tuple[float, float, float]:
    """How far one method is ahead of another on the same images, with its 95% interval."""
    low, high = np.percentile(_resampled(run, protocol) - _resampled(other, protocol), INTERVAL)
    return tables.corloc(run, protocol) - tables.corloc(other, protocol), low, high


def protocols(runs: Runs) -> pd.DataFrame:
    """Methods under all three protocols, with their intervals."""
    rows = []
    for name, run in runs.items():
        rows.append({"method": name, "supervision": run.about["supervision"]})
        for protocol in scoring.PROTOCOLS if run else ():
            low, high = np.percentile(_resampled(run, protocol), INTERVAL)
            span = "" if np.isnan(low) else f"{low:.1f} to {high:.1f}"
            rows[-1] |= {protocol: tables.corloc(run, protocol), f"{protocol} 95%": span}
        rows[-1] |= {"note": run.note} if run.note else {}
    return pd.DataFrame(rows).round(2)


def ablations(runs: Runs, base: str) -> pd.DataFrame:
    """The variants of one method against its default, on the same images."""
    rows = []
    for name, run in runs.items() if runs.get(base) else ():
        if run and run.about["request"]["method"] == runs[base].about["request"]["method"]:
            change = "{:+.1f} ({:+.1f} to {:+.1f})".format(*lead(run, runs[base], "instance")) if name != base else ""
            strict = scoring.corloc(run.boxes, "instance", 0.75).mean()
            rows.append((name, tables.corloc(run), change, strict, np.mean([*run.about["ap50"].values()])))
    return pd.DataFrame(rows, columns=["method", "CorLoc", "change (95% interval)", "CorLoc at IoU 0.75", "AP50"])


def rounds(run: Run) -> pd.Series:
    """The percentage of images by the rounds that ASOC took."""
    bands = pd.cut(run.boxes["rounds"], [0, 2, 5, 10, 29, np.inf], labels=["1-2", "3-5", "6-10", "11-29", "30 or more"])
    return 100 * bands.value_counts(normalize=True, sort=False)


def of_cliques(runs: Runs) -> Runs:
    """Those that searched a graph."""
    return {
        name: run
        for name, run in runs.items()
        if run and "solver" in (own := run.about["request"]["settings"]) and "k" in own
    }


def searches(runs: Runs) -> pd.DataFrame:
    """Each solver's progress, with `share`: the weight over the heaviest that any found on that graph."""
    parts = []
    for name, run in of_cliques(runs).items():
        graph = {
            key: value
            for key, value in run.about["request"]["settings"].items()
            if key not in ("solver", "steps_per_image", "seeds")
        }
        parts.append(run.table("search").assign(method=name, graph=str(graph)))
    progress = pd.concat(parts)
    return progress.assign(
        share=progress["weight"] / progress.groupby(["graph", "class"])["weight"].transform("max").clip(1)
    )


def cliques(runs: Runs) -> pd.DataFrame:
    """The final clique of each solver, class and seed, with its CorLoc."""
    final = searches(runs).groupby(["method", "seed", "class"], sort=False).last()
    corloc = pd.concat({name: tables.by_seed(run.boxes, "instance").stack() for name, run in of_cliques(runs).items()})
    return final.assign(corloc=corloc.reindex(final.index).to_numpy()).reset_index()


def solvers(runs: Runs) -> pd.DataFrame:
    """Weight and CorLoc, as means over the classes, with their spread over the seeds."""
    if not of_cliques(runs):
        return pd.DataFrame()
    final = cliques(runs).assign(shortfall=lambda table: 1e4 * (1 - table["share"]))
    seeds = (
        final.groupby(["method", "seed"], sort=False)[["weight", "shortfall", "corloc"]]
        .mean()
        .groupby("method", sort=False)
    )
    columns = {
        "CorLoc": seeds["corloc"].mean(),
        "sd of CorLoc": seeds["corloc"].std(),
        "clique weight": seeds["weight"].mean().round().astype(int),
        "sd of weight": seeds["weight"].std().round().astype("Int64"),
        "short of the best, per 10,000": seeds["shortfall"].mean(),
        "worst class, best seed": final.groupby(["method", "class"])["shortfall"].min().groupby("method").max(),
    }
    return pd.DataFrame(columns).round(2).reset_index()


def heavier_is_better(runs: Runs) -> pd.DataFrame:
    """Among pairs of cliques of one graph that differ in weight and in CorLoc: which had the higher CorLoc."""
    if not of_cliques(runs):
        return pd.DataFrame()
    pairs = (
        (final := cliques(runs))
        .merge(final, on=["graph", "class"])
        .query("weight_x > weight_y and corloc_x != corloc_y")
    )
    gap = pd.cut(
        pairs["share_x"] - pairs["share_y"], [0, 1e-3, 1e-2, 1], labels=["under 0.1%", "0.1% to 1%", "over 1%"]
    )
    better = (100.0 * (pairs["corloc_x"] > pairs["corloc_y"])).groupby(gap, observed=True).mean()
    return (
        better.rename("heavier clique has the higher CorLoc, % of pairs")
        .rename_axis("difference in weight")
        .reset_index()
    )


def recall(run: Run) -> pd.Series:
    """The percentage of images with a right box among their first k candidates, as a mean over classes."""
    offered = run.table("candidates")
    ks = range(1, offered["count"].max() + 1)
    return pd.Series({k: 100 * (offered["first_right"] <= k).groupby(offered["class"]).mean().mean() for k in ks})


def errors(run: Run) -> pd.DataFrame:
    """Outcomes by the size of the image's largest instance, as percentages of each size."""
    size = pd.cut(run.boxes["size"], [0, *SIZES.values()], labels=list(SIZES)).astype(str)
    table = 100 * pd.crosstab(size, run.boxes["outcome"], normalize="index", margins=True, margins_name="all")
    table = table.assign(images=pd.concat([size.value_counts(), pd.Series({"all": len(size)})]))
    order = ["images", "right", "part", "merged", "loose", "shifted", "elsewhere"]
    table = table.reindex(index=[*SIZES, "all"], columns=order).dropna(how="all").fillna(0).round(1)
    return table.astype({"images": int}).rename_axis("largest instance").reset_index()


def caught_by_doubt(boxes: pd.DataFrame, share: float = 0.2) -> float:
    """The percentage of all wrong best boxes that lie in the most doubtful `share` of their class's images."""
    wrong = scoring.hits(boxes, "instance") == 0
    rank = boxes.loc[wrong.index].groupby("class")["doubt"].rank(method="first", ascending=False, pct=True)
    return float(100 * (rank[wrong] <= share).mean())


def verdicts(runs: Iterable[Run | None]) -> pd.DataFrame:
    """For each group of some runs: its `corloc`, and `unsure`, which is 100 if the verdict trusts none of its boxes."""
    rows = [
        (corloc, 100.0 * (run.about["verdicts"][name] in ("unsure", "nothing-in-common")))
        for run in runs
        if run
        for name, corloc in scoring.corloc(run.boxes, "instance").items()
    ]
    return pd.DataFrame(rows, columns=["corloc", "unsure"], dtype=float)
