"""Copies of the project to run the pipeline in."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import yaml


def run(folder, *arguments, check=True, **variables):
    environment = os.environ | variables | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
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
