"""Where results go. Nothing appears until all is written, and nothing is deleted but what coloc wrote, unchanged."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from coloc import images
from coloc.backbones import cache
from coloc.errors import ColocError
from coloc.files import check_writable, nearest, staged
from coloc.formats.labels import SET_ASIDE
from coloc.formats.records import CREDIT
from coloc.inputs import EXPORT_MARK

RECORD = ".coloc.json"  # in an output folder: the hash of each file that was written, and what it was made from
FILE_FORMATS = {".csv": "csv", ".json": "coco"}
MADE = {  # what each format adds to a folder; its writer is given the first
    "csv": ["boxes.csv"],
    "gallery": ["gallery.html"],
    "coco": ["annotations.json", "frames"],
    "voc": ["Annotations", "ImageSets", "labelmap.txt", "JPEGImages"],
    "yolo": ["data.yaml", "images", "labels", "classes.txt"],
    "crops": ["crops"],
    "masks": ["masks"],
}
OF_VIDEO = ("frames", "JPEGImages")


class Written(NamedTuple):
    paths: list[Path]
    set_aside: list[Path]  # where files went that were edited or added since the last run

    def __str__(self) -> str:
        lines = ["Wrote", *(f"  {path}" for path in self.paths)]
        if self.set_aside:
            place = os.path.commonpath(self.set_aside)
            lines.append(f"Moved {len(self.set_aside)} edited or added file(s) aside, to {place}")
        return "\n".join(lines)


def _hash(path: Path) -> str:
    if path.is_symlink() or not path.is_file():
        return ""
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


def _files(path: Path) -> Iterator[Path]:
    """A file, or all below a folder. A link is not followed."""
    if path.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            yield from _files(child)
    elif os.path.lexists(path):
        yield path


def _load(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(record := json.loads(path.read_bytes()), dict) and isinstance(record.get("files"), dict):
            return record
    return {"files": {}}


def _receipt(file: Path) -> Path:
    """A file that is written alone has its record in the cache folder, under its hash."""
    return cache.folder() / "written" / f"{_hash(file)}.json"


def record_of(path: Path) -> dict[str, Any]:
    """What was noted when this folder, or this file, was written. Paths in it are relative to the folder."""
    if path.is_dir():
        return _load(path / RECORD)
    return record if path.name in (record := _load(path.parent / RECORD))["files"] else _load(_receipt(path))


class Output:
    """A .csv or .json file, or else a folder with boxes.csv, gallery.html and the `formats`."""

    def __init__(self, path: Path, format: str | None = None, masks: bool = False, overwrite: bool = False) -> None:
        if format not in (None, *(valid := ("csv", "coco", "voc", "yolo", "crops"))):
            raise ColocError(f"unknown format {format!r}; choose from {', '.join(valid)}")
        self.path, self.overwrite = path, overwrite
        self.single = None if path.is_dir() else FILE_FORMATS.get(path.suffix.lower())
        if self.single and format not in (None, self.single):
            raise ColocError(f"{path} is named as a {self.single} file, but the format is {format}")
        if self.single == "csv" and masks:
            raise ColocError(f"{path} cannot hold masks; give a folder or a .json file")
        self.folder = path.parent if self.single else path
        kinds = dict.fromkeys(["csv", "gallery", format or "csv", "masks" if masks else "csv"])
        self.formats = {self.single: [path.name]} if self.single else {kind: MADE[kind] for kind in kinds}

    def _targets(self, frames: bool) -> list[Path]:
        return [self.folder / name for made in self.formats.values() for name in made if frames or name not in OF_VIDEO]

    def _earlier(self) -> list[Path]:
        """What earlier runs put in the folder. It all goes, so that the folder is always one set."""
        recorded = {name.split("/")[0] for name in _load(self.folder / RECORD)["files"]}
        if self.single and self.path.name not in recorded:
            return []

        def ours(path: Path) -> bool:
            if path.name in recorded or (path / EXPORT_MARK).exists():
                return True
            if recorded or not path.is_file():
                return False
            with path.open("rb") as file:
                return CREDIT.encode() in file.read(100)

        known = {name for made in MADE.values() for name in made}
        present = sorted(self.folder.iterdir()) if self.folder.is_dir() else []
        return [path for path in present if path.name in known and ours(path)]

    def claims(self, path: Path) -> bool:
        """Whether a path is, or lies in, something that this output writes or replaces."""
        resolved, own = path.resolve(), [*self._targets(True), *self._earlier(), self.folder / RECORD]
        return resolved == self.path.resolve() or any(resolved.is_relative_to(target.resolve()) for target in own)

    def check(self, sources: Sequence[images.Source] = ()) -> None:
        """Refuse before the work starts."""
        check_writable(self.folder, self.path)
        frames, earlier = any(isinstance(source, images.Frame) for source in sources), self._earlier()
        if frames and self.single == "coco":
            raise ColocError(f"{self.path} cannot hold a video's frames; give a folder and --format coco")
        folders = {source.parent for source in sources if isinstance(source, Path)}
        links = {source.resolve().parent for source in sources if isinstance(source, Path) and source.is_symlink()}
        real = {folder.resolve() for folder in folders} | links
        for target in [*self._targets(frames), *earlier]:
            if os.path.lexists(target) and not self.overwrite:
                raise ColocError(f"{target} exists; pass --overwrite to replace it. Your edits are then moved aside")
            if target.is_dir() and target not in earlier:
                raise ColocError(f"{target} is a folder that coloc did not make; move it, or choose another -o")
            if target.is_dir() and any(folder.is_relative_to(target.resolve()) for folder in real):
                raise ColocError(f"{target} holds input images; choose another -o")

    def write(self, writer: Callable[[str, Path], None], notes: dict[str, Any]) -> Written:
        """`writer(format, path)` writes each format, in a draft folder. `notes` join the record."""
        with TemporaryDirectory(prefix=".partial-", dir=nearest(self.folder)) as scratch:
            draft = Path(scratch, "new")
            draft.mkdir()
            for kind, made in self.formats.items():
                writer(kind, draft / made[0])
            new = sorted(draft.iterdir())
            for folder in filter(Path.is_dir, new):
                (folder / EXPORT_MARK).touch()
            record = notes | {"files": {file.relative_to(draft).as_posix(): _hash(file) for file in _files(draft)}}
            Path(scratch, RECORD).write_text(json.dumps(record))

            self.check()
            self.folder.mkdir(parents=True, exist_ok=True)
            earlier = self._earlier()
            leaving = sorted({*earlier, *filter(os.path.lexists, (self.folder / path.name for path in new))})
            moved = self._set_aside(leaving)
            for path in filter(os.path.lexists, leaving):
                path.rename(Path(scratch, f"old-{path.name}"))
            for path in new:
                path.rename(self.folder / path.name)
            if not self.single or earlier:
                Path(scratch, RECORD).replace(self.folder / RECORD)
            else:
                with suppress(OSError), staged(_receipt(self.path)) as receipt:
                    receipt.write_text(json.dumps(record))
        return Written([self.folder / path.name for path in new], moved)

    def _set_aside(self, leaving: list[Path]) -> list[Path]:
        """Move whatever is not as coloc wrote it: into kept/1/, kept/2/, ...; or for a single file, beside it."""
        hashes = record_of(self.path)["files"]
        files = [file for path in leaving for file in _files(path) if file.name != EXPORT_MARK]
        foreign = [file for file in files if _hash(file) != hashes.get(file.relative_to(self.folder).as_posix())]
        if not foreign:
            return []
        if self.single and foreign == [self.path]:
            names = (self.path.with_stem(f"{self.path.stem}.{SET_ASIDE}-{number}") for number in count(1))
            return [self.path.rename(next(name for name in names if not os.path.lexists(name)))]
        places = (self.folder / SET_ASIDE / str(number) for number in count(1))
        place = next(place for place in places if not os.path.lexists(place))
        place.mkdir(parents=True)
        (place / EXPORT_MARK).touch()
        moved = [place / file.relative_to(self.folder) for file in foreign]
        for file, target in zip(foreign, moved, strict=True):
            target.parent.mkdir(parents=True, exist_ok=True)
            file.rename(target)
        return moved
