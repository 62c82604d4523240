"""`make demo`: the same stages and notebooks on the synthetic sample, in a project of its own."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

PLACE = Path("work/demo")
# The sample is too easy to tell these ablations from the default.
LEFT_OUT = {f"consensus-no-{name}" for name in ("growth", "salience", "sharpening", "splitting", "joining")}
LEFT_OUT |= {"consensus-fit-on-all"}


def copy_project(folder: Path, changes: dict[str, Any]) -> None:
    """Copy the sources, but no results, and change some top-level keys of params.yaml."""
    for name in ("coloc", "pipeline", "notebooks", "data"):
        shutil.rmtree(folder / name, ignore_errors=True)
        shutil.copytree(name, folder / name)
    (folder / ".dvc").mkdir(exist_ok=True)
    for name in ("dvc.yaml", "data.dvc", ".dvcignore", ".dvc/config"):
        shutil.copy(name, folder / name)
    (folder / ".dvc/config.local").write_text("[core]\n    no_scm = true\n")
    (folder / "params.yaml").write_text(
        yaml.safe_dump(yaml.safe_load(Path("params.yaml").read_bytes()) | changes, sort_keys=False)
    )


def main() -> None:
    studies = {"per_class": 8, "strangers": 0.2, "group_sizes": [1, 2, 4], "folders": []}
    consensus = yaml.safe_load(Path("params.yaml").read_bytes())["consensus"]
    consensus["variants"] = {name: entry for name, entry in consensus["variants"].items() if name not in LEFT_OUT}
    data: dict[str, Any] = {"benchmark": "sample", "subset": None, "training": "sample-train", "datasets": {}}
    copy_project(PLACE, data | {"studies": studies, "consensus": consensus})
    if status := subprocess.run(
        [sys.executable, "-m", "dvc", "repro", "notebook", "summary", "tutorial"], cwd=PLACE
    ).returncode:
        sys.exit(status)
    print("\nThe demo ran on the synthetic sample. To read it:")
    print(f"  .venv/bin/jupyter lab {PLACE}/results/notebooks/summary.ipynb")
