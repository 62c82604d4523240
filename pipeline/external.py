"""Someone else's boxes, as a method."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pydantic import ConfigDict, Field

from coloc.backbones.runner import Photo
from coloc.detections import Detections
from coloc.errors import ColocError
from coloc.formats import table
from coloc.images import SUFFIXES
from coloc.methods.base import Group, Method, Model


def _bare(image: str) -> str:
    path = Path(image)
    return image.removesuffix(path.suffix) if path.suffix.lower() in SUFFIXES else image


@lru_cache(2)
def _read(path: Path, stamp: int) -> dict[str, Detections]:
    return {_bare(image): found for image, found in table.read(path).items()}


class External(Method):
    model_config = ConfigDict(populate_by_name=True)

    boxes: str  # a CSV with the columns class, image, x0, y0, x1, y1, and perhaps score
    labels: str = Field(alias="supervision")

    def supervision(self) -> str:
        return self.labels

    def inputs(self) -> list[Path]:
        return [Path(self.boxes).expanduser()]

    def fit(self, group: Group) -> Model:
        [path] = self.inputs()
        if not path.is_file():
            raise ColocError(f"there is no file {path}")
        return Listed(path, _read(path, path.stat().st_mtime_ns))


@dataclass
class Listed(Model):
    path: Path
    rows: dict[str, Detections]

    def predict(self, photo: Photo) -> Detections:
        found = self.rows.get(_bare(photo.name)) or self.rows.get(f"{photo.folder}/{_bare(photo.name)}")
        if found is None or not len(own := found.named(photo.folder)):
            raise ColocError(
                f"{self.path} has no row for the class {photo.folder} in {photo.name}. "
                "Every image of a class needs one; a row with empty corners counts as wrong"
            )
        return own
