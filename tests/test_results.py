"""What is committed agrees with itself: the README, the tables, the predictions and the shipped constants."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from coloc.methods import METHODS

ROOT = Path(__file__).parents[1]
PROTOCOLS = pd.read_csv(ROOT / "results/tables/summary/protocols.csv", index_col="method")


def test_the_readmes_figures():
    rows = re.findall(
        r"^\| `([\w-]+)`[^|]*\| [^|]+ \| \**([\d.]+)\** \|", (ROOT / "README.md").read_text(), re.MULTILINE
    )
    assert len(rows) >= 6
    for method, figure in rows:
        assert float(figure) == pytest.approx(PROTOCOLS.loc[method, "instance"], abs=0.0501), method


@pytest.mark.parametrize("method", sorted({*METHODS} - {"whole-image"}))
def test_the_plain_predictions_give_the_tables_figure(method):
    boxes = pd.read_csv(ROOT / f"results/predictions/voc07/{method}.csv")
    table = pd.read_csv(
        ROOT / f"results/tables/{'beyond' if 'consensus' in method else 'mewc-3'}.csv", index_col="method"
    )
    iou = boxes[protocol := table.loc[method, "protocol"]].dropna()
    right = iou >= 0.5 if protocol == "union" else iou > 0.5
    assert len(boxes) == 7306
    assert 100 * right.groupby(boxes["class"]).mean().mean() == pytest.approx(
        table.loc[method, "first_seed"], abs=0.006
    )


def test_the_shipped_constants_are_the_pipelines():
    """Up to another machine's rounding. An embedding counts by the dot products that it gives."""
    assert (ROOT / "coloc/constants/head.safetensors").read_bytes() == (
        ROOT / "results/constants/head.safetensors"
    ).read_bytes()
    for path in [*ROOT.glob("coloc/constants/*.txt"), *ROOT.glob("coloc/constants/*.npy")]:
        load = np.loadtxt if path.suffix == ".txt" else lambda file: (w := np.load(file).astype(float)) @ w.T
        shipped, made = load(path), load(ROOT / "results/constants" / path.name)
        assert np.linalg.norm(shipped - made) < 0.1 * np.linalg.norm(made), path.name


def test_no_committed_run_was_made_by_earlier_code():
    assert not [path for path in ROOT.glob("results/tables/**/*.md") if "earlier code" in path.read_text()]


def test_a_missing_cell_is_empty():
    assert not [path for path in ROOT.glob("results/tables/**/*.*") if re.search(r"\b(nan|None)\b", path.read_text())]


def test_links_in_the_docs():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
