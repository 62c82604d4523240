"""The pipeline end to end, through DVC, on the synthetic sample."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import archives
import pandas as pd
import pytest
import yaml
from PIL import Image

from coloc.errors import ColocError
from coloc.parallel import each
from coloc.settings import Asoc
from pipeline import demo, localize, params

ROOT = Path(__file__).parents[1]
TEXT = (ROOT / "params.yaml").read_bytes()


def run(folder, *arguments, check=True):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, "-m", *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


def snapshot(folder):
    return {path: path.read_bytes() for path in (folder / "results").rglob("*") if path.is_file()}


def edit(folder, change):
    values = yaml.safe_load((folder / "params.yaml").read_bytes())
    change(values)
    (folder / "params.yaml").write_text(yaml.safe_dump(values, sort_keys=False))


def table(folder, name):
    return pd.read_csv(folder / "results/tables" / f"{name}.csv", index_col="method")


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """The project as a user checks it out."""
    monkeypatch.chdir(ROOT)
    demo.copy_project(tmp_path, {})
    shutil.copytree("results", tmp_path / "results")
    shutil.copy("dvc.lock", tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Where the demo has run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        demo.copy_project(folder := tmp_path_factory.mktemp("demo"), {})
    assert "summary.ipynb" in run(folder, "pipeline", "demo").stdout.splitlines()[-1]
    assert not (folder / "results").exists()
    return folder / demo.PLACE


def test_the_demo(project):
    measured = table(project, "mewc-3").query("source == 'measured'")
    assert measured["note"].str.contains("synthetic").all()
    assert measured.loc["mewc-vgg16", "mean"] > 60 > measured.loc["whole-image", "mean"]
    assert table(project, "beyond").loc["consensus", "mean"] > 90
    for path in (project / "results/notebooks").iterdir():
        assert str(project) not in path.read_text() and '"stderr"' not in path.read_text()


def test_a_forced_rerun_changes_no_byte(project):
    before = snapshot(project)
    run(
        project,
        "dvc",
        "repro",
        "--force",
        "--single-item",
        "mewc@sample-mewc-vgg16",
        "consensus@sample-consensus",
        "notebook@mewc",
    )
    assert snapshot(project) == before


def test_renders_may_overlap(project):
    before, names = snapshot(project), ("mewc-solvers", "mewc-graphs")
    each(lambda name: run(project, "pipeline", "render", name), names)
    assert snapshot(project) == before


def test_new_variants_run_alone_and_become_rows(project, synthetic, tmp_path):
    for entry in (entry for entries in synthetic.values() for entry in entries):
        (perfect := Image.new("L", (448, 336))).paste(255, tuple(map(int, entry.labels[0][1:5])))
        perfect.save(tmp_path / f"{entry.image}.png")
    new = {"asoc-own": {"saliency": str(tmp_path), "cosaliency": str(tmp_path), "solver": "cvxpy", "tolerance": "1e-3"}}
    edit(project, lambda values: values["asoc"]["variants"].update(new))
    edit(project, lambda values: values["mewc"]["variants"].update({"mewc-vgg16-k5": {"k": 5, "margin": 0.5}}))
    out = run(project, "dvc", "repro", "notebook@asoc", "notebook@mewc-graphs").stdout
    ran = {line.split("'")[1] for line in out.splitlines() if line.startswith("Running stage")}
    assert ran == {"asoc@sample-asoc-own", "mewc@sample-mewc-vgg16-k5", "notebook@asoc", "notebook@mewc-graphs"}
    assert table(project, "asoc-1").loc["asoc-own", "mean"] == 100 and "mewc-vgg16-k5" in table(project, "mewc-2").index


def test_a_change_to_shared_code_reruns_a_method(project):
    with (project / "coloc/boxes.py").open("a") as file:
        file.write("# changed\n")
    assert "Running stage 'baselines@sample-scda'" in run(project, "dvc", "repro", "baselines@sample-scda").stdout


@pytest.mark.parametrize(("image", "file"), [("a.v2", "a.v2.png"), ("cup/a.v2.JPG", "cup/a.v2.png"), ("b", "b.bmp")])
def test_a_map_is_found_whatever_the_images_id(tmp_path, image, file):
    (tmp_path / "cup").mkdir()
    for name in ("a.png", file):
        (tmp_path / name).touch()
    assert localize._own_maps(Asoc(saliency=str(tmp_path)), "cup", [image]) == [{"saliency": tmp_path / file}]


def test_the_other_data_sets_from_a_loopback_server(clone, server, synthetic, monkeypatch, tmp_path_factory):
    """The archives are made up, so the figures mean nothing; they stay in the scratch clone."""
    own = tmp_path_factory.mktemp("own")
    for entry in synthetic["cup"]:
        (own / "cup/masks").mkdir(parents=True, exist_ok=True)
        (mask := Image.new("1", (448, 336))).paste(1, tuple(map(int, entry.labels[0][1:5])))
        mask.save(own / "cup/masks" / Path(shutil.copy(entry.path, own / "cup")).name)
    server.files = archives.od100(synthetic["cat"][:4]) | archives.youtube_v1(synthetic["cat"][:4])
    (clone / "data/sources.toml").write_text(
        "".join(f'["{name}"]\nmirrors = ["{server.url}"]\n' for name in ("od100", "youtube-v1.0"))
    )
    edit(clone, lambda values: values["datasets"].update(mine={"folder": str(own)}))
    run(clone, "dvc", "repro", "other-notebook", "other-localize@mine")
    run(clone, "pipeline", "tables")
    assert table(clone, "asoc-2").loc["ddt", "mean"] > 40 and table(clone, "mewc-4").loc["mewc-vgg16", "mean"] > 40
    assert table(clone, "summary/own-mine").loc["consensus", "cup"] == 100
    assert (clone / "work/figures/asoc-od100.jpg").exists()

    before = snapshot(clone)  # when the data is gone again, the results stay
    shutil.rmtree(Path(os.environ["COLOC_CACHE"], "datasets"))
    monkeypatch.setenv("COLOC_OFFLINE", "1")
    run(clone, "dvc", "repro", "other-localize@od100")
    assert snapshot(clone) == before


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


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"{solver: lscc}", b"{solvr: lscc}", "mewc-vgg16-lscc.solvr: unknown key; the valid ones are .*solver"),
        (b"{solver: lscc}", b"{solver: lsc}", "'cers', 'lscc'"),
        (b"nms: 0.5", b"nms: 5", "mewc.defaults.nms: .*less than or equal to 1"),
        (b"saliency: attention", b"saliency: atention", "attention or scda, or a folder"),
        (b"subset:", b"subste:", "subste: unknown key.*subset"),
        (b"[asoc, scda", b"[asok, scda", "unknown 'asok'"),
    ],
)
def test_mistakes_in_params_are_named(old, new, message):
    with pytest.raises(ColocError, match=message):
        params.parse(TEXT.replace(old, new))


def test_params_as_windows_saves_them():
    assert params.parse(b"\xef\xbb\xbf\r\n" + TEXT.replace(b"\n", b"\r\n\r\n")) == params.parse(TEXT)


def test_source_notebooks_have_no_outputs():
    cells = [cell for path in ROOT.glob("notebooks/*.ipynb") for cell in json.loads(path.read_text())["cells"]]
    assert cells and not any(cell.get("outputs") for cell in cells)
