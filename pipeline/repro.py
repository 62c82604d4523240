"""`make repro`: run every stage that can run, then say what became of each table."""

import subprocess
import sys
from pathlib import Path

from pipeline import data, params

NOTEBOOKS = {"asoc-1": "asoc", "asoc-2": "od100", "mewc-1": "mewc-solvers", "mewc-2": "mewc-graphs"}
NOTEBOOKS |= {"mewc-3": "mewc", "mewc-4": "youtube", "beyond": "consensus", "summary": "summary"}


def _written(notebook: str) -> int:
    path = Path("results/notebooks") / f"{notebook}.ipynb"
    return path.stat().st_mtime_ns if path.exists() else 0


def main() -> None:
    chosen, before = params.load(), {notebook: _written(notebook) for notebook in NOTEBOOKS.values()}
    status = subprocess.run([sys.executable, "-m", "dvc", "repro", "--keep-going"]).returncode
    files = {
        name: data.place(name) / data.UNAVAILABLE for name in (chosen.benchmark, chosen.training, *chosen.datasets)
    }
    reasons = {name: file.read_text() for name, file in files.items() if file.exists()}
    print()
    for table, notebook in NOTEBOOKS.items():
        needs = [notebook] if notebook in ("od100", "youtube") else [chosen.benchmark, chosen.training]
        if missing := [name for name in needs if name in reasons]:
            outcome = f"not regenerated: needs {' and '.join(missing)}"
        elif _written(notebook) != before[notebook]:
            outcome = "regenerated"
        else:
            outcome = "not regenerated: unchanged, or after a stage that failed above" if status else "up to date"
        print(f"{table:8} {outcome}")
    for name, reason in reasons.items():
        print(f"\n{name}: {reason}")
    sys.exit(status)
