"""Intervals and verdicts, on made-up runs whose spread is known."""

import numpy as np
import pandas as pd
import pytest

from pipeline import store
from pipeline.report import analysis, verdicts


@pytest.fixture
def run_of(tmp_path_factory):
    def make(right):
        """From whether each seed (a row) has each image right."""
        rows = [("cat", image, seed, *[float(hit)] * 2) for (seed, image), hit in np.ndenumerate(right)]
        boxes = pd.DataFrame(rows, columns=["class", "image", "seed", "instance", "union"])
        store.write_table((folder := tmp_path_factory.mktemp("run")) / "boxes.csv.xz", boxes)
        return store.Run(folder, {})

    return make


def test_an_interval_over_images_is_the_binomial_one(run_of):
    lead, low, high = analysis.lead(run_of([np.arange(400) < 200]), run_of(np.zeros((1, 400))), "instance")
    assert lead == 50 and [low, high] == pytest.approx([50 - 1.96 * 2.5, 50 + 1.96 * 2.5], abs=0.6)


def test_a_lead_is_paired_by_image_and_seed(run_of):
    right = np.random.default_rng(0).random((10, 50)) < 0.5
    assert analysis.lead(run_of(right), run_of(right), "instance") == (0, 0, 0)


def test_a_lead_that_the_seeds_explain_is_not_reproduced(run_of):
    """A search boxes all of a video rightly or none of it, so more frames are no more evidence."""
    lucky = np.arange(10) < 6
    runs = {"a": run_of(np.tile(lucky[:, None], 200)), "b": run_of(np.tile(~lucky[:, None], 200))}
    [(_, verdict, evidence)] = verdicts.beats("a beats b", runs, "a", ["b"], "instance")
    assert verdict == "not reproduced" and "+20.0" in evidence


@pytest.mark.parametrize(("right", "verdict"), [(51, "not reproduced"), (70, "reproduced")])
def test_asoc_beats_ddt_only_by_a_clear_lead(run_of, right, verdict):
    runs = {"asoc": run_of([np.arange(100) < right]), "ddt-plus": run_of([np.arange(100) < 50])}
    assert [claim[1] for claim in verdicts.asoc(runs, on_voc=False)] == [verdict]
