"""One self-contained HTML page of the results, doubtful images first."""

import base64
from io import BytesIO
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from coloc import drawing
from coloc.formats.exports import Results, printable
from coloc.parallel import each
from coloc.result import Result

MOST = 5000  # thumbnails on a page


def _embedded(image: Image.Image) -> str:
    image.save(buffer := BytesIO(), "JPEG", quality=60)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def _section(label: str, result: Result, most: int) -> dict[str, Any]:
    named = list(zip(map(printable, result.names), result.detections, strict=True))
    readable = [i for i, (_, detection) in enumerate(named) if detection.status != "unreadable"]
    shown = sorted(readable, key=lambda i: result.detections[i].scores[0])[:most]
    pictures = each(lambda i: _embedded(result.thumbnail(i)), shown)
    return {
        "label": printable(label),
        "summary": repr(result),
        "cards": [(*named[i], picture) for i, picture in zip(shown, pictures, strict=True)],
        "left_out": len(readable) - len(shown),
        "unreadable": [(name, printable(d.note)) for name, d in named if d.status == "unreadable"],
        "others": {
            pick: [_embedded(drawing.thumbnail(result.sources[i], {drawing.OURS: box})) for i, box in examples]
            for pick, examples in result.findings.runners_up.items()
        },
    }


def write(results: Results, path: Path) -> None:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    sections = (_section(label, result, max(MOST // len(results), 1)) for label, result in results.items())
    environment.get_template("gallery.html").stream(sections=sections).dump(str(path), "utf-8")
