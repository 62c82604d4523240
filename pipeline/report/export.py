"""Write each table as CSV, Markdown and LaTeX. As a stage, this is `make tables`."""

import json
from pathlib import Path

import pandas as pd

from pipeline import params, runs
from pipeline.report import analysis, tables, verdicts

FOLDER = Path("results/tables")


def scope(dataset: str) -> str | None:
    """What the runs on a data set say of their images; `None` if there is no run."""
    return next((runs.about(dataset, method)["scope"] for method in params.MAIN if runs.exists(dataset, method)), None)


def caption(title: str, dataset: str) -> str:
    """The title, and whatever keeps the measured rows from being what the title says."""
    if (note := scope(dataset)) is None:
        return f"{title}. Not run on the real data set: the measured cells are empty."
    return f"{title}. Measured on {note}." if note else f"{title}."


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """For people: the summary before the classes, and each measured row's supervision."""
    if "source" not in table:
        return table
    labels = table["method"].map(tables.supervision).where(table["source"] == "measured")
    first = ["method", "source", "protocol", "supervision", "mean", "sd"]
    table = table.assign(supervision=labels).drop(columns=["first_seed", "note"], errors="ignore")
    return table[first + [column for column in table if column not in first]]


def markdown(table: pd.DataFrame) -> str:
    cells = table.replace(r"\|", r"\\|", regex=True).astype(object).where(table.notna(), None)
    return str(cells.to_markdown(index=False, floatfmt=",.1f", intfmt=",", missingval=""))


def write(name: str, table: pd.DataFrame, title: str, dataset: str | None = None) -> str:
    """Write the three files, and return the Markdown."""
    dataset, shown = dataset or tables.benchmark(), readable(table)
    text = caption(title, dataset)
    if (note := scope(dataset)) and "note" not in table:
        table = table.assign(note=note)
    runs.write(FOLDER / f"{name}.csv", table)
    page = f"**{text}**\n\n{markdown(shown)}\n"
    (FOLDER / f"{name}.md").write_text(page, "utf-8")
    style = shown.style.hide().format(precision=1, na_rep="", escape="latex").format_index(escape="latex", axis=1)
    (FOLDER / f"{name}.tex").write_text(style.to_latex(hrules=True, caption=text.replace("_", r"\_")), "utf-8")
    return page


def table(name: str) -> str:
    """One of the papers' tables, or `beyond`."""
    return write(name, tables.build(name), tables.TITLES[name], tables.OTHER_DATA.get(name, [None])[0])


def summary() -> dict[str, str]:
    """The tables that span the methods, the users' own data sets, and DVC's metrics and plot."""
    everything = analysis.protocols()
    parts = {
        "protocols": (everything, "CorLoc of every variant under each protocol, with 95% bootstrap intervals"),
        "verdicts": (verdicts.claims(), "The papers' claims"),
        "targets": (verdicts.targets(), "Our targets for Consensus"),
        "solvers": (analysis.solvers(), "Clique weights"),
        "errors": (analysis.errors("consensus"), "Outcomes of Consensus, in percent"),
    }
    pages = {name: write(f"summary/{name}", *part) for name, part in parts.items()}
    for name in (name for name, entry in params.load().datasets.items() if entry.folder):
        pages[f"own-{name}"] = write(
            f"summary/own-{name}", tables.assemble(tables.other(name, "instance")), f"CorLoc on {name}", name
        )
    corloc = everything.set_index("method")["instance"].rename("corloc")
    Path("results/metrics.json").write_text(json.dumps({"corloc": corloc.to_dict()}, indent=1) + "\n")
    runs.write(Path("results/corloc.csv"), corloc.reset_index())
    return pages


def main() -> None:
    for name in tables.TITLES:
        table(name)
    summary()
    print(f"Rebuilt {FOLDER}/ from the predictions")
