"""The image reader, on files as cameras and scientists save them."""

import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import save_turned
from PIL import Image, ImageOps

from coloc import images, inputs
from coloc.errors import UnreadableImage


def difference(picture, photo):
    return np.abs(np.array(picture.rgb.resize(photo.size), float) - np.array(photo.convert("RGB"))).mean()


@pytest.mark.parametrize("orientation", [2, 3, 5, 6, 8])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic"])
def test_images_come_upright(tmp_path, photo, suffix, orientation):
    save_turned(photo, path := tmp_path / f"a.{suffix}", orientation)
    for area in (None, 20_000):
        picture = images.read(path, area)
        assert picture.size == photo.size
        assert difference(picture, photo) < 9


@pytest.mark.parametrize(
    ("mode", "name"), [("CMYK", "a.jpg"), ("P", "a.gif"), ("RGBA", "a.png"), ("L", "a.bmp"), ("LA", "a.png")]
)
def test_colour_modes(tmp_path, photo, mode, name):
    (stored := photo.convert(mode)).save(tmp_path / name, quality=98)
    assert difference(images.read(tmp_path / name), stored) < 2


@pytest.mark.parametrize(
    ("top", "dtype", "name"), [(65535, np.uint16, "a.png"), (4095, np.uint16, "a.tif"), (1, np.float32, "a.tif")]
)
def test_deep_grey(tmp_path, photo, top, dtype, name):
    Image.fromarray((np.array(grey := ImageOps.grayscale(photo)) / 255 * top).astype(dtype)).save(tmp_path / name)
    assert difference(images.read(tmp_path / name), grey) < 0.6


@pytest.mark.parametrize("name", ["over.tif", "thermal.tif", "thermal.png", "twelve.tif", "twelve.png", "holes.tif"])
def test_deep_images_are_scaled_by_their_content(tmp_path, photo, name):
    rgb = np.array(ImageOps.autocontrast(photo), float)
    values = {
        "over": np.where(np.arange(rgb.size).reshape(rgb.shape) == 5, 1.02, rgb / 255).astype(np.float32),
        "thermal": (7000 + rgb.mean(-1) * 2).astype(np.uint16),
        "twelve": (rgb * 16).astype(np.uint16),
        "holes": np.where(np.arange(rgb.size).reshape(rgb.shape) == 5, np.nan, rgb - 500).astype(np.float32),
    }[name.split(".")[0]]
    if name.endswith("png"):
        (tmp_path / name).write_bytes(imagecodecs.png_encode(values))
    else:
        tifffile.imwrite(tmp_path / name, values, photometric="rgb" if values.ndim == 3 else "minisblack")
    read = np.array(images.read(tmp_path / name).rgb, float).mean(-1)
    assert np.corrcoef(read.ravel(), rgb.mean(-1).ravel())[0, 1] > 0.995 and np.ptp(read) > 200


def test_arrays_and_transparency(photo):
    pixels, grey = np.array(photo), photo.convert("L")
    assert difference(images.read(pixels / 255), photo) < 0.6
    assert difference(images.read(pixels.transpose(2, 0, 1)), photo) == 0
    assert difference(images.read(np.array(grey)[..., None]), grey) == 0
    assert images.read(Image.new("RGBA", (3, 3), (9, 9, 9, 0))).rgb.getpixel((0, 0)) == (255, 255, 255)
    with pytest.raises(UnreadableImage, match=r"\(9, 40, 50\)"):
        images.read(np.zeros((9, 40, 50), np.uint8))


@pytest.mark.parametrize("suffix", ["jpg", "webp"])
def test_a_mistyped_exif_tag_does_not_hide_the_orientation(tmp_path, photo, suffix):
    tags = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", 282, 2, 4, b"300\0")  # a resolution as text
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    photo.transpose(Image.Transpose.ROTATE_90).save(path := tmp_path / f"a.{suffix}", exif=exif, quality=98)
    assert difference(images.read(path), photo) < 5


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    for side in (13_100, 30_000):
        (path := tmp_path / "a.pgm").write_bytes(f"P5 {side} {side} 255 ".encode())
        with pytest.raises(UnreadableImage, match="limit"):
            images.read(path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_huge_images_take_turns(tmp_path):
    for name in "ab":
        Image.new("1", (13_000, 13_000), name == "a").save(tmp_path / f"{name}.png")
    script = f"import coloc; coloc.localize({str(tmp_path)!r}); print(open('/proc/self/status').read())"
    status = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert int(status.split("VmHWM:")[1].split()[0]) < 3e6


def test_nothing_is_passed_over_unseen(tmp_path, photo):
    photo.save(tmp_path / "a.hif", "HEIF")
    photo.save(tmp_path / "b.mpo", save_all=True, append_images=[photo])
    for name in ("c.CR3", "d.cr3", "README"):
        (tmp_path / name).touch()
    (tmp_path / "gone.jpg").symlink_to("nowhere")
    found = inputs.collect([tmp_path, tmp_path / "c.CR3"])
    assert (found.names, found.skipped) == (["a.hif", "b.mpo", "gone.jpg"], {".cr3": 2, "without a type": 1})
    assert all(images.read(source).size == photo.size for source in found.sources[:2])
    with pytest.raises(UnreadableImage):
        images.read(found.sources[2])
