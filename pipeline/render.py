"""The stage that runs a notebook through papermill, and keeps only what a rerun would repeat."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import papermill
from traitlets.config import Config

from coloc.files import staged
from pipeline import params


def parameters(name: str) -> dict[str, object]:
    """What params.yaml puts in place of the notebook's first cell."""
    chosen = params.load()
    method = {"asoc": "asoc", "mewc": "mewc-vgg16", "consensus": "consensus"}.get(name)
    return {"settings": chosen.variants[method].settings.model_dump()} if method else {}


def stabilize(notebook: nbformat.NotebookNode) -> None:
    """Drop times, versions, random ids and stderr."""
    notebook.metadata = {key: notebook.metadata[key] for key in ("kernelspec",)} | {"language_info": {"name": "python"}}
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{number}", {"tags": cell.metadata.get("tags", [])}
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]


def main(name: str) -> None:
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
