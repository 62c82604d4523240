"""Pictures that leave with an export. They carry their pixels and their colour profile, and nothing else."""

import re
from contextlib import suppress
from pathlib import Path

from PIL import Image

from coloc import images

QUALITY = 95
LOSSY = ("JPEG", "MPO", "HEIF", "AVIF")  # what cannot be copied of these becomes a JPEG, and anything else a PNG
PNG_CHUNKS = (b"IHDR", b"IDAT", b"IEND", b"iCCP", b"sRGB", b"gAMA", b"cHRM")
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # one that is followed by a length, or ends the image


def _bare_jpeg(data: bytes) -> bytes:
    """Without comments, application segments and whatever follows the image, such as a second one or a video."""
    kept, at, scanning = [data[:2]], 2, False
    while marker := MARKER.search(data, at):
        start, kind = marker.start(), marker[0][1]
        if scanning:
            kept.append(data[at:start])
        if kind == 0xD9:
            return b"".join([*kept, marker[0]])
        at, scanning = start + 2 + int.from_bytes(data[start + 2 : start + 4]), kind == 0xDA
        body = data[start + 4 : at]
        if kind == 0xE0 and body.startswith(b"JFIF\0"):
            kept.append(b"\xff\xe0\0\x10" + body[:12].ljust(14, b"\0"))  # less its thumbnail
        elif kind < 0xE0 or (kind, body[:5]) in ((0xE2, b"ICC_P"), (0xEE, b"Adobe")):  # the last names the colour space
            kept.append(data[start:at])
    return b"".join([*kept, data[at:], b"\xff\xd9"])


def _bare_png(data: bytes) -> bytes:
    kept, at, kind = [data[:8]], 8, b""
    while at < len(data) and kind != b"IEND":
        kind, end = data[at + 4 : at + 8], at + 12 + int.from_bytes(data[at : at + 4])
        if kind in PNG_CHUNKS:
            kept.append(data[at:end])
        at = end
    return b"".join(kept)


def save(picture: Image.Image, path: Path) -> None:
    """Save what `images.read` gave, or a part of it."""
    picture.save(path, quality=QUALITY, compress_level=3, icc_profile=picture.info.get("icc_profile"))


def write(source: images.Source, folder: Path, stem: str) -> Path:
    """Write an image as any trainer reads it. A plain, upright JPEG or PNG keeps its compressed pixels."""
    folder.mkdir(exist_ok=True)
    kind, plain = "", False
    if path := images.path_of(source):
        with suppress(Image.UnidentifiedImageError), Image.open(path) as image:  # Pillow does not open every TIFF
            kind = image.format or ""
            plain = image.mode in ("RGB", "L") and not image.has_transparency_data and ";16" not in str(image.tile)
    target = folder / f"{stem}.{'jpg' if kind in LOSSY else 'png'}"
    if path and plain and kind in ("JPEG", "MPO", "PNG") and images.shape(path)[1] == 1:
        target.write_bytes((_bare_png if kind == "PNG" else _bare_jpeg)(path.read_bytes()))
    else:
        with images.opened(source) as picture:
            save(picture.rgb, target)
    return target
