"""What a user asks for: checked before any work, and turned into a method and its guidance."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from coloc import methods
from coloc.backbones import cache, devices
from coloc.backbones.runner import Runner
from coloc.detections import Detections
from coloc.errors import ColocError
from coloc.inputs import Input, absolute, listed
from coloc.methods.base import PICKS, Method
from coloc.methods.consensus.concept import Concept

Place = str | os.PathLike[str]
Example = tuple[Input, Sequence[float]]
FAST, PRECISE = 144, 768  # patches for an image, under those options
GUIDING = ("example", "without", "pick", "concept", "kinds", "precise", "fast", "masks", "sam")
LOCAL = ("device", "precision", "cache", "scheduler", "progress", "runners_up")  # not repeated by `--again`


@dataclass(frozen=True)
class Options:
    """`coloc.localize` describes each."""

    method: str | Method = methods.DEFAULT
    labels: Place | Sequence[Place] | Mapping[str, Detections] | None = None
    example: Example | Sequence[Example] | None = None
    without: Input | Iterable[Input] | None = None
    pick: int | Mapping[str, int] = 1
    concept: Concept | Place | Sequence[Concept | Place] | None = None
    by_folder: bool = False
    kinds: int | str | None = None
    name: str | None = None
    all_instances: bool | None = None
    masks: bool = False
    sam: bool = False
    every: float = 1.0
    precise: bool = False
    fast: bool = False
    runners_up: bool = False
    device: str = "auto"
    precision: str = "auto"
    cache: bool = True
    scheduler: str | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        kind = type(self.method) if isinstance(self.method, Method) else methods.kind(self.method)
        used = [name for name in GUIDING if self._is_set(name)]
        if used and not kind.guided:
            raise ColocError(
                f"{', '.join(used)}: these are options of consensus-plus and consensus, not of {self.method}"
            )
        if self.all_instances and not kind.all_instances:
            raise ColocError(f"{self.method} gives one box an image; the consensus methods give all instances")
        for a, b in [
            ("precise", "fast"),
            *(("kinds", other) for other in ("by_folder", "labels", "example", "concept")),
        ]:
            if self._is_set(a) and self._is_set(b):
                raise ColocError(f"{a} and {b} do not go together".replace("_", "-"))
        if self.concept is not None and ({"without", "pick"} & set(used)):
            raise ColocError("a saved concept cannot be steered: drop without and pick")
        for pick in self.pick.values() if isinstance(self.pick, Mapping) else [self.pick]:
            if pick not in range(1, PICKS + 1):
                raise ColocError(f"pick must be 1 to {PICKS}, not {pick}")
        if self.kinds not in (None, "auto", *range(1, 101)):
            raise ColocError(f"kinds must be auto, or a number from 1 to 100, not {self.kinds!r}")
        if self.precision not in devices.PRECISIONS:
            raise ColocError(f"unknown precision {self.precision!r}; choose from {', '.join(devices.PRECISIONS)}")
        cache.bound()

    def _is_set(self, name: str) -> bool:
        value = getattr(self, name)
        return value not in (1, {}) if name == "pick" else value is not None and value is not False

    def runner(self) -> Runner:
        return Runner(
            cache.folder() if self.cache else None, self.device, self.scheduler, self.progress, self.precision
        )

    def saved_concept(self) -> Concept | None:
        if self.concept is None:
            return None
        several: Any = self.concept if isinstance(self.concept, list | tuple) else [self.concept]
        return Concept.merged([one if isinstance(one, Concept) else Concept.load(one) for one in several])

    def chosen_method(self, concept: Concept | None) -> Method:
        """A saved concept brings its backbone and its patches."""
        changes: dict[str, Any] = {"backbone": concept.backbone, "patches": concept.patches} if concept else {}
        if self.precise or self.fast:
            changes["patches"] = PRECISE if self.precise else FAST
        if self.masks or self.sam:
            changes["masks"] = "sam" if self.sam else "edges"
        method = self.method if isinstance(self.method, Method) else methods.get(self.method)
        if self.precise and "tiles" in type(method).model_fields:
            changes["tiles"] = True
        return method.parse(dict(method) | changes, "the concept") if changes else method

    def examples(self) -> list[tuple[Input, np.ndarray]]:
        some: Any = [] if self.example is None else self.example
        try:
            one = len(some) == 2 and not isinstance(some[0], tuple | list)
            return [(image, np.array(box, float).reshape(4)) for image, box in ([some] if one else some)]
        except (TypeError, ValueError) as error:
            raise ColocError("an example is an image and a box in it: (image, (x0, y0, x1, y1))") from error

    def label_places(self) -> list[Path]:
        return [] if self.labels is None or isinstance(self.labels, Mapping) else [*map(absolute, listed(self.labels))]  # type: ignore[arg-type]

    def recipe(self, inputs: Sequence[Input], folder: Path) -> dict[str, Any] | None:
        """The inputs and options as JSON, with paths relative to a folder; None if any lives in memory alone."""

        def place(path: Any) -> str:
            return (
                os.path.relpath(os.path.realpath(absolute(path).parent), folder.resolve()) + "/" + absolute(path).name
            )

        recipe = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in LOCAL}
        try:
            recipe |= {"images": inputs, "labels": self.label_places()}
            recipe |= {key: [*map(place, listed(recipe[key]))] if recipe[key] else None for key in PLACES}
            recipe["example"] = [(place(image), box.tolist()) for image, box in self.examples()] or None
        except TypeError, ValueError, ColocError:
            return None
        return recipe if isinstance(self.method, str) else None


PLACES = ("images", "labels", "without", "concept")


def from_recipe(recipe: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The arguments of `coloc.localize` that `Options.recipe` noted."""
    known = {"images", *(field.name for field in fields(Options) if field.name not in LOCAL)}
    found = {key: value for key, value in recipe.items() if key in known}
    found |= {key: [absolute(folder.resolve() / path) for path in found[key]] for key in PLACES if found.get(key)}
    examples = [(absolute(folder.resolve() / path), box) for path, box in found.get("example") or []]
    return found | {"example": examples or None}
