"""Show a table, and write it as CSV, Markdown and LaTeX."""

import json
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pipeline import store

WIDE = 10  # classes side by side. With more, a reader would have to scroll away from the rows' names
SUMMARY = ["method", "mean", "sd", "source", "protocol", "supervision"]


def markdown(table: pd.DataFrame) -> str:
    """Text stays text."""
    if table.empty:
        return "*No row here: the variants or the data that it needs are missing.*"
    cells = table.replace(r"([|*$<\[`\\])", r"\\\1", regex=True).replace(r"\s+", " ", regex=True)
    return str(
        cells.astype(object)
        .where(table.notna(), None)
        .to_markdown(index=False, floatfmt=",.1f", intfmt=",", missingval="")
    )


def _blocks(table: pd.DataFrame) -> list[pd.DataFrame]:
    """For people: the means first, and then the classes a few at a time, each time with the rows' names."""
    if "source" not in table:
        return [table]
    classes = list(table.columns[3 : table.columns.get_loc("mean")])
    names = ["method", "protocol"] if table["protocol"].nunique() > 1 else ["method"]
    parts = [classes[first : first + WIDE] for first in range(0, len(classes), WIDE)]
    return [table[SUMMARY], *(table[names + part].dropna(how="all", subset=part) for part in parts)]


def caption(title: str, table: pd.DataFrame) -> str:
    """The title, and whatever keeps the measured rows from being what the title says."""
    measured = table[table["source"] == "measured"] if "source" in table else table
    sentences = [f"{title}."]
    for note, some in measured.groupby("note", sort=False) if "note" in table else ():
        which = "" if len(some) == len(measured) else f" ({', '.join(some.iloc[:, 0])})"
        if note == "not run":
            sentences.append(f"Not run on the real data set{which}: the measured cells are empty.")
        elif note:
            sentences.append(f"{'M' + note[1:] if note.startswith('made') else 'Measured on ' + note}{which}.")
    return " ".join(sentences)


def metrics(corloc: Mapping[str, float], output: str | Path) -> None:
    """For `dvc metrics` and `dvc plots`."""
    rounded = {name: round(value, 2) for name, value in corloc.items()}
    store.write_table(Path(output, "corloc.csv"), pd.DataFrame(rounded.items(), columns=["method", "corloc"]))
    Path(output, "metrics.json").write_text(json.dumps({"corloc": rounded}, indent=1) + "\n", newline="\n")


def verdicts(table: pd.DataFrame, output: str | Path, name: str) -> str:
    """Write OUTPUT/tables/verdicts/NAME.md, and return it."""
    (path := Path(output, "tables", "verdicts", f"{name}.md")).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page := markdown(table) + "\n", "utf-8", newline="\n")
    return page


def write(table: pd.DataFrame, output: str | Path, name: str, title: str) -> str:
    """Write OUTPUT/tables/NAME.csv, .md and .tex, and return the Markdown."""
    path, text = Path(output, "tables", name), caption(title, table)
    store.write_table(path.with_suffix(".csv"), table.drop(columns=["supervision"] if "source" in table else []))
    shown = table.drop(columns="note", errors="ignore")
    page = "\n\n".join([f"**{text}**", *map(markdown, _blocks(shown))]) + "\n"
    path.with_suffix(".md").write_text(page, "utf-8", newline="\n")
    shown = shown[SUMMARY + list(shown.columns[3 : shown.columns.get_loc("mean")])] if "source" in shown else shown
    style = shown.style.hide().format(precision=1, na_rep="", escape="latex").format_index(escape="latex", axis=1)
    latex = style.to_latex(hrules=True, caption=text.replace("_", r"\_").replace("%", r"\%"))
    path.with_suffix(".tex").write_text(latex, "utf-8", newline="\n")
    return page
