"""Time and memory against the size of the collection."""

from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import coloc
from benchmarks.harness import Rows, folder_of, localize, seconds, voc
from coloc.evaluate import evaluate


def memory() -> Rows:
    """The whole command with no cache, gallery included."""
    for count in (500, 5000):
        with folder_of(voc()[:count]) as folder:
            time, gigabytes = localize(folder, "--no-cache", out="out")
        yield {
            "images": count,
            "seconds": round(time),
            "ms an image": round(1000 * time / count),
            "GB": round(gigabytes, 2),
        }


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
