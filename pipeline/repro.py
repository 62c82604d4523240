"""`make repro` and `make papers`: run the stages that can run, then say what became of each table."""

import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from pipeline import data, params
from pipeline.render import ON_THEIR_OWN_DATA, TABLES

PAPERS = ("asoc", "od100", "mewc-solvers", "mewc-graphs", "mewc", "youtube")


def _written(notebook: str) -> int:
    path = Path("results/notebooks") / f"{notebook}.ipynb"
    return path.stat().st_mtime_ns if path.exists() else 0


def _run(notebooks: Iterable[str], *commands: Iterable[str]) -> None:
    chosen, before = params.load(), {notebook: _written(notebook) for notebook in notebooks}
    status = max(
        subprocess.run([sys.executable, "-m", "dvc", "repro", "--keep-going", *more]).returncode for more in commands
    )
    needs = {name: [name] if name in ON_THEIR_OWN_DATA else [chosen.benchmark, chosen.training] for name in before}
    wanted = [*(name for names in needs.values() for name in names), *(chosen.datasets if "summary" in before else ())]
    reasons = {
        name: file.read_text("utf-8") for name in wanted if (file := data.FOLDER / f"{name}-unavailable.txt").exists()
    }
    print()
    for notebook, written in before.items():
        if missing := [name for name in needs[notebook] if name in reasons]:
            outcome = f"not regenerated: needs {' and '.join(missing)}"
        elif _written(notebook) != written:
            outcome = "regenerated"
        else:
            outcome = "not regenerated: unchanged, or after a stage that failed above" if status else "up to date"
        print(f"{TABLES[notebook]:8} {outcome}")
    for reason in reasons.values():
        print(f"\n{reason}")
    sys.exit(status)


def main(*options: str) -> None:
    _run(TABLES, options)


def papers(*options: str) -> None:
    """The other data sets' stages are named one by one, since any of them might also have used our head."""
    listed = [name for name in PAPERS if name in params.load().datasets]
    others = [f"other-{stage}@{name}" for name in listed for stage in ("data", "localize", "notebook")]
    on_voc = [f"notebook@{name}" for name in PAPERS if name not in ON_THEIR_OWN_DATA]
    _run(PAPERS, [*options, *on_voc], *([[*options, "--single-item", *others]] if others else []))
