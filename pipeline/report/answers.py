"""The sentences with which the notebooks answer their questions. Every figure in them is computed."""

from pipeline.report import analysis, export, tables, verdicts


def _scoped(text: str) -> str:
    note = export.scope(tables.benchmark())
    return f"Measured on {note}. {text}" if note else text


def mewc() -> str:
    theirs, ours = verdicts.published("mewc-3", "MEWC VGG-16")["mean"], tables.measured("mewc-vgg16", "instance")
    return _scoped(
        f"With VGG-16, the paper reports a CorLoc of **{theirs}**. We measure **{ours['mean']:.1f}**, with a standard "
        f"deviation of {ours['sd']:.2f} over the seeds. Both rest on a detector trained with COCO's boxes, and COCO "
        "holds every class of VOC."
    )


def solvers() -> str:
    corloc = analysis.solvers().set_index("method")["CorLoc"]
    return _scoped(
        f"On the same graphs, the solver moves CorLoc from **{corloc.min():.1f}** (`{corloc.idxmin()}`) to "
        f"**{corloc.max():.1f}** (`{corloc.idxmax()}`). The paper's choice, CERS, gives {corloc['mewc-vgg16']:.1f}."
    )


def _comparison() -> str:
    return (
        f"Without labels, Consensus reaches a CorLoc of **{tables.corloc('consensus'):.1f}** under the `instance` "
        f"protocol. ASOC reaches {tables.corloc('asoc'):.1f}, and MEWC, with COCO's boxes, "
        f"{tables.corloc('mewc-vgg16'):.1f}."
    )


def consensus() -> str:
    return _scoped(f"{_comparison()} The table holds it to the targets that we set.")


def summary() -> str:
    tested = verdicts.claims().query("verdict != 'not run'")
    counts = (tested["verdict"] == "reproduced").groupby(tested["paper"]).agg(["sum", "size"])
    scores = " and ".join(f"**{held} of {tried}** for {paper}" for paper, held, tried in counts.itertuples())
    return _scoped(f"Of the claims that we could test, {scores} reproduce. {_comparison()}")
