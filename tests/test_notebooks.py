"""The notebooks, run by hand."""

import json
import shutil

import pandas as pd
import pytest
from conftest import ROOT
from projects import edit, run, snapshot, table

from coloc.errors import ColocError
from coloc.parallel import each
from pipeline import render, runs

NOTEBOOKS = sorted(path.name for path in ROOT.glob("notebooks/*.ipynb"))


def by_hand(folder, notebook, /, check=True, **parameters):
    return run(folder, "papermill", notebook, "-", "-y", json.dumps(parameters), check=check)


def test_each_runs_from_its_own_folder_with_no_data_and_writes_only_under_work(clone):
    def outside_work():
        return {path for path in clone.rglob("*") if not {"work", "__pycache__"} & {*path.relative_to(clone).parts}}

    before = snapshot(clone), outside_work()
    each(lambda name: by_hand(clone / "notebooks", name), NOTEBOOKS)
    by_hand(clone / "results/notebooks", "mewc.ipynb")
    assert (snapshot(clone), outside_work()) == before
    for name in (name for name in render.TABLES.values() if name != "summary"):
        made = pd.read_csv(clone / f"work/notebooks/tables/{name}.csv", index_col="method")
        assert sorted(made["mean"].dropna().items()) == sorted(table(clone, name)["mean"].dropna().items()), name


def test_a_variant_through_papermill_is_a_row_with_its_own_figure(clone):
    variants = {"mewc-vgg16": {"seeds": 1}, "first-box": {"k": 1, "triplet": False, "seeds": 1}}
    by_hand(clone, "notebooks/mewc-solvers.ipynb", dataset="sample", variants=variants, output="work/mine")
    made = pd.read_csv(clone / "work/mine/tables/mewc-1.csv", index_col="method")
    assert list(made.index) == list(variants) and made.loc["first-box", "cat"] < made.loc["mewc-vgg16", "cat"]


@pytest.mark.parametrize("change", [{"subset": 60}, {"mewc": {"k": 7}}])
def test_other_settings_or_images_never_show_the_stored_run(clone, monkeypatch, change):
    monkeypatch.chdir(clone)
    assert runs.of({"mewc-vgg16": {}}, "mewc", "voc07")["mewc-vgg16"].current
    edit(clone, lambda values: values["mewc"]["defaults"].update(change.get("mewc", {})))
    with pytest.raises(ColocError, match='VOCtrainval.*dataset = "sample"'):
        runs.of({"mewc-vgg16": {}}, "mewc", "voc07", change.get("subset"))


def test_a_run_that_earlier_code_made_is_marked(clone):
    with (clone / "coloc/methods/asoc.py").open("a") as file:
        file.write("CHANGED = 1\n")
    shutil.rmtree(clone / "results/tables")
    run(clone, "pipeline", "tables")
    notes = table(clone, "asoc-1")["note"]
    assert notes["asoc"] == "made by earlier code" and pd.isna(notes["ddt"])


@pytest.mark.parametrize(
    ("variants", "dataset", "message"),
    [({"a": {"solvr": 1}}, "sample", "valid ones are .*solver"), ({"a": {}}, "vco", "valid ones are voc07, sample")],
)
def test_a_wrong_parameter_names_the_valid_ones(monkeypatch, variants, dataset, message):
    monkeypatch.chdir(ROOT)
    with pytest.raises(ColocError, match=message):
        runs.of(variants, "mewc", dataset)


def test_the_tutorial_on_photos_with_nothing_in_common(clone, voc):
    (folder := clone / "work/mine").mkdir(parents=True)
    for name, entries in voc.items():
        shutil.copy(entries[-1].source, folder / f"{name}.jpg")
    assert (
        "no concept to save"
        in by_hand(clone / "notebooks", "your-own-photos.ipynb", folder=str(folder)).stdout.split('"stream"')[-1]
    )


def test_source_notebooks_have_no_outputs():
    cells = [cell for path in ROOT.glob("notebooks/*.ipynb") for cell in json.loads(path.read_text())["cells"]]
    assert cells and not any(cell.get("outputs") for cell in cells)
