"""Each feature through the API, the command and the pipeline."""

import csv
import sys
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import av
from PIL import Image

import coloc
from benchmarks.harness import Rows, folder_of, localize, project_for, seconds, stage, voc
from pipeline import data

FEATURES = ("plain", "gallery", "masks", "classes", "labels", "review", "video", "tiles")
SIZES = (10, 500, 5000)
UNCACHED = 500  # larger inputs take cached features, so that what a feature adds is not lost beside the network's time
VARIANTS = {"plain": "consensus-plus", "masks": "consensus-plus-masks"}  # the pipeline's other features have one size
OUTPUTS = {"gallery": "out", "review": "out", "masks": "out.json"}
CLASSES = ("bird", "car", "cat", "dog", "person")
LABELLED = 5


def _link(folder: Path, paths: Sequence[Path], count: int) -> None:
    """If the files are too few, they repeat."""
    folder.mkdir(exist_ok=True)
    for i, path in enumerate(islice(cycle(paths), count)):
        (folder / f"{i}{path.suffix}").symlink_to(path.resolve())


def _labelled(dataset: str, name: str, folder: Path, count: int) -> Path:
    """Fill a folder with images of a class, and write the labels of the first few beside it."""
    entries = data.load(dataset).groups[name][::-1]
    paths = [Path(str(entry.source)) for entry in entries]
    _link(folder, [*paths[:LABELLED], *islice(cycle(paths[LABELLED:]), count)], count)
    rows = [[f"{i}.jpg", *box] for i, entry in enumerate(entries[:LABELLED]) for box in entry.labels.boxes]
    with (path := folder.parents[1] / "labels.csv").open("w") as file:
        csv.writer(file).writerows([["image", "x0", "y0", "x1", "y1"], *rows])
    return path


def _clip(path: Path, duration: int) -> Path:
    """So many seconds of a DAVIS sequence in a loop, at five frames a second."""
    frames = [entry.source.file for entry in data.load("davis").groups["car-shadow"]]  # type: ignore[union-attr]
    pictures = [av.VideoFrame.from_image(Image.open(file)).reformat(format="yuv420p") for file in frames]
    with av.open(path, "w") as clip:
        stream = clip.add_stream(
            "mpeg4", rate=5, width=pictures[0].width, height=pictures[0].height, bit_rate=2_000_000
        )
        for i, frame in enumerate(islice(cycle(pictures), 5 * duration)):
            frame.pts = i
            clip.mux(stream.encode(frame))
        clip.mux(stream.encode())
    return path


def _prepared(feature: str, folder: Path, count: int) -> dict[str, Any]:
    """Fill a folder, and return the options."""
    match feature:
        case "labels" | "review":
            return {"labels": _labelled("voc07", "car", folder, count)}
        case "tiles":
            return {"labels": _labelled("nwpu", "ship", folder, count)}
        case "classes":
            for name in CLASSES:
                _link(folder / name, voc(name), count // len(CLASSES))
            return {"by_folder": True}
        case "video":
            duration = min(count, UNCACHED)
            _link(folder, [_clip(folder.parents[1] / "clip.mp4", duration)], count // duration)
        case _:
            _link(folder, voc("car"), count)
    return {"masks": True} if feature == "masks" else {}


def _times(feature: str, folder: Path, count: int) -> list[float | None]:
    """Through the API, the command and the pipeline."""
    options, out = _prepared(feature, folder, count), OUTPUTS.get(feature, "out.csv")
    flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in options.items()]
    cached = count > UNCACHED

    def api() -> None:
        coloc.localize(folder, cache=cached, progress=False, **options).save(folder.parents[1] / f"api-{out}")

    if feature == "review":  # the round after the first, which has filled the cache
        (first := coloc.localize(folder, progress=False)).save(folder.parents[1] / out)
        refit = seconds(lambda: first.refit(**options).save(folder.parents[1] / f"api-{out}"))
        return [refit, localize(folder, "--again", *flags, out=out)[0], None]
    if feature == "tiles" and count >= UNCACHED:  # seconds an image, and its crops are never cached
        return [None, None if cached else localize(folder, "--no-cache", *flags)[0], None]
    if cached:
        coloc.localize(folder, progress=False, **options)
    return [
        seconds(api),
        localize(folder, *flags, *([] if cached else ["--no-cache"]), out=out)[0],
        stage(project_for(folder), VARIANTS[feature], cached) if feature in VARIANTS else None,
    ]


def every_feature(sizes: Sequence[int] = SIZES, features: Sequence[str] = FEATURES) -> Rows:
    """Seconds. The API's leave out loading."""
    coloc.localize(voc("car")[:2], masks=True, cache=False)
    for feature in features:
        row = {"feature": feature}
        for count in sizes:
            with folder_of([]) as folder:
                row[f"{count:,}"] = " / ".join(
                    f"{time:.1f}" if time else "–" for time in _times(feature, folder, count)
                )
            print(row, file=sys.stderr)
        yield row
