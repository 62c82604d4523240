"""Thumbnails with boxes: the truth red, and ours by their status."""

import base64
from collections.abc import Sequence
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from coloc import images

OURS, TRUTH = "#00e050", "#ff2020"
COLOURS = {"found": OURS, "given": "#38b6ff", "unsure": "#ffb000", "absent": "#b0b0b0"}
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


def data_url(image: Image.Image, quality: int = 70) -> str:
    image.save(buffer := BytesIO(), "JPEG", quality=quality)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
