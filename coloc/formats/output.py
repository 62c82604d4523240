"""Where the command's results go. Nothing appears until all is written, and nothing else is replaced."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from coloc.errors import ColocError
from coloc.formats import gallery
from coloc.formats.exports import WRITERS, Results
from coloc.images import EXPORT_MARK, Source

FILE_FORMATS = {".csv": "csv", ".json": "coco"}


@dataclass
class Output:
    """A .csv or .json file, or else a folder with boxes.csv, gallery.html and the export that `format` names."""

    path: Path
    format: str | None
    overwrite: bool

    def __post_init__(self) -> None:
        single = None if self.path.is_dir() else FILE_FORMATS.get(self.path.suffix.lower())
        if single and self.format not in (None, single):
            raise ColocError(f"{self.path} is named as a {single} file, but the format is {self.format}")
        self.folder, self.has_gallery = self.path.parent if single else self.path, not single
        if single:
            self.plan = [(WRITERS[single][0], [self.path.name])]
        else:
            self.plan = [*(WRITERS[name] for name in {"csv", self.format or "csv"}), (gallery.write, ["gallery.html"])]

    def check(self, sources: Sequence[Source]) -> None:
        """Refuse before the work starts."""
        nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise ColocError(f"cannot write to {self.path}: {nearest} is not a writable folder")
        for target in (self.folder / name for _, names in self.plan for name in names):
            if os.path.lexists(target) and not self.overwrite:
                raise ColocError(f"{target} exists; pass --overwrite to replace it")
            if target.is_dir() and not (target / EXPORT_MARK).exists():
                raise ColocError(f"{target} is a folder that coloc did not make; move it, or choose another -o")
            if target.is_dir() and any(target.resolve() in s.resolve().parents for s in sources if isinstance(s, Path)):
                raise ColocError(f"{target} holds input images; choose another -o")

    def write(self, results: Results) -> None:
        self.check([])
        nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        with TemporaryDirectory(prefix=".partial-", dir=nearest) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            for folder in (new, old):
                folder.mkdir()
            for writer, names in self.plan:
                writer(results, new / names[0])
            self.folder.mkdir(parents=True, exist_ok=True)
            for made in list(new.iterdir()):
                if made.is_dir():
                    (made / EXPORT_MARK).touch()
                    if (self.folder / made.name).exists():
                        (self.folder / made.name).rename(old / made.name)
                made.replace(self.folder / made.name)
