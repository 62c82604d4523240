"""Inputs and stopwatches."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline import data, demo

COLOC = Path(sys.executable).with_name("coloc")
Rows = Iterator[dict[str, Any]]


def voc(group: str | None = None) -> list[Path]:
    """The images of a class, or all; the last first, since those played no part in tuning."""
    return sorted({Path(str(entry.source)) for entry in data.load("voc07").entries if group in (None, entry.group)})[
        ::-1
    ]


@contextmanager
def folder_of(paths: Sequence[Path]) -> Iterator[Path]:
    """Links to the images, in `data/images` of a scratch folder."""
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "data", "images")).mkdir(parents=True)
        for path in paths:
            (folder / path.name).symlink_to(path.resolve())
        yield folder


def seconds(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def process(*command: object, **options: Any) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a whole process."""
    start = time.perf_counter()
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL, **options) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def localize(folder: Path, *options: str, out: str = "boxes.csv") -> tuple[float, float]:
    return process(COLOC, "localize", folder, "-o", folder.parents[1] / out, "--overwrite", *options)


def project_for(folder: Path) -> Path:
    """A copy of the pipeline, with the folder as a data set of one class. One made-up label makes it valid."""
    next(folder.iterdir()).with_suffix(".txt").write_text("0 0.5 0.5 1 1")
    demo.copy_project(project := folder.parents[1] / "project", {"datasets": {"timed": {"folder": str(folder.parent)}}})
    process(sys.executable, "-m", "pipeline", "data", "timed", cwd=project)
    return project


def stage(project: Path, variant: str, cached: bool) -> float:
    """The seconds of a variant's stage in such a copy."""
    cache = {} if cached else {"COLOC_CACHE": str(project / "cache" / variant)}
    command = sys.executable, "-m", "pipeline", "localize", "timed", variant
    return process(*command, cwd=project, env=os.environ | cache)[0]
