"""Thumbnails with boxes: ours green, the truth red, and the best guess in an absent image grey."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from coloc import images

OURS, TRUTH, GUESS = "#00e050", "#ff2020", "#b0b0b0"
CELL = (224, 168)


def thumbnail(source: images.Source, boxes: dict[str, np.ndarray], cell: tuple[int, int] = CELL) -> Image.Image:
    """The image fitted into `cell`, with boxes (in pixels of the original) drawn by colour."""
    picture = images.read(source, cell[0] * cell[1] // 2)
    scale = min(cell[0] / picture.size[0], cell[1] / picture.size[1])
    width, height = (max(1, round(side * scale)) for side in picture.size)
    small = picture.rgb.resize((width, height), reducing_gap=2)
    for colour, some in boxes.items():
        for box in (np.reshape(some, (-1, 4)) * scale).clip(0, [width - 1, height - 1] * 2):
            ImageDraw.Draw(small).rectangle(box.tolist(), outline=colour, width=2)
    return small


def sheet(thumbnails: Sequence[Image.Image], columns: int = 4, cell: tuple[int, int] = CELL) -> Image.Image:
    """A contact sheet."""
    width, height, columns = cell[0] + 4, cell[1] + 4, max(1, min(columns, len(thumbnails)))
    page = Image.new("RGB", (columns * width, max(1, -(-len(thumbnails) // columns)) * height), "white")
    for i, small in enumerate(thumbnails):
        page.paste(ImageOps.pad(small, cell, color="white"), (i % columns * width + 2, i // columns * height + 2))
    return page
