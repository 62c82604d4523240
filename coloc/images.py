"""The one image reader: upright, RGB, and no larger than the caller needs."""

import hashlib
import math
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from coloc.errors import UnreadableImage

pillow_heif.register_heif_opener()


class Frame(NamedTuple):
    """A frame of a video, kept as an image file."""

    file: Path
    clip: str
    time: float  # in seconds
    neighbour: Path | None  # a frame a moment away, against which motion is measured
    keeper: object = None  # a scratch folder, which lasts while any of its frames does


Source = Path | Frame | Image.Image | np.ndarray
MAX_PIXELS = 170_000_000  # of one image, just under Pillow's own limit; and of all that are being decoded at once
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".heic", ".heif", ".hif", ".avif", ".ppm", ".pgm"),
}
UPRIGHT = {  # EXIF's orientation: the turn that undoes it. From 5 on, width and height trade places
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
KEPT = 1_000_000  # pixels that a reduced image keeps at least
USUAL_WHITES = (1, 255, 1023, 4095, 65535)
OUTLIERS = 0.001  # the share of a deep image's values, at each end, that has no effect on its range
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS decides
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # faults in EXIF tags that nothing here reads


class Picture(NamedTuple):
    """An RGB image, perhaps reduced, with the (width, height) of its upright original and that one's orientation."""

    rgb: Image.Image
    size: tuple[int, int]
    orientation: int = 1

    def pixels(self, area: int, stride: int, window: np.ndarray | None = None) -> np.ndarray:
        """About `area` pixels as (h, w, 3) bytes, each side a multiple of `stride`.

        `window` is the part to take, as a box in fractions of the image.
        """
        width, height = self.size if window is None else (window[2:] - window[:2]) * self.size
        aspect = min(max(width / height, 1 / 16), 16)
        rows = max(2, round(math.sqrt(area / aspect) / stride))
        columns = max(2, round(math.sqrt(area * aspect) / stride))
        box = None if window is None else tuple((window.clip(0, 1) * np.tile(self.rgb.size, 2)).tolist())
        return np.array(self.rgb.resize((columns * stride, rows * stride), Image.Resampling.BICUBIC, box, 3))


class _PixelBudget:
    """Lets threads decode side by side while their images together have at most `MAX_PIXELS`."""

    def __init__(self) -> None:
        self.free, self.changed = MAX_PIXELS, threading.Condition()

    @contextmanager
    def take(self, pixels: int) -> Iterator[None]:
        if pixels > MAX_PIXELS:
            raise Image.DecompressionBombError
        with self.changed:
            self.changed.wait_for(lambda: self.free >= pixels)
            self.free -= pixels
        try:
            yield
        finally:
            with self.changed:
                self.free += pixels
                self.changed.notify_all()


_budget = _PixelBudget()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Image.UnidentifiedImageError as error:
        raise UnreadableImage("empty, or not an image") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"over the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # on a damaged file, a decoder may raise anything
        raise UnreadableImage(getattr(error, "strerror", None) or str(error) or type(error).__name__) from error


@contextmanager
def opened(source: Source, area: float | None = None) -> Iterator[Picture]:
    """Decode an image. Given `area`, a large one comes at no less than twice that many pixels.

    Its pixels count against the limit until the block ends, so the block must open no other image.
    """
    with ExitStack() as stack:
        with _explained():
            picture = _decode(source, area, stack)
        yield picture


def read(source: Source, area: float | None = None) -> Picture:
    """`opened`, for a picture that is small enough to keep."""
    with opened(source, area) as picture:
        return picture


def path_of(source: Source) -> Path | None:
    return source.file if isinstance(source, Frame) else source if isinstance(source, Path) else None


def _decode(source: Source, area: float | None, stack: ExitStack) -> Picture:
    source = source.file if isinstance(source, Frame) else source
    if isinstance(source, np.ndarray):
        return _upright(_from_array(source), 1, area)
    if isinstance(source, Image.Image):
        source.load()
        return _upright(source, orientation(source), area)
    if _is_tiff(source):
        import tifffile

        with tifffile.TiffFile(source) as file:
            page = file.pages.first
            if page.bitspersample not in range(9):  # Pillow would cut deep colour to its top eight bits
                stack.enter_context(_budget.take(page.imagewidth * page.imagelength))
                return _upright(_from_array(page.asarray()), int(page.tags.valueof("Orientation", 1)), area)
    with Image.open(source) as image:
        stored = image.size
        if area and stored[0] * stored[1] <= MAX_PIXELS:
            scale = math.sqrt(2 * area / (stored[0] * stored[1]))
            image.draft(None, (math.ceil(stored[0] * scale), math.ceil(stored[1] * scale)))
        stack.enter_context(_budget.take(image.width * image.height))
        if image.format == "PNG" and ";16" in str(image.tile[0].args):
            import imagecodecs

            turn = orientation(image)
            image.close()
            return _upright(_from_array(imagecodecs.png_decode(source.read_bytes())), turn, area)
        drafted = image.size != stored
        image.load()  # a TIFF is turned here, and loses its orientation
        return _upright(image, orientation(image), area, stored if drafted else None)


def _is_tiff(path: Path) -> bool:
    with _file(path) as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _file(path: Path) -> BinaryIO:
    if path.exists() and not path.is_file():  # reading a pipe would never end
        raise OSError(0, "not a regular file")
    return path.open("rb")


def orientation(image: Image.Image) -> int:
    """An image's EXIF orientation, from 1 to 8. Damaged EXIF data says nothing, which is 1."""
    try:
        value = int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except ValueError, TypeError, SyntaxError, struct.error:
        return 1
    return value if value in UPRIGHT else 1


def _upright(image: Image.Image, turn: int, area: float | None, size: tuple[int, int] | None = None) -> Picture:
    width, height = size or image.size
    if not width * height:
        raise ValueError("it has no pixels")
    profile = image.info.get("icc_profile") if image.mode in ("RGB", "RGBA", "P") else None
    if image.mode[0] in "IF":
        image = _from_array(np.asarray(image))
    if image.has_transparency_data:
        layer = image if image.mode in ("RGBA", "LA") else image.convert("RGBA")
        (image := Image.new("RGB", layer.size, "white")).paste(layer, mask=layer)
        del layer
    image = image if image.mode == "RGB" else image.convert("RGB")
    if area and (scale := math.sqrt(max(2 * area, KEPT) / (image.width * image.height))) < 0.7:
        image = image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)), Image.Resampling.BOX)
    image = image.transpose(UPRIGHT[turn]) if turn in UPRIGHT else image.copy()
    image.info = {"icc_profile": profile} if profile else {}  # no other metadata goes any further
    return Picture(image, (height, width) if turn >= 5 else (width, height), turn)


