"""Further benchmarks, from public repositories: co-segmentation, video, aerial and microscope images, animals."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from coloc import boxes, images
from coloc.datasets import folders
from coloc.datasets.download import Origin, user_folder
from coloc.datasets.record import Entry, require
from coloc.detections import Detections
from coloc.errors import ColocError
from coloc.formats import labels, masks, voc, yolo

ICOSEG_TUNED = ("015", "022", "025-airshows-helicopter", "041")
DAVIS_TUNED = (
    *("bmx-trees", "breakdance", "car-shadow", "dance-twirl", "drift-straight"),
    *("kite-surf", "libby", "paragliding-launch", "parkour", "soapbox"),
)
SPECK = 0.02  # of the area of the largest piece's box
DAVIS_RATE = 24  # frames a second
STILLS = ("car-shadow", "drift-straight", "libby")


def _counted(paths: list[Path], count: int, root: Path) -> list[Path]:
    if len(paths) != count:
        raise ColocError(f"a partial copy: {root} holds {len(paths)} of {count} images")
    return sorted(paths)


def _masked(group: str, source: images.Source, mask: Path, tuned: bool) -> Entry:
    """A video has one object. In a photo, each piece of the mask is an instance, and a speck counts as difficult."""
    pixels = masks.foreground(mask)
    found = boxes.components(pixels)[1]
    found = boxes.enclose(found)[None] if isinstance(source, images.Frame) and len(found) else found
    specks = boxes.area(found) < SPECK * boxes.area(found).max(initial=0)
    drawn = Detections(found, pixels.shape[::-1], classes=group, difficult=specks)
    return Entry(group, f"{group}/{mask.stem}", source, labels.fitted(drawn, *images.shape(source)), mask, tuned)


def pascal_coseg(origin: Origin) -> Iterator[Entry]:
    """Faktor and Irani's images of 20 classes from PASCAL VOC 2010."""
    root = origin.checkout("pascal-coseg", "Pascal_10", "eval_pascal_10")
    paths = _counted([*root.glob("Pascal_10/*/*.jpg")], 1037, root)
    require(files := [root / "eval_pascal_10" / path.parent.name / f"{path.stem}.png" for path in paths])
    for path, mask in zip(paths, files, strict=True):
        yield _masked(path.parent.name.lower(), path, mask, tuned=False)


def icoseg(origin: Origin) -> Iterator[Entry]:
    """Batra et al.'s 38 groups. The images that have no mask are left out."""
    parts = [f"gui/bachelor/images/icoseg_{part}" for part in ("images", "ground_truth")]
    photos, truth = (origin.checkout("icoseg", *parts) / part for part in parts)
    files = _counted([*truth.glob("*/*.png")], 643, truth)
    require(paths := [photos / mask.parent.name / f"{mask.stem}.jpg" for mask in files])
    for path, mask in zip(paths, files, strict=True):
        words = re.findall("[a-z0-9]+", path.parent.name.lower())
        group = "-".join(words[:3] + words[-1:] if words[0] == "039" else words[:3])  # two differ in their last word
        yield _masked(group, path, mask, group.startswith(ICOSEG_TUNED))


def davis(origin: Origin) -> Iterator[Entry]:
    """The validation sequences of DAVIS 2016 (Perazzi et al.), each as a video."""
    root = origin.checkout("davis", "DAVIS/JPEGImages/480p", "DAVIS/Annotations/480p") / "DAVIS"
    paths = _counted([*root.glob("JPEGImages/480p/*/*.jpg")], 1376, root)
    require(files := [root / "Annotations/480p" / path.parent.name / f"{path.stem}.png" for path in paths])
    for i, (path, mask) in enumerate(zip(paths, files, strict=True)):
        group, last = path.parent.name, paths[(i + 1) % len(paths)].parent != path.parent
        frame = images.Frame(path, group, int(path.stem) / DAVIS_RATE, paths[i - 1 if last else i + 1])
        yield _masked(group, frame, mask, group in DAVIS_TUNED)


def _own_folder(name: str) -> list[Entry]:
    """`photos` and `video` may also lie in COLOC_DATA as a folder for each class, with the labels inside."""
    user = user_folder()
    return (
        [entry._replace(tuned=True) for entry in folders.read(user / name)] if user and (user / name).is_dir() else []
    )


def video(origin: Origin) -> Iterator[Entry]:
    """Every fifth frame of three of those sequences, as stills."""
    if own := _own_folder("video"):
        yield from own
        return
    for entry in davis(origin):
        if entry.group in STILLS and int(entry.image[-5:]) % 5 == 0:
            file, named = images.path_of(entry.source), replace(entry.labels, classes="object")
            yield entry._replace(image=f"{entry.image}.jpg", source=file, labels=named)  # type: ignore[arg-type]


def photos(origin: Origin) -> Iterator[Entry]:
    """Sixty photos each of raccoons, kangaroos and rhinos, which neither VOC nor COCO has."""
    if own := _own_folder("photos"):
        yield from own
        return
    layouts = {"kangaroo": ("images", "annots"), "raccoon": ("images", "annotations"), "rhino": ("datasets",)}
    for group, parts in layouts.items():
        root = origin.checkout(group, *parts)
        require(paths := [root / line.partition("/")[2] for line in origin.listing if line.startswith(f"{group}/")])
        for path in paths:
            if group == "rhino":
                found = yolo.read(path.parents[1] / "labels" / f"{path.stem}.txt")
            else:
                found = voc.read_file(root / parts[1] / f"{path.stem}.xml")
            yield Entry(group, f"{group}/{path.name}", path, labels.fitted(found, *images.shape(path)), tuned=True)


def _by_class(paths: list[Path], found: list[Detections]) -> Iterator[Entry]:
    """An image joins each class that it holds. The first half may be tuned on."""
    for number, (path, some) in enumerate(zip(paths, found, strict=True)):
        for name in sorted({*some.classes}):
            yield Entry(name, path.stem, path, replace(some.named(name), masks=None), tuned=number < len(paths) / 2)


def nwpu(origin: Origin) -> Iterator[Entry]:
    """NWPU VHR-10 (Cheng et al.): aerial images of ten classes."""
    root = origin.checkout("nwpu", top := "NWPU VHR-10_dataset_coco") / top
    paths = _counted([*root.glob("positive image set/*.jpg")], 650, root)
    found = labels.read(root / "annotations.json", [path.name for path in paths]).labels
    yield from _by_class(paths, [found[i] for i in range(len(paths))])


def bccd(origin: Origin) -> Iterator[Entry]:
    """Blood smears. Many red cells are unlabelled."""
    root = origin.checkout("bccd", "BCCD") / "BCCD"
    paths = _counted([*root.glob("JPEGImages/*.jpg")], 364, root)
    require(files := [root / "Annotations" / f"{path.stem}.xml" for path in paths])
    yield from _by_class(paths, [*map(voc.read_file, files)])
