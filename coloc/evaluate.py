"""Score a CSV of boxes against a user's labels."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from coloc import images, inputs, scoring
from coloc.detections import TRUSTED, Detections
from coloc.errors import ColocError, UnreadableImage
from coloc.formats import labels, masks, matching, output, table
from coloc.formats.records import stems
from coloc.scoring import CORNERS, PAIR

Shape = tuple[tuple[int, int], int]  # an image's upright size, and its orientation


class Truth(NamedTuple):
    labels: Detections  # in pixels of the original
    as_read: Detections
    names: list[str]  # under which the CSV has the photo


def _shapes(boxes: Path, names: Sequence[str], folders: Sequence[Path], needed: set[int]) -> dict[int, Shape]:
    """From the first of `folders` that has the image; or else from the record of the run, which knows its size."""
    record, files = output.record_of(boxes), dict[int, Path]()
    roots = [boxes.parent / record.get("root", ""), boxes.parent]
    for folder in folders[:1]:
        paths = inputs.find(folder, exports=True)
        pairs = matching.match(names, [path.relative_to(folder).as_posix() for path in paths], same=lambda _: True)
        files = {i: paths[k] for i, k in pairs.items()}
    found: dict[int, Shape] = {}
    for i in needed:
        places = [files.get(i), *(root / names[i] for root in roots)]
        recorded = tuple(record.get("sizes", {}).get(names[i], ()))
        if file := next((place for place in places if place and place.is_file()), None):
            try:
                found[i] = images.shape(file)
            except UnreadableImage as error:
                raise ColocError(f"{file}: {error}") from error
        if recorded and (i not in found or found[i][0] != recorded):
            found[i] = recorded, 1  # type: ignore[assignment]
    return found


def _truth(boxes: Path, place: Path, pictures: Path | None, ours: Mapping[str, Detections]) -> dict[str, Truth]:
    """By the first name of each labelled photo."""
    names, classes = list(ours), {name for found in ours.values() for name in found.classes}

    def same(some: list[int]) -> bool:  # one photo in the folders of several classes
        folders, rest = zip(*(names[i].partition("/")[::2] for i in some), strict=True)
        return len(set(rest)) == 1 and set(folders) <= classes

    matched = labels.read(place, names, same)
    stated = {i for i, found in matched.labels.items() if all(found.size)}
    shapes = _shapes(boxes, names, [pictures] if pictures else [], stated)
    fractional = {i for i in stated - {*shapes} if matched.labels[i].size == (1, 1) and len(matched.labels[i])}
    if fractional and not pictures:  # YOLO's images lie beside its labels, or in a folder next to theirs
        top = next((path.parent for path in (place, place.parent) if path.name.lower() == "labels"), place)
        shapes |= _shapes(boxes, names, [top if top.is_dir() else top.parent], fractional)
    unseen = stated - {*shapes}
    by_label: dict[str, Truth] = {}
    for i, found in matched.labels.items():
        if i in fractional and i not in shapes:
            raise ColocError(
                f"YOLO labels need the size of {names[i]}, which is not under {pictures or place}; pass --images"
            )
        if i in unseen and len(found) and (ours[names[i]].boxes[:, 2:] > np.add(found.size, 2)).any():
            raise ColocError(f"the labels of {names[i]} were drawn on a copy of another size; pass --images")
        fitted = labels.fitted(found, *shapes.get(i, (found.size, 1)))
        by_label.setdefault(matched.entries[i], Truth(fitted, found, [])).names.append(names[i])
    known = {name.casefold() for truth in by_label.values() for name in truth.labels.classes}
    for path, truth in by_label.items():
        if len(truth.names) > 1 and not all(name.partition("/")[0].casefold() in known for name in truth.names):
            raise ColocError(f"the label {path} could go with {truth.names[0]} or with {truth.names[1]}")
    return {truth.names[0]: truth for truth in by_label.values()}


def _frame(found: Sequence[tuple[str, Detections]]) -> pd.DataFrame:
    every = Detections.joined([some for _, some in found])
    image = [name for name, some in found for _ in range(len(some))]
    columns = {"class": every.classes, "image": image, "score": every.scores, "status": every.statuses}
    flags = {"difficult": every.difficult, "truncated": every.truncated}
    return pd.DataFrame(columns | dict(zip(CORNERS, every.boxes.T, strict=True)) | flags)


def _pair_classes(ours: pd.DataFrame, truth: pd.DataFrame, name: str | None) -> dict[str, tuple[Any, Any]]:
    """For each class to be scored, its boxes and its true ones. Case does not count.

    Where no class of the boxes is among the labels', a box answers to any label.
    """
    our_classes, true_classes = ({key.casefold(): key for key in sorted({*some["class"]})} for some in (ours, truth))
    our_key, true_key = ours["class"].str.casefold(), truth["class"].str.casefold()
    shared = [key for key in our_classes if key in true_classes]
    if name is None and not shared:
        return {"all": (ours, truth)}
    if name is not None and name.casefold() not in true_classes:
        raise ColocError(f"no label is called {name!r}; there are {', '.join(true_classes.values()) or 'none'}")
    if name is not None and name.casefold() not in shared:
        if len(our_classes) > 1 or shared:
            raise ColocError(f"no box is of the class {name!r}; there are {', '.join(our_classes.values())}")
        return {name: (ours, truth[true_key == name.casefold()])}
    keys = [name.casefold()] if name else shared
    return {true_classes[key]: (ours[our_key == key], truth[true_key == key]) for key in keys}


def _figures(ours: pd.DataFrame, truth: pd.DataFrame, protocol: str) -> tuple[dict[str, float], pd.DataFrame, Any]:
    """Of one class. An image that holds it, and has no box of it, is wrong."""
    ours, truth = (some.assign(**{"class": ""}) for some in (ours.drop(columns=["difficult", "truncated"]), truth))
    truth = truth.drop(columns=["score", "status"])
    best = ours.sort_values("score", ascending=False, kind="stable").drop_duplicates("image")[[*PAIR, *CORNERS]]
    scored = scoring.score(truth[PAIR].drop_duplicates().merge(best, how="left").fillna(0), truth).dropna(
        subset=protocol
    )
    counts = scoring.counts(ours[ours["status"].isin(TRUSTED)], truth)
    figures = {
        "images": len(scored),
        "corloc": scoring.hits(scored, protocol).mean(),
        "mean_iou": scored[protocol].mean(),
    }
    return figures | {"ap50": scoring.average_precision(ours, truth)} | _rates(counts), scored, counts


def _rates(counts: np.ndarray) -> dict[str, float]:
    right, boxes, instances = counts.tolist()
    return {"precision": 100 * right / max(boxes, 1), "recall": 100 * right / max(instances, 1)}


def _rounded(figures: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value if key == "images" else round(float(value), 3 if key == "mean_iou" else 1)
        for key, value in figures.items()
    }


def _jaccard(folder: Path, ours: Mapping[str, Detections], read: Mapping[str, Detections], name: str | None) -> Any:
    """The mean over the images whose labels have outlines. An image without a mask file has an empty mask."""
    files, values = dict(zip(ours, stems(list(ours)), strict=True)), []
    for image, found in read.items():
        found = found[np.array([name is None or name.casefold() == own.casefold() for own in found.classes], bool)]
        if not len(found) or any(outline is None for outline in found.masks):
            continue
        if not (path := folder / f"{files[image]}.png").exists():
            values.append(0.0)
            continue
        numbers = np.asarray(Image.open(path))
        several = name is not None and len({*ours[image].classes}) > 1
        wanted = [k for k, own in enumerate(ours[image].classes, 1) if own.casefold() == (name or "").casefold()]
        mask, size = np.isin(numbers, wanted) if several else numbers > 0, numbers.shape[::-1]
        drawn = size if found.size in ((0, 0), (1, 1)) else found.size
        true = masks.rasterize(list(found.masks), drawn, size if found.size == (1, 1) else (1, 1))
        values.append(scoring.jaccard(mask, masks.resized(true, size)))
    return {"jaccard": round(float(np.mean(values)), 1)} if values else {}


def evaluate(
    boxes: Path, place: Path, pictures: Path | None = None, name: str | None = None, protocol: str = "instance"
) -> dict[str, Any]:
    """CorLoc, mean IoU, AP50, precision and recall over the labelled images, for each class and for all.

    Images whose boxes are the user's own are left out, unless all are.
    """
    every = table.read(boxes)
    readable = {image: found for image, found in every.items() if found.status != "unreadable"}
    if not readable:
        raise ColocError(f"{boxes} has no boxes")
    truth = _truth(boxes, place, pictures, readable)
    unlabelled = len(readable) - sum(len(found.names) for found in truth.values())
    if predicted := {image: found for image, found in truth.items() if readable[image].status != "given"}:
        truth = predicted
    numbered = labels.class_numbers(place) if name is not None and re.fullmatch(r"\d+", name) else {}
    name = numbered.get(name or "", name)
    ours = _frame([(image, readable[copy]) for image, found in truth.items() for copy in found.names])
    copied = ours["image"].isin([image for image, found in truth.items() if len(found.names) > 1])
    ours = ours[~(copied & ours.duplicated([*PAIR, *CORNERS]))]
    pairs = _pair_classes(ours, _frame([(image, found.labels) for image, found in truth.items()]), name)
    scored = {key: _figures(*pair, protocol) for key, pair in pairs.items() if not pair[1]["difficult"].all()}
    if not (scored := {key: parts for key, parts in scored.items() if len(parts[1])}):
        raise ColocError(f"no image of {boxes} has a box in {place} that the protocol {protocol} counts")
    by_class, best = (
        pd.DataFrame([parts[0] for parts in scored.values()]),
        pd.concat(parts[1] for parts in scored.values()),
    )
    overall = {"corloc": by_class["corloc"].mean(), "mean_iou": best[protocol].mean(), "ap50": by_class["ap50"].mean()}
    figures = {"images": best["image"].nunique(), "unlabelled": unlabelled}
    figures |= _rounded(overall | _rates(np.sum([parts[2] for parts in scored.values()], axis=0)))
    if (boxes.parent / "masks" / inputs.EXPORT_MARK).exists():
        figures |= _jaccard(
            boxes.parent / "masks", every, {image: found.as_read for image, found in truth.items()}, name
        )
    return figures | {"classes": {key: _rounded(parts[0]) for key, parts in scored.items()}}
