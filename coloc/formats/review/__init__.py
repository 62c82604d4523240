"""The review page: one HTML file that needs no server and no network. `editor.js` also drives the notebook widget."""

import hashlib
import json
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from coloc import drawing, images
from coloc.errors import UnreadableImage
from coloc.formats.records import printable
from coloc.parallel import each

if TYPE_CHECKING:
    from coloc.result import Result

HERE = Path(__file__).parent
MOST = 5000  # images on a page, besides those that were reviewed before
SIDES = ((150, 1280), (600, 640), (MOST, 288))  # the embedded pictures' longer side, for so many of the most doubtful
QUALITY = 60


def script() -> str:
    return "\n".join((HERE / name).read_text("utf-8") for name in ("work.js", "editor.js", "gallery.js"))


def _relative(path: Path, start: Path) -> str | None:
    """The way from one place to another, unless it leads through the root, and so spells out an absolute path."""
    path, start = path.parent.resolve() / path.name, start.resolve()
    if path.drive != start.drive or len(Path(os.path.commonpath([path, start])).parts) < 2:
        return None
    return Path(os.path.relpath(path, start)).as_posix()


def _shows_alike(path: Path, orientation: int) -> bool:
    """Whether a browser shows a file as coloc read it."""
    if path.suffix.lower() in (".jpg", ".jpeg", ".jpe", ".jfif"):
        return True
    with path.open("rb") as file:
        deep = file.read(25)[24:] == b"\x10" and path.suffix.lower() == ".png"
    return orientation == 1 and not deep and path.suffix.lower() in (".png", ".webp", ".gif", ".bmp", ".avif")


def _entry(result: Result, index: int, side: int, folder: Path | None) -> dict[str, Any]:
    found, source = result.instances[index], result.sources[index]
    entry = {
        "name": result.names[index],
        "size": found.size,
        "status": found.status,
        "doubt": found.doubt,
        "preview": "",
    }
    entry["boxes"] = [
        {
            "box": box,
            "name": name,
            "status": status,
            "outline": mask and mask.polygon().round().astype(int).ravel().tolist(),
        }
        for box, name, status, mask in zip(
            found.boxes.tolist(), found.classes, found.statuses, found.masks, strict=True
        )
    ]
    entry["partial"] = index not in result.group.labels  # an example's box does not vouch for the rest of its image
    try:
        picture = images.read(source, side**2 / 3)
    except UnreadableImage:  # a labelled image is not decoded before this
        return entry
    picture.rgb.thumbnail((side, side))
    alike = isinstance(source, Path) and _shows_alike(source, picture.orientation)
    original = _relative(source, folder) if isinstance(source, Path) and alike and folder else None
    return entry | {
        "preview": drawing.data_url(picture.rgb, QUALITY),
        "alike": alike,
        "original": original and quote(os.fsencode(original)),
    }


def describe(result: Result, folder: Path | None = None, most: int = MOST) -> dict[str, Any]:
    """All that the editor shows. Originals are linked from `folder`."""
    order = result.by_doubt()
    shown = order[:most] + [i for i in order[most:] if result.instances[i].status == "given"]
    sides = [next((side for count, side in SIDES if rank < count), SIDES[-1][1]) for rank in range(len(shown))]
    entries = each(lambda index, side: _entry(result, index, side, folder), shown, sides)
    others = [
        {
            "name": name,
            "pick": shlex.quote(f"--pick={name}={pick}") if len(result.classes) > 1 else f"--pick {pick}",
            "pictures": [drawing.data_url(drawing.thumbnail(source, {drawing.OURS: box})) for source, box in examples],
        }
        for (name, pick), examples in getattr(result.model, "runners_up", {}).items()
    ]
    unreadable = [(name, found.note) for name, found in zip(result.names, result.instances, strict=True) if found.note]
    album = sorted(zip(result.names, [found.size for found in result.instances], strict=True))
    return {
        "album": _digest(
            [result.collection.root, album]
        ),  # work is kept under this name, so it carries into the next round
        "round": _digest([(entry["name"], entry["boxes"]) for entry in entries]),
        "classes": list(result.classes),
        "summary": result.summary(),
        "images": entries,
        "leftOut": len(order) - len(shown),
        "unreadable": [[*map(printable, pair)] for pair in unreadable],
        "others": others,
    }


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def write(result: Result, path: Path, folder: Path, again: bool) -> None:
    """`folder` is where the page will lie, and `again` whether the command can repeat the run."""
    place = _relative(folder.absolute(), Path.cwd())
    out = "." if place is None else f"./{place}" if place.startswith("-") else place
    command = f"coloc localize --again -o {shlex.quote(out)} --overwrite"
    data = describe(result, folder) | {
        "where": "the folder that holds this page" if out == "." else "the folder where you ran coloc",
        "command": again and command,
        "next": f"{command} --labels {shlex.quote(f'{out}/corrections.csv')}"
        if again
        else 'result.refit(labels="corrections.csv")',
    }
    parts = {
        "STYLE": json.dumps((HERE / "style.css").read_text("utf-8")),
        "SCRIPT": script(),
        "DATA": json.dumps(data).replace("<", "\\u003c"),
    }
    before, *rest = (HERE / "page.html").read_text("utf-8").split("@@")
    with path.open("w", encoding="utf-8") as file:
        file.writelines([before, *(parts.get(piece, piece) for piece in rest)])
