"""The one image reader: upright, RGB, and no larger than the network needs."""

import hashlib
import math
import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

from coloc.errors import UnreadableImage

pillow_heif.register_heif_opener()

Source = Path | Image.Image | np.ndarray
MAX_PIXELS = 170_000_000  # just under the size at which Pillow itself refuses
EXPORT_MARK = ".coloc"  # a file in each folder that an export made
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".heic", ".heif", ".avif", ".ppm", ".pgm"),
}
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS decides


class Picture(NamedTuple):
    """An RGB image, perhaps reduced, with the (width, height) of its upright original."""

    rgb: Image.Image
    size: tuple[int, int]

    def pixels(self, area: int, stride: int) -> np.ndarray:
        """Return about `area` pixels as (h, w, 3) bytes, each side a multiple of `stride`."""
        aspect = min(max(self.size[0] / self.size[1], 1 / 16), 16)
        rows = max(2, round(math.sqrt(area / aspect) / stride))
        columns = max(2, round(math.sqrt(area * aspect) / stride))
        size = columns * stride, rows * stride
        return np.array(self.rgb.resize(size, Image.Resampling.BICUBIC, reducing_gap=3))


def read(source: Source, area: int | None = None) -> Picture:
    """Decode an image. Given `area`, a large JPEG is decoded at no less than twice that many pixels."""
    try:
        if not isinstance(source, Path):
            return _upright(Image.fromarray(_bytes(source)) if isinstance(source, np.ndarray) else source)
        with Image.open(source) as image:
            return _upright(image, area)
    except Image.UnidentifiedImageError as error:
        raise UnreadableImage("empty, or not an image") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"over the limit of {MAX_PIXELS:,} pixels") from error
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, RuntimeError) as error:
        raise UnreadableImage(getattr(error, "strerror", None) or str(error)) from error


def _upright(image: Image.Image, area: int | None = None) -> Picture:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if not width * height:
        raise ValueError("it has no pixels")
    if image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8):
        width, height = height, width
    stored = image.size
    if area:
        scale = math.sqrt(2 * area / (width * height))
        image.draft(None, (math.ceil(stored[0] * scale), math.ceil(stored[1] * scale)))
    reduced = image.size != stored
    image = ImageOps.exif_transpose(image)
    return Picture(_rgb(image), (width, height) if reduced else image.size)


def _bytes(values: np.ndarray) -> np.ndarray:
    """Scale to 8 bits from the smallest usual range that holds the values. Pillow would clip them."""
    if values.dtype == np.uint8:
        return values
    values = np.nan_to_num(values.astype(np.float32)).clip(0)
    white = next(top for top in (1, 255, 4095, 65535, values.max()) if top >= values.max())
    return (values * (255 / white)).round().astype(np.uint8)


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":
        image = Image.fromarray(_bytes(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def digest(source: Source) -> str:
    """Hash an image's content; its name and place do not count."""
    if not isinstance(source, Path):
        picture = read(source)
        return hashlib.sha256(repr(picture.size).encode() + picture.rgb.tobytes()).hexdigest()
    try:
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UnreadableImage(error.strerror) from error


def find(folder: Path) -> list[Path]:
    """List the images below a folder, passing over what is hidden and what coloc itself exported."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        again = (real := os.path.realpath(parent)) in seen
        seen.add(real)
        if again or (EXPORT_MARK in names and Path(parent) != folder):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(parent, n) for n in names if not n.startswith(".") and Path(n).suffix.lower() in SUFFIXES]
    return sorted(found)
