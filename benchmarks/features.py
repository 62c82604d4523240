"""Each feature through the API and the command, and how exports grow with their rows."""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
from PIL import Image

import coloc
from benchmarks.harness import Rows, folder_of, localize, seconds, voc
from coloc.evaluate import evaluate
from pipeline import data

SIZES = (10, 500, 5000)
CLASSES = ("bird", "car", "cat", "dog", "person")


def _labels(dataset: str, name: str, folder: Path, count: int) -> Path:
    """A folder of `count` images, and beside it the labels of five of the class."""
    entries = data.load(dataset).groups[name][:5]
    others = [entry.source for entry in data.load(dataset).groups[name][5:]]
    for i, source in enumerate([entry.source for entry in entries] + (others * count)[: count - 5]):
        (folder / f"{i}.jpg").symlink_to(Path(str(source)).resolve())
    with (path := folder.parent / "labels.csv").open("w") as file:
        rows = [[f"{i}.jpg", *box] for i, entry in enumerate(entries) for box in entry.labels.boxes]
        csv.writer(file).writerows([["image", "x0", "y0", "x1", "y1"], *rows])
    return path


def _clip(folder: Path, count: int) -> None:
    """That many seconds of DAVIS, at five frames a second."""
    frames = [entry.source.file for entry in data.load("davis").groups["car-shadow"]]  # type: ignore[union-attr]
    pictures = [av.VideoFrame.from_image(Image.open(path)).reformat(format="yuv420p") for path in frames]
    with av.open(folder / "clip.mp4", "w") as clip:
        stream = clip.add_stream(
            "mpeg4", rate=5, width=pictures[0].width, height=pictures[0].height, bit_rate=2_000_000
        )
        for i in range(5 * count):
            (frame := pictures[i % len(pictures)]).pts = i
            clip.mux(stream.encode(frame))
        clip.mux(stream.encode())


def _prepared(feature: str, folder: Path, count: int) -> dict[str, Any]:
    """Fill a folder, and return the options."""
    if feature.startswith("labels"):
        return {"labels": _labels(*(("nwpu", "ship") if "tiles" in feature else ("voc07", "car")), folder, count)}
    if feature == "video":
        _clip(folder, count)
        return {}
    for name in CLASSES if feature == "classes" else [""]:
        (folder / name).mkdir(exist_ok=True)
        for path in voc(name)[: count // len(CLASSES)] if name else voc("car" if count <= 500 else None)[:count]:
            (folder / name / path.name).symlink_to(path.resolve())
    return {"classes": {"by_folder": True}, "masks": {"masks": True}}.get(feature, {})


def every_feature(sizes: tuple[int, ...] = SIZES) -> Rows:
    """Seconds with no cache, through the API, which leaves out loading, and through the command."""
    coloc.localize(voc("car")[:2], masks=True, cache=False)
    for feature in ("plain", "gallery", "masks", "classes", "labels", "labels, tiles", "video"):
        row, out = {"feature": feature}, {"gallery": "out", "masks": "out.json"}.get(feature, "out.csv")
        for count in sizes:
            with folder_of([]) as folder:
                options = _prepared(feature, folder, count)
                flags = [
                    f"--{key}".replace("_", "-") + ("" if value is True else f"={value}")
                    for key, value in options.items()
                ]

                def api(folder: Path = folder, options: Any = options, out: str = out) -> None:
                    coloc.localize(folder, cache=False, progress=False, **options).save(
                        folder.parents[1] / f"api-{out}"
                    )

                row[f"{count:,}"] = f"{seconds(api):.1f} / {localize(folder, '--no-cache', *flags, out=out)[0]:.1f}"
        yield row


def rows() -> Rows:
    """A fixed camera's frames, in folders that share their file names: exported as YOLO, and then evaluated."""
    for count in (5000, 50_000):
        with TemporaryDirectory() as scratch:
            Image.open(voc()[0]).resize((64, 48)).save(frame := Path(scratch, "frame.jpg"))
            for i in range(count):
                (link := Path(scratch, "in", f"day{i // 100}", f"{i % 100}.jpg")).parent.mkdir(
                    parents=True, exist_ok=True
                )
                link.symlink_to(frame)
            result, out = coloc.localize(Path(scratch, "in"), "whole-image", progress=False), Path(scratch, "out")
            times = seconds(result.save, out, "yolo"), seconds(evaluate, out / "boxes.csv", out)
        yield {"rows": count, "export, s": round(times[0], 1), "evaluate, s": round(times[1], 1)}
