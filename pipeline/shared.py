"""The stage that stands for the source files which every method runs.

Other stages depend on its one output. That keeps dvc.lock short, which DVC rewrites after each stage.
"""

import hashlib
from pathlib import Path

import yaml

from coloc.files import staged


def main() -> None:
    paths = yaml.safe_load(Path("dvc.yaml").read_bytes())["stages"]["shared-code"]["deps"]
    with staged(Path("work/shared-code.txt")) as draft:
        draft.write_text("".join(f"{hashlib.sha256(Path(path).read_bytes()).hexdigest()} {path}\n" for path in paths))
