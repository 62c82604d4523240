"""Every method through the API, the command and the pipeline, on small and large inputs."""

from pathlib import Path

from PIL import Image

import coloc
from benchmarks.harness import Rows, folder_of, localize, project_for, seconds, stage, voc
from coloc import inputs
from coloc.cliques.graph import MAX_VERTICES
from coloc.methods import METHODS
from coloc.methods.mewc import Mewc


def _methods(folder: Path) -> list[str]:
    """Those that take so many images."""
    fits = len(inputs.find(folder)) * Mewc().k <= MAX_VERTICES
    return [method for method in METHODS if fits or not method.startswith("mewc")]


def every_method() -> Rows:
    """Seconds. Ten images run the networks; the larger groups take the pipeline's cached features."""
    cars, cells = voc("car")[:500], {method: {"method": method} for method in METHODS}
    for method in METHODS:
        coloc.localize(cars[0], method, cache=False)  # the API's figures leave out loading
    with folder_of(cars[:10]) as ten, folder_of([]) as large, folder_of(cars) as some, folder_of(voc()[:5000]) as many:
        for path in cars[:10]:
            Image.open(path).resize((4000, 3000)).save(large / path.name, quality=92)
        for name, folder in {"10": ten, "10 of 12 MP": large, "500, cached": some, "5,000, cached": many}.items():
            cached, project = name.endswith("cached"), project_for(folder)
            for method in _methods(folder):
                pipeline = stage(project, method, cached)
                api = seconds(coloc.localize, folder, method, cache=cached, progress=False)
                command = localize(folder, "--method", method, *([] if cached else ["--no-cache"]))[0]
                cells[method][name] = f"{api:.1f} / {command:.1f} / {pipeline:.1f}"
    yield from cells.values()
