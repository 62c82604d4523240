"""Our methods on other tasks than a data set's classes. A study has parts, and each is stored like any run."""

import shutil
from importlib import import_module
from typing import Any

import pandas as pd

from coloc import methods
from coloc.methods.base import Method
from pipeline import code, constants, data, params, runs, store
from pipeline.store import Run
from pipeline.studies.parts import Figure, Part

FOLDER = store.COMMITTED / "studies"


def _run(part: Part, method: Method, subset: int | None, stage: bool, new: bool) -> Run:
    chosen, study = params.load().studies, part.function.__module__

    def compute(download: bool) -> Any:
        supplied = constants.supplied(method, part.dataset, download)
        figures = pd.DataFrame(
            part.function(supplied, data.load(part.dataset, subset, download)), columns=Figure._fields
        )
        figures["study"] = [name.format(method=part.variant, data=part.dataset) for name in figures["study"]]
        figures["supervision"] = [
            "; ".join(filter(None, [method.supervision(), more])) for more in figures.pop("labels")
        ]
        return {"figures": figures.rename(columns={"group": "class"}).round(2)}, {}

    request = {"study": f"{study}.{part.function.__name__}", "sizes": chosen.model_dump(exclude={"folders"})}
    about = {"supervision": method.supervision(), "scope": data.scope(part.dataset, subset), "name": part.name}
    made_by = code.digest([study, type(method).__module__, __name__], video=part.dataset in data.VIDEOS)
    into = FOLDER / study.rpartition(".")[2] / part.name if stage else None
    return store.get(
        request | runs.describe(method, part.dataset),
        [(part.dataset, subset)],
        made_by,
        compute if new else None,
        about,
        into,
    )


def get(
    name: str, benchmark: str, subset: int | None, default: Method | None = None, stage: bool = False, new: bool = True
) -> list[Run]:
    """The runs of a study's parts. Those on other data sets go only with VOC07. `default` replaces consensus-plus."""
    found, variants = [], params.load().variants
    for part in import_module(f"{__name__}.{name}").parts(benchmark):
        if benchmark in (part.dataset, "voc07"):
            method = default if default and part.variant == methods.DEFAULT else variants[part.variant].method
            found.append(_run(part, method, subset if part.dataset == benchmark else None, stage, new))
    return found


def main(name: str) -> None:
    """The stage. What is no longer a part of the study goes."""
    chosen = params.load()
    current = {run.about["name"] for run in get(name, chosen.benchmark, chosen.subset, stage=True)}
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    for old in (folder for folder in (FOLDER / name).iterdir() if folder.is_dir() and folder.name not in current):
        shutil.rmtree(old)
