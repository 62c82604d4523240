"""The stage that tells DVC what has really changed. It always runs, and writes a small file for each other stage.

A variant's file lists the source files that it imports, with one digest of them, its settings and a stamp of any files
of the user's that it reads. So a comment, or another method's code, reruns nothing, and no list is kept by hand.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from coloc.errors import ColocError
from coloc.methods.base import Method
from pipeline import code, data, params

FOLDER = Path("work/code")
READERS = "coloc.datasets.papers", "coloc.datasets.public"  # which data/sources.toml names
REPORT = ("export", "figures", "targets", "verdicts")
STUDIES = ("groups", "folders", "labels", "classes", "review")


def _write(name: str, modules: Iterable[str], *more: object) -> None:
    modules = ["pipeline.__main__", *READERS, *modules]
    lines = [code.digest(modules), hashlib.sha256(repr(more).encode()).hexdigest()[:16]]
    lines += [file.relative_to(code.ROOT).as_posix() for file in code.files(modules)]
    (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
    (FOLDER / f"{name}.txt").write_text("\n".join(lines) + "\n", newline="\n")


def _methods(name: str, stage: str, used: Iterable[Method], *more: object) -> None:
    used = list(used)
    settings = [(type(method).__name__, method.model_dump(), data.stamp(method.inputs())) for method in used]
    _write(name, [stage, *(type(method).__module__ for method in used)], settings, *more)


def _state(name: str) -> object:
    """A published set that is missing is looked for again on each run, where downloads are allowed."""
    if folder := data.folder_of(name):
        return data.stamp([folder])
    try:
        return name in params.BUILT or bool(next(iter(data.entries(name, data.subset_of(name)))))
    except ColocError:
        return False if os.environ.get("COLOC_OFFLINE", "0") not in ("", "0") else time.time()


def main() -> None:
    chosen = params.load()
    variants = {name: variant.method for name, variant in chosen.variants.items()}
    shutil.rmtree(FOLDER, ignore_errors=True)
    for name, method in variants.items():
        _methods(f"variants/{name}", "pipeline.runs", [method])
    for name in (chosen.benchmark, chosen.training, *chosen.datasets):
        _write(f"data/{name}", ["pipeline.data"], data.source_of(name), data.subset_of(name), _state(name))
    for name, entry in chosen.datasets.items():
        _methods(f"datasets/{name}", "pipeline.runs", map(variants.__getitem__, entry.methods), entry.methods)
    ours = [variants[name] for name in ("consensus-plus", "consensus", "consensus-detector")]
    for name in STUDIES:
        elsewhere = () if name == "groups" else (*chosen.studies.folders, "nwpu", "bccd")
        _methods(f"studies/{name}", f"pipeline.studies.{name}", ours, chosen.studies, [*map(_state, elsewhere)])
    _write("notebooks", ["pipeline.render", "pipeline.studies", *(f"pipeline.report.{name}" for name in REPORT)])
    _write("tutorial", ["pipeline.render", "coloc.api", "coloc.datasets.sample", type(ours[0]).__module__])
    _methods("features", "pipeline.features", [variants[name] for name in chosen.of(*params.FAMILIES)])
    _methods("external", "pipeline.runs", [variants[name] for name in chosen.of("external")], chosen.of("external"))
    _write("constants", ["pipeline.constants", "coloc.methods.mewc", "coloc.methods.consensus"])
    _write("head", ["pipeline.head"])