def _from_array(values: np.ndarray) -> Image.Image:
    """From (h, w), (h, w, c) or (c, h, w), with one to four channels, of any depth."""
    if values.ndim == 3 and values.shape[2] > 4 >= len(values):
        values = values.transpose(1, 2, 0)
    if values.ndim not in (2, 3) or (values := np.atleast_3d(values)).shape[2] > 4 or not values.size:
        raise ValueError(f"expected the shape (h, w), (h, w, c) or (c, h, w) with c up to 4, not {values.shape}")
    if values.dtype != np.uint8:
        values = _to_bytes(values)
    return Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)


def _to_bytes(values: np.ndarray) -> np.ndarray:
    """Scale (h, w, c) to 8 bits by its content. A second or fourth channel is opacity, with a range of its own."""
    colours = 3 if values.shape[2] > 2 else 1
    step = max(1, int(math.sqrt(values.shape[0] * values.shape[1] / 1e6)))
    low, high = np.zeros(values.shape[2], np.float32), np.ones(values.shape[2], np.float32)
    low[:colours], high[:colours] = _range(values[::step, ::step, :colours].astype(np.float32))
    high[colours:] = np.nanmax(values[..., colours:], initial=0) or 1
    scaled = np.empty(values.shape, np.uint8)
    for rows in (slice(first, first + 256) for first in range(0, len(values), 256)):  # floats take four times the room
        scaled[rows] = np.nan_to_num((values[rows] - low) * (255 / (high - low))).clip(0, 255).round()
    return scaled


def _range(values: np.ndarray) -> tuple[float, float]:
    """The values of black and white: a usual range if the content fills half of it, and else the content's own."""
    values = values[np.isfinite(values)]
    low, high = np.quantile(values, [OUTLIERS, 1 - OUTLIERS]) if values.size else (0, 0)
    if low == high:
        low, high = values.min(initial=low), values.max(initial=high)
    for white in USUAL_WHITES:
        if low >= 0 and high <= white and (high - low > white / 2 or low == high):
            return 0, white
    return float(low), float(high if high > low else low + abs(low))


def shape(source: Source) -> tuple[tuple[int, int], int]:
    """The upright (width, height) and the orientation; of a JPEG, from its header alone."""
    if (path := path_of(source)) and path.suffix.lower() in (".jpg", ".jpeg"):
        with _explained(), _file(path) as file, Image.open(file) as image:
            if image.format in ("JPEG", "MPO"):
                turn = orientation(image)
                return (image.size[::-1] if turn >= 5 else image.size), turn
    return read(source, area=1)[1:]


def digest(source: Source) -> str:
    """Hash an image's content; its name and place do not count."""
    if not (path := path_of(source)):
        picture = read(source)
        return hashlib.sha256(repr(picture.size).encode() + picture.rgb.tobytes()).hexdigest()
    with _explained(), _file(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
