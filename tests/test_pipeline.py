"""The pipeline end to end, through DVC, on the synthetic sample."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from PIL import Image
from projects import edit, run, snapshot, table

import coloc
from coloc.backbones.runner import Photo
from coloc.errors import ColocError
from coloc.methods import asoc
from coloc.methods.consensus import motion
from coloc.scoring import CORNERS
from pipeline import code, params

TEXT = (ROOT / "params.yaml").read_bytes()


@pytest.fixture
def demo(project, tmp_path_factory):
    """A copy of the project in which the demo has run, to change."""
    return shutil.copytree(project, tmp_path_factory.mktemp("changed") / "demo")


def stages(folder, *targets):
    """Run DVC, and return the stages that had to run."""
    return set(re.findall("Running stage '(.*)'", run(folder, "dvc", "repro", *targets).stdout)) - {"shared-code"}


def test_the_demo(project):
    measured = table(project, "mewc-3").query("source == 'measured'")
    assert measured["note"].str.contains("synthetic").all()
    assert measured.loc["mewc-vgg16", "mean"] > 60 > measured.loc["whole-image", "mean"]
    ours = table(project, "beyond")
    assert ours.loc["consensus", "mean"] > 90
    assert ours.loc["consensus-plus", ["astronaut", "cat"]].min() > 90  # it boxes the cup without its saucer
    assert table(project, "labels").loc["sample-1-labelled", ["astronaut", "cat"]].min() > 90
    for path in (project / "results/notebooks").iterdir():
        assert str(project) not in path.read_text() and '"stderr"' not in path.read_text()


def test_a_forced_rerun_changes_no_byte(demo):
    before = snapshot(demo)
    stages(demo, "--force", "--single-item", "mewc@sample-mewc-vgg16", "plus@sample-consensus-plus", "notebook@mewc")
    assert snapshot(demo) == before


@pytest.mark.parametrize(
    ("arguments", "watched"),
    [
        ("localize sample asoc-vgg16", "variants/asoc-vgg16"),
        ("localize sample mewc-vgg16", "variants/mewc-vgg16"),
        ("localize sample consensus-plus", "variants/consensus-plus"),
        ("constants sample-train", "constants"),
        ("study classes", "studies/classes"),
    ],
)
def test_a_stage_depends_on_every_file_that_it_runs(demo, arguments, watched):
    ran = run(demo, "traced", *arguments.split(), PYTHONPATH=str(ROOT / "tests")).stdout.splitlines()[-1].split()
    assert len(ran) > 10
    assert not {*ran} - {"coloc/methods/__init__.py", *(demo / f"work/code/{watched}.txt").read_text().split()}


def test_code_reruns_the_stages_that_use_it_and_a_comment_none(demo):
    targets = "baselines@sample-scda", "baselines@sample-whole-image"
    with (demo / "coloc/images.py").open("a") as file:
        file.write("# a comment\n")
    assert stages(demo, *targets) == set()
    with (demo / "coloc/methods/ddt.py").open("a") as file:
        file.write("CHANGED = 1\n")
    assert stages(demo, *targets) == {"baselines@sample-scda"}


def test_a_digest_follows_statements_but_not_their_layout_or_types(tmp_path, monkeypatch):
    def digest(text):
        (tmp_path / "coloc.py").write_text(text)
        code._read.cache_clear()
        return code.digest(["coloc"])

    monkeypatch.setattr(code, "ROOT", tmp_path)
    plain = digest("def f(x): return x + 1")
    assert digest('def f(x: "Box") -> int:\n    """Adds."""\n    return (\n        x + 1  # one\n    )') == plain
    assert digest("def f(x): return x + 2") != plain != digest("def f(x=0): return x + 1")


def test_a_writer_counts_only_for_code_that_uses_it(tmp_path, monkeypatch):
    def digests(writer):
        (tmp_path / "coloc/formats/kind.py").write_text(f"def read(): return 1\ndef write(): return {writer}")
        code._read.cache_clear()
        return code.digest(["coloc.reading"]), code.digest(["coloc.writing"])

    monkeypatch.setattr(code, "ROOT", tmp_path)
    (tmp_path / "coloc/formats").mkdir(parents=True)
    (tmp_path / "coloc/reading.py").write_text("from coloc.formats import kind\nkind.read()")
    (tmp_path / "coloc/writing.py").write_text("from coloc.formats import kind\nkind.write()")
    before, after = digests(1), digests(2)
    assert before[0] == after[0] and before[1] != after[1]


def test_still_images_need_none_of_the_code_for_motion(synthetic, monkeypatch):
    monkeypatch.setattr(motion, "saliency", None)
    scores = np.ones((3, 4))
    assert motion.favour(scores, None) is scores
    assert coloc.localize([entry.source for entry in synthetic["cat"]], masks=True).verdict == "shared"


def test_new_variants_and_others_boxes_become_rows(demo, synthetic, tmp_path):
    entries = [entry for some in synthetic.values() for entry in some]
    for entry in entries:
        (perfect := Image.new("L", (448, 336))).paste(255, tuple(map(int, entry.labels.boxes[0])))
        perfect.save(tmp_path / f"{entry.image}.png")
    rows = [(e.group, e.image, *(e.labels.boxes[0] if e.group != "cup" else [0, 0, 5, 5])) for e in entries]
    pd.DataFrame(rows, columns=["class", "image", *CORNERS]).to_csv(demo / "theirs.csv", index=False)
    new = {"asoc-own": {"saliency": str(tmp_path), "cosaliency": str(tmp_path), "solver": "cvxpy", "tolerance": "1e-3"}}
    edit(demo, lambda values: values["asoc"]["variants"].update(new))
    edit(demo, lambda values: values["mewc"]["variants"].update({"mewc-vgg16-k5": {"k": 5, "margin": 0.5}}))
    edit(demo, lambda values: values["external"].update(theirs={"boxes": "theirs.csv", "supervision": "all <of> it"}))
    ran = {stage for stage in stages(demo, "notebook@asoc", "notebook@mewc-graphs") if "notebook" not in stage}
    assert ran == {"asoc@sample-asoc-own", "mewc@sample-mewc-vgg16-k5", "external@sample"}
    assert table(demo, "asoc-1").loc[["asoc-own", "theirs"], "mean"].tolist() == [100, 66.67]
    assert (
        "mewc-vgg16-k5" in table(demo, "mewc-2").index
        and "all \\<of> it" in (demo / "results/tables/asoc-1.md").read_text()
    )
    Image.new("L", (9, 9)).save(tmp_path / "cup-0.png")
    assert stages(demo, "asoc@sample-asoc-own") == {"asoc@sample-asoc-own"}


def test_the_docs_new_method_runs_in_the_command_and_the_tables(demo):
    source, line = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)[:2]
    (demo / "coloc/methods/likest.py").write_text(source)
    registry = demo / "coloc/methods/__init__.py"
    registry.write_text(registry.read_text().replace('    "whole-image"', f'    {line.strip()}\n    "whole-image"'))
    script = "from coloc.cli import main; main('localize work/datasets/sample/cat -o a.csv --method likest'.split())"
    run(demo, "timeit", "-n1", "-r1", script)
    assert len(pd.read_csv(demo / "a.csv")) == 8
    edit(demo, lambda values: values["baselines"]["variants"].update(likest={"method": "likest"}))
    stages(demo, "--single-item", "shared-code", "baselines@sample-likest", "notebook@asoc")
    assert table(demo, "asoc-1").loc["likest", "mean"] > 30


@pytest.mark.parametrize(("image", "file"), [("a.v2", "a.v2.png"), ("cup/a.v2.JPG", "cup/a.v2.png"), ("b", "b.bmp")])
def test_a_map_is_found_whatever_the_images_id(tmp_path, image, file):
    (tmp_path / "cup").mkdir()
    for name in ("a.png", file):
        (tmp_path / name).touch()
    assert asoc.own_map(tmp_path, Photo(None, name=image, folder="cup")) == tmp_path / file


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"{solver: lscc}", b"{solvr: lscc}", "mewc-vgg16-lscc.solvr: unknown key; the valid ones are .*solver"),
        (b"{solver: lscc}", b"{solver: lsc}", "'cers', 'lscc'"),
        (b"nms: 0.5", b"nms: 5", "mewc.defaults.nms: .*less than or equal to 1"),
        (b"saliency: attention", b"saliency: atention", "attention or scda, or a folder"),
        (b"subset:", b"subste:", "subste: unknown key.*subset"),
        (b"    nms: 0.5\n", b"    nms: 0.5\n    nms: 0.6\n", "line \\d+: .*duplicate key"),
        (b"[asoc, scda", b"[asok, scda", "unknown 'asok'"),
    ],
)
def test_mistakes_in_params_are_named(old, new, message):
    with pytest.raises(ColocError, match=message):
        params.parse(TEXT.replace(old, new))


def test_params_as_windows_saves_them():
    assert params.parse(b"\xef\xbb\xbf\r\n" + TEXT.replace(b"\n", b"\r\n\r\n")) == params.parse(TEXT)
