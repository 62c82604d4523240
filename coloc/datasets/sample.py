"""The synthetic sample: cut-outs of scikit-image's photographs, pasted where we know their boxes.

It illustrates and tests. It is too easy to be evidence.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from coloc import boxes
from coloc.datasets.record import Entry
from coloc.detections import Detections
from coloc.files import staged

SIZE = (448, 336)
OUTLINES = {  # class: (photograph, polygon)
    "astronaut": ("astronaut", [165, 40, 220, 12, 285, 40, 292, 130, 268, 205, 345, 250, 365, 400, 330, 505,
                                40, 505, 22, 330, 70, 245, 170, 200, 150, 110]),
    "cat": ("chelsea", [70, 0, 150, 25, 300, 20, 385, 0, 392, 120, 370, 215, 310, 285, 230, 298, 130, 260, 60, 170]),
    "cup": ("coffee", [172, 95, 215, 35, 290, 17, 370, 38, 410, 100, 465, 150, 480, 245, 425, 345,
                       290, 390, 150, 360, 78, 270, 95, 175]),
}  # fmt: skip
BACKGROUNDS = ("brick", "grass", "gravel", "hubble_deep_field", "rocket", "moon")
DISTRACTORS = ("coins", "retina", "immunohistochemistry", "colorwheel", "page", "checkerboard", "logo", "clock")


@cache
def _photograph(name: str) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, name)()).convert("RGB")


def _cut_out(name: str, outline: list[int] | None = None) -> Image.Image:
    photograph = _photograph(name).copy() if outline else ImageOps.fit(_photograph(name), (200, 200))
    mask = Image.new("L", photograph.size)
    if outline:
        ImageDraw.Draw(mask).polygon(outline, fill=255)
    else:
        ImageDraw.Draw(mask).ellipse((6, 6, 194, 194), fill=255)
    photograph.putalpha(mask.filter(ImageFilter.GaussianBlur(3)))
    return photograph.crop(photograph.getbbox())


def _posed(piece: Image.Image, rng: np.random.Generator) -> Image.Image:
    piece = ImageOps.mirror(piece) if rng.random() < 0.5 else piece
    piece = piece.rotate(rng.uniform(-15, 15), Image.Resampling.BICUBIC, expand=True)
    for jitter in (ImageEnhance.Color, ImageEnhance.Brightness):
        piece = jitter(piece).enhance(rng.uniform(0.75, 1.25))
    side = int(rng.integers(90, 216))
    return ImageOps.contain(piece.crop(piece.getbbox()), (side, side))


def compose(name: str, index: int, rng: np.random.Generator) -> tuple[Image.Image, Detections]:
    """One image of the class `name`, with the object on one side and a distractor on the other."""
    source = _photograph(BACKGROUNDS[rng.integers(len(BACKGROUNDS))])
    canvas = ImageOps.fit(source, SIZE, bleed=rng.uniform(0, 0.2), centering=(rng.random(), rng.random()))
    canvas = Image.blend(canvas, Image.new("RGB", SIZE, tuple(rng.integers(40, 220, 3).tolist())), 0.4)
    pieces = _cut_out(DISTRACTORS[index % len(DISTRACTORS)]), _cut_out(*OUTLINES[name])
    for half, piece in zip(rng.permutation(2), (_posed(piece, rng) for piece in pieces), strict=True):
        x = int(half * SIZE[0] // 2 + rng.integers(SIZE[0] // 2 - piece.width + 1))
        y = int(rng.integers(SIZE[1] - piece.height + 1))
        canvas.paste(piece, (x, y), piece)
    box = boxes.around(np.asarray(piece.getchannel("A")) > 127) + [x, y, x, y]
    return canvas, Detections(box, SIZE, classes=name)


def build(folder: Path, count: int = 8, training: bool = False) -> Iterator[Entry]:
    """Write `count` images of each class. The training split has its own seed, and is one group."""
    rng = np.random.default_rng(int(training))
    for name, index in ((name, index) for name in OUTLINES for index in range(count)):
        (canvas, label), path = compose(name, index, rng), folder / name / f"{name}-{index}.png"
        with staged(path) as draft:
            canvas.save(draft, compress_level=1)
        yield Entry("train" if training else name, path.stem, path, label)
