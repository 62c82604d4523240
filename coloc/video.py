"""Video files as frames. They are decoded in one pass, and the chosen ones wait on disk, so memory stays flat."""

import math
import shutil
import weakref
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from PIL import Image

from coloc.backbones import cache
from coloc.errors import ColocError
from coloc.images import Frame, Source

SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".3gp"}
MOMENT = 0.035  # the least seconds between a frame and the neighbour against which its motion is measured
NEIGHBOUR = 480  # pixels along the longer side of a neighbour
QUALITY = 95


class Scratch:
    """A folder that is removed with this object. It lies in the cache, which a cluster's workers see too."""

    def __init__(self) -> None:
        try:
            cache.folder().mkdir(parents=True, exist_ok=True)
            self.path = Path(mkdtemp(prefix="frames-", dir=cache.folder()))
        except OSError:
            self.path = Path(mkdtemp(prefix="coloc-frames-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def _decoded(path: Path, faults: list[str]) -> Iterator[tuple[float, Any]]:
    """Each frame that can be decoded, with its time since the first. What goes wrong is added to `faults`."""
    import av

    try:
        if not path.is_file():
            raise OSError(0, "not a regular file")
        with (
            path.open("rb") as file,
            av.open(file, options={"protocol_whitelist": "none"}) as clip,
        ):
            stream, first, time = clip.streams.video[0], None, 0.0
            stream.thread_type, step = "AUTO", 1 / float(stream.average_rate or 25)
            for packet in clip.demux(stream):
                try:
                    decoded = packet.decode()
                except av.FFmpegError as error:
                    faults.append(error.strerror or "a frame is damaged")
                    continue
                for frame in decoded:
                    stamp = frame.time if frame.time is not None else (first or 0) + time + step
                    first = stamp if first is None else first
                    yield (time := stamp - first), frame
            stated = stream.duration * stream.time_base if stream.duration else (clip.duration or 0) / av.time_base
            if time < stated - 1 - 2 * step:
                faults.append("it is cut short")
    except (av.FFmpegError, OSError, IndexError) as error:
        faults.append(getattr(error, "strerror", None) or "it has no video stream")


def _save(frame: Any, path: Path, longest: int | None = None) -> Path:
    """Upright, as a phone's player shows it."""
    scale = min(1, (longest or math.inf) / max(frame.width, frame.height))
    image: Image.Image = frame.to_image(
        width=max(1, round(frame.width * scale)), height=max(1, round(frame.height * scale))
    )
    image.rotate(frame.rotation, expand=True).save(path, quality=QUALITY)
    return path


def frames(path: Path, name: str, every: float, remarks: list[str]) -> dict[str, Source]:
    """The first frame of each span of `every` seconds, named NAME#000123 by its place among all the frames.

    A file that gives no frame stands for itself, and will be unreadable.
    """
    if not 0 <= every < math.inf:
        raise ColocError(f"every must be a number of seconds, at least 0, not {every}")
    scratch, faults, due = Scratch(), list[str](), 0.0
    taken: dict[str, Frame] = {}
    waiting: list[str] = []  # for their neighbour
    recent: list[tuple[float, Any]] = []
    for index, (time, frame) in enumerate(_decoded(path, faults)):
        if ready := [key for key in waiting if time - taken[key].time >= MOMENT or len(waiting) > 16]:
            neighbour = _save(frame, scratch.path / f"{index}-small.jpg", NEIGHBOUR)
            taken.update({key: taken[key]._replace(neighbour=neighbour) for key in ready})
            waiting = [key for key in waiting if key not in ready]
        if time >= due - 1e-4 or not every:
            due = (math.floor((time + 1e-4) / every) + 1) * every if every else 0
            waiting.append(key := f"{name}#{index:06}")
            taken[key] = Frame(_save(frame, scratch.path / f"{index}.jpg"), name, round(time, 3), None, scratch)
        recent = [*recent[-2:], (time, frame)]
    if waiting and len(recent) > 2:  # the last frames look back instead
        neighbour = _save(recent[0][1], scratch.path / "last-small.jpg", NEIGHBOUR)
        taken.update({key: taken[key]._replace(neighbour=neighbour) for key in waiting})
    if faults:
        remarks.append(
            f"{name}: {faults[0]}; " + (f"read up to {recent[-1][0]:.1f} s." if taken else "no frame was read.")
        )
    return dict(taken) or {name: path}
