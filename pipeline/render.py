"""The stage that runs a notebook through papermill, with its parameters from params.yaml; and `make tables`."""

import os
import re
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat

from coloc.files import staged
from pipeline import params

TABLES = {  # notebook: its table
    "asoc": "asoc-1",
    "od100": "asoc-2",
    "mewc-solvers": "mewc-1",
    "mewc-graphs": "mewc-2",
    "mewc": "mewc-3",
    "youtube": "mewc-4",
    **{name: name for name in ("pascal-coseg", "icoseg", "davis", "labels", "summary")},
    "consensus": "beyond",
}
ON_THEIR_OWN_DATA = ("od100", "youtube", "pascal-coseg", "icoseg", "davis")
WIDGET = "application/vnd.jupyter.widget-view+json"
SEARCH = {"solver", "steps_per_image", "seeds"}  # a MEWC variant that changes only these searches the default graph


def parameters(notebook: str) -> dict[str, Any]:
    """What params.yaml puts in place of the notebook's first cell."""
    chosen = params.load()

    def named(*names: str) -> dict[str, dict[str, Any]]:
        return {name: chosen.variants[name].changes for name in names}

    if notebook not in TABLES:
        return {"output": "results"}
    if notebook in ON_THEIR_OWN_DATA:
        listed = chosen.datasets[notebook].methods if notebook in chosen.datasets else ["whole-image"]
        return {"dataset": notebook, "subset": None, "variants": named(*listed), "output": "results"}
    mewc, papers = chosen.of("mewc"), named("mewc-resnet18", "mewc-vgg16")
    variants = {
        "asoc": chosen.of("baselines") | papers | chosen.of("asoc", "external"),
        "mewc": chosen.of("baselines") | papers | named("asoc") | chosen.of("external"),
        "mewc-solvers": {name: changes for name, changes in mewc.items() if set(changes) <= SEARCH},
        "mewc-graphs": {name: changes for name, changes in mewc.items() if not changes or set(changes) - SEARCH},
        "consensus": named("mewc-vgg16") | chosen.of("plus", "consensus", "detector", "external"),
        "labels": named("consensus-plus"),
        "summary": chosen.of(*params.FAMILIES, "external"),
    }[notebook]
    baseline = {} if notebook == "labels" else named("whole-image")
    return {"dataset": chosen.benchmark, "subset": chosen.subset, "variants": baseline | variants, "output": "results"}


def _is_progress(output: nbformat.NotebookNode) -> bool:
    """A download's bar is a widget that is displayed, where the review widget is a cell's result."""
    return output.get("name") == "stderr" or (output.output_type == "display_data" and WIDGET in output.data)


def stabilize(notebook: nbformat.NotebookNode) -> None:
    """Drop times, versions, random ids and progress bars; and `output`, so that a rerun by hand writes under work/."""
    notebook.metadata = {key: notebook.metadata[key] for key in ("kernelspec",)} | {"language_info": {"name": "python"}}
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{number}", {"tags": cell.metadata.get("tags", [])}
        if "injected-parameters" in cell.metadata["tags"]:
            cell.source = re.sub(r"(?m)^output = .*\n?", "", cell.source)
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not _is_progress(output)]
            for output in (output for output in cell.outputs if WIDGET in output.get("data", {})):
                output.data = {"text/plain": "The review widget appears here when the notebook runs."}


def main(name: str) -> None:
    import papermill
    from traitlets.config import Config

    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this environment's kernel, not one of that name in the user's home
    with staged(Path("results/notebooks") / f"{name}.ipynb") as draft, TemporaryDirectory() as sockets:
        private = {"transport": "ipc", "ip": f"{sockets}/kernel"}  # no open port, and none shared with another run
        notebook = papermill.execute_notebook(
            f"notebooks/{name}.ipynb",
            None,
            parameters(name),
            kernel_name="python3",
            progress_bar=False,
            stderr_file=sys.stderr,
            config=Config({"KernelManager": private if os.name == "posix" else {}}),
        )
        stabilize(notebook)
        nbformat.write(notebook, draft)


def tables() -> None:
    """Run the notebooks' cells here, but for those that only illustrate."""
    os.environ["MPLBACKEND"] = "agg"
    for name in TABLES:
        names: dict[str, Any] = {}
        for cell in nbformat.read(f"notebooks/{name}.ipynb", 4).cells:
            tags = cell.metadata.get("tags", [])
            if cell.cell_type == "code" and "illustration" not in tags:
                with redirect_stdout(StringIO()):
                    exec(cell.source, names)
            names |= parameters(name) if "parameters" in tags else {}
    print("Rebuilt results/tables/ from the stored runs")
