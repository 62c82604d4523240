"""The boxes CSV: a row for each box, and at least one for each image."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from coloc.detections import STATUSES, TRUSTED, Detections
from coloc.errors import ColocError
from coloc.formats.records import Labelled, labelled

CORNERS = ["x0", "y0", "x1", "y1"]
COLUMNS = ["image", *CORNERS, "score", "status"]
FORMULA = ("=", "+", "-", "@")
DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def write(path: Path, columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    """Text that a spreadsheet would take for a formula gets a prefix."""
    with path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        for row in rows:
            guarded = {
                key: prefix + row[key] for key, prefix in (("image", "./"), ("class", "'")) if _formula(row[key])
            }
            writer.writerow(row | guarded)


def _formula(text: str) -> bool:
    return text.lstrip().startswith(FORMULA)


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not blank, with its line. The header's own separator holds for the file."""
    with path.open(newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
        first = file.readline()
        reader = csv.reader([first], delimiter=max(",;\t|", key=first.count), skipinitialspace=True)
        header = [name.strip().lower() for name in next(reader, [])]
        if missing := [name for name in ("image", *CORNERS) if name not in header]:
            raise ColocError(f"{path}: expected a UTF-8 CSV whose first line names the columns {', '.join(missing)}")
        if twice := [name for name in (*COLUMNS, "class") if header.count(name) > 1]:
            raise ColocError(f"{path}: it has two columns called {twice[0]}")
        for cells in (reader := csv.reader(file, reader.dialect)):
            if any(cells := [cell.strip() for cell in cells]):
                if any(cells[len(header) :]):
                    raise ColocError(f"{path}, line {reader.line_num + 1}: it has more cells than there are columns")
                yield reader.line_num + 1, dict(zip_longest(header, cells, fillvalue=""))


def _number(text: str, column: str, marks: set[str]) -> float:
    """`marks` collects the decimal marks of the file, which must agree."""
    if not DECIMAL.fullmatch(text) or not math.isfinite(value := float(text.replace(",", "."))):
        raise ValueError(f"its {column}, {text!r}, is not a number")
    marks.update({".", ","} & set(text))
    if len(marks) > 1 or (column != "score" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text)):
        raise ValueError(f"its {column}, {text!r}, may have a thousands separator; save plain numbers")
    return value


def read(path: Path) -> dict[str, Detections]:
    """By image, best box first; also after a spreadsheet has saved it. Only `image` and the corners must be there.

    A row without a box is kept as a box of no size, unless it is `given` or `unreadable`.
    """
    rows: dict[str, list[tuple[Any, ...]]] = {}
    unreadable, marks, line = [], set[str](), 1
    try:
        for line, row in _records(path):  # noqa: B007  (the line names a fault)
            status, name = row.get("status", "found").lower(), row.get("class", "")
            if not (image := row["image"].removeprefix("./")):
                raise ValueError("it names no image")
            if status not in STATUSES:
                raise ValueError(f"its status, {status!r}, is none of {', '.join(STATUSES)}")
            name, own = name[1:] if name[:1] == "'" and _formula(name[1:]) else name, rows.setdefault(image, [])
            if status == "unreadable":
                unreadable.append(image)
            elif any(row[key] for key in CORNERS):
                x0, y0, x1, y1 = box = [_number(row[key], key, marks) for key in CORNERS]
                if x1 < x0 or y1 < y0:
                    raise ValueError("expected x1 and y1 to be the far corner, not a width and a height")
                unscored = "score" not in row or (status == "given" and not row["score"])
                own.append((box, 1 if unscored else _number(row["score"], "score", marks), status, name))
            elif status != "given":
                own.append(([0, 0, 0, 0], 0, "absent", name))
    except (ValueError, csv.Error) as error:
        raise ColocError(f"{path}, line {line}: {error}") from error
    found = {}
    for image, own in rows.items():
        own.sort(key=lambda row: (-row[1], STATUSES.index(row[2])))
        boxes, scores, statuses, classes = zip(*own, strict=True) if own else [()] * 4
        found[image] = Detections(boxes, (0, 0), scores, statuses, classes)  # type: ignore[arg-type]
    return found | {image: Detections.unreadable("unreadable") for image in unreadable}


def read_labels(path: Path, prefix: str = "") -> list[Labelled]:
    """As labels, the rows that are `given` or `found` count. An image that has neither is not labelled."""
    rows = {name: (found.having(*TRUSTED), found.status) for name, found in read(path).items()}
    return [labelled(prefix + name, kept) for name, (kept, status) in rows.items() if len(kept) or status == "given"]
