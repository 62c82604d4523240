"""`make demo`: the same stages and notebooks on the synthetic sample, in a project of its own."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

PLACE = Path("work/demo")
KEPT = {  # of our variants. The sample is too easy to tell the others from the default
    "consensus": ("consensus", "consensus-no-discriminant"),
    "plus": ("consensus-plus",),
}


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
    families = {name: yaml.safe_load(Path("params.yaml").read_bytes())[name] for name in KEPT}
    for name, family in families.items():
        family["variants"] = {variant: family["variants"][variant] for variant in KEPT[name]}
    studies = {
        "per_class": 8,
        "strangers": 0.2,
        "group_sizes": [1, 2, 4],
        "folders": [],
        "draws": 1,
        "label_counts": [1],
    }
    data = {"benchmark": "sample", "subset": None, "training": "sample-train", "heads": ["head"]}
    copy_project(PLACE, families | data | {"datasets": {}, "studies": studies})
    if status := subprocess.run(
        [sys.executable, "-m", "dvc", "repro", "notebook", "summary", "tutorial"], cwd=PLACE
    ).returncode:
        sys.exit(status)
    print("\nThe demo ran on the synthetic sample. To read it:")
    print(f"  .venv/bin/jupyter lab {PLACE}/results/notebooks/summary.ipynb")
