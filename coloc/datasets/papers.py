"""The two papers' data sets, each read from its official layout."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy

from coloc import images, inputs
from coloc.datasets.download import Origin, user_folder
from coloc.datasets.record import Entry, require
from coloc.detections import Detections
from coloc.errors import ColocError
from coloc.formats import labels, masks, voc
from coloc.formats.coco import read as read_coco
from coloc.formats.records import blaming

YOUTUBE_CLASSES = ("aeroplane", "bird", "boat", "car", "cat", "cow", "dog", "horse", "motorbike", "train")
VOC_TUNED = 2500  # the first ids, on which settings may be chosen


def voc07(origin: Origin, subset: int | None = None) -> Iterator[Entry]:
    """VOC 2007 trainval, or its first `subset` ids. An image joins each class that it shows plainly."""
    root = origin.folder("VOCtrainval_06-Nov-2007.tar", "VOCdevkit/VOC2007") / "VOCdevkit/VOC2007"
    require([listing := root / "ImageSets/Main/trainval.txt"])
    ids = listing.read_text("utf-8-sig").split()[:subset]
    if not subset and len(ids) != 5011:
        raise ColocError(f"a partial copy: {listing} lists {len(ids)} of 5011 images")
    files = [(root / f"JPEGImages/{image}.jpg", root / f"Annotations/{image}.xml") for image in ids]
    require([path for pair in files for path in pair], ". To use only the first images, set `subset` in params.yaml")
    for number, (image, (path, annotation)) in enumerate(zip(ids, files, strict=True)):
        found = voc.read_file(annotation)
        for name in sorted({*found.classes[~found.difficult]}):
            yield Entry(name, image, path, found.named(name), tuned=number < VOC_TUNED)


def coco(origin: Origin) -> Iterator[Entry]:
    """Some images of COCO train2017, as one group."""
    user, paths = user_folder(), []
    for name in (f"train2017/{image}.jpg" for image in origin.listing):
        own = user and user / "coco" / name
        paths.append(own if own and own.is_file() else origin.download(name, f"coco/{name}"))
    listing = "annotations/instances_train2017.json"
    root = origin.folder(
        "annotations/annotations_trainval2017.zip", listing, lambda names: {listing} & {*names}, "coco"
    )
    with blaming(root / listing, "COCO JSON"):
        document, wanted = json.loads((root / listing).read_bytes()), {path.name for path in paths}
        listed = {image["id"]: image for image in document["images"] if image["file_name"] in wanted}
        boxes = [item for item in document["annotations"] if item["image_id"] in listed and not item.get("iscrowd")]
        found = {
            one.path: one.read() for one in read_coco(document | {"images": listed.values(), "annotations": boxes})
        }
    for path in paths:
        if path.name not in found:
            raise ColocError(f"a partial copy: {root / listing} does not list {path.name}")
        yield Entry("train", path.stem, path, found[path.name], tuned=True)


def od100(origin: Origin) -> Iterator[Entry]:
    """The 100-image subsets of Object Discovery. As in its scorer, a mask is its first channel, and may be empty."""
    groups = {"airplane": "Data/Airplane100", "car": "Data/Car100", "horse": "Data/Horse100"}

    def keep(names: list[str]) -> list[str]:
        return [name for name in names if name.startswith(tuple(f"{folder}/" for folder in groups.values()))]

    root = origin.folder("ObjectDiscovery-data.zip", groups["airplane"], keep, "ObjectDiscovery-data")
    for group, folder in groups.items():
        paths = [path for path in inputs.find(root / folder) if path.parent == root / folder]
        if len(paths) != 100:
            raise ColocError(f"a partial copy: {root / folder} holds {len(paths)} of 100 images")
        require(files := [path.parent / "GroundTruth" / f"{path.stem}.png" for path in paths])
        for path, mask in zip(paths, files, strict=True):
            yield Entry(
                group, f"{group}/{path.stem}", path, labels.fitted(masks.read(mask, 1), *images.shape(path)), mask
            )


def youtube_v1(origin: Origin) -> Iterator[Entry]:
    """The annotated frames of YouTube-Objects v1.0. Corners may be swapped or lie outside the frame."""
    ending = "_sticks.mat"

    def keep(names: list[str]) -> list[str]:
        return [part for name in names if name.endswith(ending) for part in (name, name.removesuffix(ending))]

    for group in YOUTUBE_CLASSES:
        root = origin.folder(f"{group}.tar.gz", f"{group}/data", keep, "youtube-objects")
        files = sorted((root / group).glob(f"data/*/shots/*/[!.]*.jpg{ending}"))
        frames = [file.with_name(file.name.removesuffix(ending)) for file in files]
        require(frames or [root / group / f"data/*/shots/*/*{ending}"])
        for file, frame in zip(files, frames, strict=True):
            size, cells = images.shape(frame)[0], scipy.io.loadmat(file)["coor"].ravel()
            corners = [np.sort(cell.astype(float).reshape(2, 2), 0).clip(0, size) for cell in cells if cell.size]
            image = frame.relative_to(root).with_suffix("").as_posix()
            yield Entry(group, image, frame, Detections(np.array(corners), size, classes=group))


def read_youtube_v2(folder: Path, group: str) -> dict[str, Detections]:
    """One class's boxes by frame, from both splits. The files hold small one-based integers."""
    frames = {}
    for split in ("Training", "Test"):
        require([path := folder / group / f"bb_gt{split}_{group}.mat"])
        for item in scipy.io.loadmat(path)[f"bb_gt{split}"].ravel():
            corners = item["boxes"].astype(float).reshape(-1, 4) - [1, 1, 0, 0]
            frame = f"{group}/{item['im'].item().removeprefix(group)}"
            frames[frame] = Detections(corners, classes=group)
    return frames


def youtube_v2(origin: Origin) -> Iterator[Entry]:
    """The annotated frames of YouTube-Objects v2.2."""
    truth = origin.folder("GroundTruth.tar.gz", "GroundTruth", within="youtube-objects") / "GroundTruth"
    for group in YOUTUBE_CLASSES:
        frames = read_youtube_v2(truth, group)
        wanted = [f"{frame}.jpg" for frame in frames]

        def keep(names: list[str], wanted: frozenset[str] = frozenset(wanted)) -> list[str]:
            return [name for name in names if name.removeprefix("./") in wanted]

        root = origin.folder(f"{group}.tar.gz", wanted[0], keep, "youtube-objects")
        require([root / name for name in wanted])
        for frame, found in sorted(frames.items()):
            yield Entry(group, frame, root / f"{frame}.jpg", found)
