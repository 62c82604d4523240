"""Pascal VOC XML, whose boxes are one-based and inclusive."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from coloc.detections import Detections
from coloc.formats import pictures
from coloc.formats.records import CREDIT, Item, blaming, gather, printable, shape, whole_pixels
from coloc.images import Frame
from coloc.parallel import each

SIDES = ("xmin", "ymin", "xmax", "ymax")


def parse(path: Path) -> ElementTree.Element:
    with blaming(path, "XML"):
        return ElementTree.fromstring(path.read_bytes().lstrip())


def read(root: ElementTree.Element) -> Detections:
    """A person's parts are not objects."""
    shapes = []
    for item in root.findall("object"):
        x0, y0, x1, y1 = (float(item.findtext(f"bndbox/{side}", f"no {side}")) for side in SIDES)
        flags = {key: item.findtext(key, "").strip().lower() in ("1", "true") for key in ("difficult", "truncated")}
        corners = [round(min(x0, x1) - 1, 8), round(min(y0, y1) - 1, 8), max(x0, x1), max(y0, y1)]
        shapes.append(shape(item.findtext("name", ""), corners, **flags))
    return gather(shapes, *(root.findtext(f"size/{side}", "").strip() for side in ("width", "height")))


def read_file(path: Path) -> Detections:
    with blaming(path, "VOC XML"):
        return read(parse(path))


def _element(tag: str, content: object) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    if isinstance(content, dict):
        element.extend(_element(*pair) for pair in content.items())
    else:
        element.text = printable(str(content))
    return element


def _annotation(item: Item, filename: str) -> ElementTree.ElementTree:
    """A model's boxes are rounded to whole pixels. A user's stay as they were."""
    found = item.detections
    size = dict(zip(("width", "height", "depth"), (*found.size, 3), strict=True))
    root = _element("annotation", {"filename": filename, "source": {"annotation": CREDIT}, "size": size})
    for k, rounded in enumerate(whole_pixels(found.boxes)):
        x0, y0, x1, y1 = found.boxes[k] if found.statuses[k] == "given" else rounded
        box = {side: f"{value:.10g}" for side, value in zip(SIDES, (x0 + 1, y0 + 1, x1, y1), strict=True)}
        flags = {"truncated": int(found.truncated[k]), "difficult": int(found.difficult[k])}
        root.append(_element("object", {"name": found.classes[k], "pose": "Unspecified", **flags, "bndbox": box}))
    ElementTree.indent(root)
    return ElementTree.ElementTree(root)


def write(items: Sequence[Item], classes: Sequence[str], folder: Path) -> None:
    """Annotations/, with ImageSets/ and labelmap.txt beside it. A video's frames are written to JPEGImages/."""
    frames = [item for item in items if isinstance(item.source, Frame)]
    written = each(lambda item: pictures.write(item.source, folder.parent / "JPEGImages", item.stem), frames)
    files = {item.name: file.name for item, file in zip(frames, written, strict=True)}
    folder.mkdir()
    for item in items:
        _annotation(item, files.get(item.name, item.name)).write(folder / f"{item.stem}.xml", "utf-8")
    (sets := folder.parent / "ImageSets" / "Main").mkdir(parents=True)
    (sets / "default.txt").write_text("".join(f"{item.stem}\n" for item in items), "utf-8")
    if not any(":" in name or name.startswith("#") for name in classes):  # which this file cannot hold
        (folder.parent / "labelmap.txt").write_text("".join(f"{printable(name)}:::\n" for name in classes), "utf-8")
