"""Made-up archives in the official layouts, with their quirks. Each returns {URL path: bytes}."""

import io
import tarfile
import zipfile

import numpy as np
from PIL import Image
from scipy.io import savemat

from coloc.datasets.papers import YOUTUBE_CLASSES


def encoded(image, kind):
    image.save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def mat(**variables):
    savemat(buffer := io.BytesIO(), variables)
    return buffer.getvalue()


def tar(files, mode="w:gz"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            (info := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def od100(entries):
    """Masks are half the size of their images, in colour, and empty for the first 18, 11 and 7."""
    files, photos = (
        {"Results/x.txt": b"x", "Data/MSRC/a.jpg": b"x"},
        [encoded(Image.open(e.source), "JPEG") for e in entries],
    )
    for folder, without in {"Airplane100": 18, "Car100": 11, "Horse100": 7}.items():
        for i in range(100):
            mask = Image.new("RGB", (224, 168), (0, 9, 9))
            if i >= without:
                mask.paste((1, 0, 0), tuple(int(value) // 2 for value in entries[i % len(entries)].labels.boxes[0]))
            files[f"Data/{folder}/{3 * i:04}.jpg"] = photos[i % len(entries)]
            files[f"Data/{folder}/GroundTruth/{3 * i:04}.png"] = encoded(mask, "PNG")
    return {"/ObjectDiscovery-data.zip": zipped(files)}


def youtube_v1(entries):
    """Frame names repeat across shots. Each annotated frame has its box swapped, and one that overshoots."""
    archives = {}
    for name in YOUTUBE_CLASSES:
        files = {}
        for shot, entry in enumerate(entries):
            x0, y0, x1, y1 = entry.labels.boxes[0]
            cells, folder = np.empty((1, 2), object), f"{name}/data/0009/shots/{shot:03}"
            cells[0, 0], cells[0, 1] = np.array([[x1], [y0], [x0], [y1]]), np.array([[-5.0, 330, 4, 999]])
            files[f"{folder}/frame0001.jpg"] = files[f"{folder}/frame0002.jpg"] = encoded(
                Image.open(entry.source), "JPEG"
            )
            files[f"{folder}/frame0001.jpg_sticks.mat"], files[f"{folder}/tubes.mat"] = mat(coor=cells), mat(x=1)
        archives[f"/{name}.tar.gz"] = tar(files)
    return archives


def youtube_v2(entries):
    archives, truth = {}, {}
    for name in YOUTUBE_CLASSES:
        frames = {f"{name}/{i:08}.jpg": encoded(Image.open(entries[0].source), "JPEG") for i in (1, 2, 3)}
        archives[f"/{name}.tar.gz"] = tar(frames)
        for split, frame, dtype in (("Training", 1, np.uint8), ("Test", 3, np.uint16)):
            items = np.array(
                [(f"{name}{frame:08}", np.array([[1, 1, 255, 200]], dtype))], [("im", object), ("boxes", object)]
            )
            truth[f"GroundTruth/{name}/bb_gt{split}_{name}.mat"] = mat(**{f"bb_gt{split}": items})
    return archives | {"/GroundTruth.tar.gz": tar(truth)}
