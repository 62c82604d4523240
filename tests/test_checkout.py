"""The pipeline in a checkout, beside the committed results."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import archives
from conftest import ROOT
from PIL import Image
from projects import edit, run, snapshot, table


def test_the_other_data_sets_from_a_loopback_server(clone, server, synthetic, monkeypatch, tmp_path_factory):
    """The archives are made up, so the figures mean nothing; they stay in the scratch clone."""
    own = tmp_path_factory.mktemp("own")
    for entry in synthetic["cup"]:
        (own / "cup/masks").mkdir(parents=True, exist_ok=True)
        (mask := Image.new("1", (448, 336))).paste(1, tuple(map(int, entry.labels.boxes[0])))
        mask.save(own / "cup/masks" / Path(shutil.copy(entry.source, own / "cup")).name)
    server.files = archives.od100(synthetic["cat"][:4]) | archives.youtube_v1(synthetic["cat"][:4])
    sources = clone / "data/sources.toml"
    sources.write_text(
        re.sub(r"mirrors = \[.*?\]", f'mirrors = ["{server.url}"]', sources.read_text(), flags=re.DOTALL)
    )
    edit(clone, lambda values: values["datasets"].update(mine={"folder": str(own)}))
    run(clone, "dvc", "repro", "other-notebook@od100", "other-notebook@youtube", "other-localize@mine")
    run(clone, "pipeline", "tables")
    assert table(clone, "asoc-2").loc["ddt", "mean"] > 40 and table(clone, "mewc-4").loc["mewc-vgg16", "mean"] > 40
    assert table(clone, "summary/own-mine").loc["consensus", "cup"] == 100
    assert (clone / "work/figures/asoc-od100.jpg").exists()

    before = snapshot(clone)  # when the data is gone again, the results stay
    shutil.rmtree(Path(os.environ["COLOC_CACHE"], "datasets"))
    monkeypatch.setenv("COLOC_OFFLINE", "1")
    run(clone, "dvc", "repro", "other-localize@od100")
    assert snapshot(clone) == before
    monkeypatch.delenv("COLOC_OFFLINE")  # and it is fetched again, once it can be
    server.requests.clear()
    run(clone, "dvc", "repro", "other-data@od100")
    assert server.requests
    shutil.rmtree(Path(os.environ["COLOC_CACHE"], "datasets"))


def test_an_experiment_is_recorded(clone):
    (clone / ".dvc/config.local").unlink()
    for name in (".gitignore", ".dvc/.gitignore"):
        shutil.copy(ROOT / name, clone / name)
    for step in ("init", "config user.name test", "config user.email test@example.invalid", "add .", "commit -m test"):
        subprocess.run(["git", *step.split()], cwd=clone, check=True, capture_output=True)
    run(clone, "dvc", "exp", "run", "--name", "trial", "-S", "datasets.youtube.version=v2.2", "other-localize@youtube")
    assert "trial" in run(clone, "dvc", "exp", "list").stdout


def test_without_data_nothing_is_lost_and_the_tables_rebuild(clone):
    before = snapshot(clone)
    done = run(clone, "pipeline", "repro", check=False)
    assert done.returncode and "asoc-1   not regenerated: needs voc07" in done.stdout and "make demo" in done.stdout
    assert snapshot(clone) == before
    shutil.rmtree(clone / "results/tables")
    run(clone, "pipeline", "tables")
    assert snapshot(clone) == before
