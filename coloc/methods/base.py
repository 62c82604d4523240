"""The shape of every method: `Method.fit(group)` gives a `Model`, and `Model.predict(photo)` gives `Detections`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from coloc import images
from coloc.backbones.networks import Network
from coloc.backbones.runner import Photo, Runner
from coloc.detections import Detections
from coloc.errors import ColocError, UnreadableImage
from coloc.parallel import each
from coloc.settings import Settings

T = TypeVar("T")
SHIPPED = Path(__file__).parents[1] / "constants"
WHOLE = np.array([0.0, 0.0, 1.0, 1.0])
HELD = 1000  # photos of earlier samples whose descriptions a group keeps in memory
PICKS = 3  # concepts that a user can choose among


class Labelled(NamedTuple):
    """An image with a user's boxes. Without any, it is a negative."""

    photo: Photo
    boxes: Detections
    complete: bool = True  # whether they are all that it holds


class Guidance(NamedTuple):
    """What a user says beyond the images."""

    classes: Sequence[str] = ("",)
    labelled: Sequence[Labelled] = ()
    folders: Mapping[str, Sequence[int]] = {}  # for each class, the images that are known to hold it
    picks: Mapping[str, int] = {}  # for each class, which of its concepts, from 1
    kinds: int | str | None = None  # how many classes to sort the images into, or "auto"
    concept: Any = None  # a saved one, to apply
    runners_up: bool = False  # whether to find examples of the other concepts
    rename: bool = False  # whether the user has named the class, whatever a saved concept calls it
    start: Any = None  # an earlier concept, from which learning may go on


class Model:
    """What a method has learnt of a group. It may be kept, and asked about any image."""

    verdict = "unjudged"  # on the group
    classes: Sequence[str] = ()  # where it names them
    history: np.ndarray | None = None  # of a search: the (step, weight) of each improvement

    def predict(self, photo: Photo) -> Detections:
        raise NotImplementedError

    def remarks(self, name: str) -> list[str]:
        """What a user should know about a class."""
        return []

    def candidates(self, photo: Photo) -> Detections | None:
        """The boxes that it chooses among, if there are such, in the order in which they were proposed."""
        return None


class Method(Settings):
    """A method and its settings, which are its fields."""

    protocol: ClassVar[str] = "instance"  # the one that its paper is scored under
    all_instances: ClassVar[bool] = False  # whether it gives more than an image's best box
    guided: ClassVar[bool] = False  # whether it heeds all of a `Guidance`
    constants: tuple[tuple[str, Path], ...] = Field(default=(), exclude=True, repr=False)  # in place of shipped ones

    def supervision(self) -> str:
        """The labels behind its networks."""
        return "none"

    def networks(self) -> list[Network]:
        """Those that see each whole image, so that a cache can be filled ahead."""
        return []

    def describe(self, photo: Photo) -> Any:
        """All that it needs of one image. Ask through `described`, which does the work once."""
        return [photo.features(network) for network in self.networks()]

    def described(self, photo: Photo) -> Any:
        return photo.once(self, self.describe)

    def fit(self, group: Group) -> Model:
        raise NotImplementedError

    def fit_guided(self, group: Group, guidance: Guidance) -> Model:
        """Most methods heed only the folders, by fitting each alone."""
        parts = guidance.folders or {guidance.classes[0]: range(len(group))}
        models = {}
        for name, indices in parts.items():
            with suppress(NothingReadable):
                models[name] = self.fit(part := group.part(indices))
                if len(parts) == 1:
                    group.take_over(part)
        return EachFolder(models, {group.names[i]: name for name, indices in parts.items() for i in indices})

    def fit_seeds(self, group: Group) -> Sequence[Model]:
        """A model for each seed, if it draws random numbers."""
        return [self.fit(group)]

    def trained(self) -> Mapping[str, Callable[[Group, Path], None]]:
        """The constants that it reads, by file name, each with the function that makes it from a training set."""
        return {}

    def inputs(self) -> list[Path]:
        """A user's files and folders that it reads, beyond the images."""
        return []

    def constant(self, name: str) -> Path:
        if not (path := dict(self.constants).get(name, SHIPPED / name)).exists():
            raise ColocError(f"{name} does not ship with coloc; the pipeline makes it for a variant in params.yaml")
        return path


@dataclass
class EachFolder(Model):
    models: Mapping[str, Model]
    folders: Mapping[str, str]  # by the image's name

    def predict(self, photo: Photo) -> Detections:
        name = self.folders.get(photo.name) or next(iter(self.models))
        if name not in self.models:
            images.read(photo.source, area=1)  # which says why none of its folder could be read
        return replace(self.models[name].predict(photo), classes=name)


class NothingReadable(ColocError):
    """No image of a group can be read, so there is nothing to fit."""


class Group:
    """Images that share a kind of object. Only a bounded sample of them is ever in memory.

    `labels` holds the boxes that a method is allowed to see, by the image's position.
    """

    def __init__(
        self,
        sources: Sequence[images.Source],
        runner: Runner | None = None,
        names: Sequence[str] | None = None,
        name: str = "",
        labels: Mapping[int, Detections] | None = None,
    ) -> None:
        self.sources, self.runner, self.name, self.labels = sources, runner or Runner(), name, labels or {}
        self.names = names or [str(i) for i in range(len(sources))]
        self.held: dict[int, Photo] = {}
        self._digests: list[str] = []

    def __len__(self) -> int:
        return len(self.sources)

    def part(self, indices: Sequence[int]) -> Group:
        return Group([self.sources[i] for i in indices], self.runner, [self.names[i] for i in indices], self.name)

    def take_over(self, other: Group) -> None:
        """What another group of the same images has in memory."""
        self.held, self._digests = other.held, other._digests

    def photo(self, index: int) -> Photo:
        photo = self.held.get(index) or Photo(self.sources[index], self.runner, self.names[index], self.name)
        if self._digests and self._digests[index]:
            photo.digest = self._digests[index]
        return photo

    def map(self, work: Callable[[Photo], T], indices: Sequence[int] | None = None) -> list[T | UnreadableImage]:
        indices = range(len(self)) if indices is None else indices
        return list(self.runner.map(work, map(self.photo, indices), len(indices), self.name))

    def all(self, work: Callable[[Photo], T], indices: Sequence[int] | None = None) -> list[T]:
        """Like `map`, but an unreadable image is an error."""
        results: list[Any] = self.map(work, indices)
        for index, result in zip(indices or range(len(self)), results, strict=False):
            if isinstance(result, UnreadableImage):
                raise ColocError(f"{self.sources[index]}: {result}")
        return results

    def digests(self) -> list[str]:
        """Of each image's content; empty where it cannot be read."""
        if not self._digests:
            chunks = each(lambda first: [*map(_digest, self.sources[first : first + 64])], range(0, len(self), 64))
            self._digests = [digest for chunk in chunks for digest in chunk]
        return self._digests

    def hold(self, method: Method, indices: Sequence[int]) -> dict[int, Photo]:
        """Describe some images, and keep the descriptions. Those that cannot be read are left out."""
        wanted = set(indices)
        for index in [index for index in self.held if index not in wanted][:-HELD]:
            del self.held[index]
        photos = zip(indices, self.described(method, [*map(self.photo, indices)]), strict=True)
        self.held |= (readable := {index: photo for index, photo in photos if photo})
        return readable

    def described(self, method: Method, photos: Sequence[Photo]) -> list[Photo | None]:
        """Any photos, with their descriptions in memory; None for one that cannot be read."""
        new = [photo for photo in photos if method not in photo.memo]
        for photo, description in zip(new, self.runner.map(method.describe, new, len(new), self.name), strict=True):
            if not isinstance(description, UnreadableImage):
                photo.memo[method] = description
        return [photo if method in photo.memo else None for photo in photos]

    def shuffled(self, among: Sequence[int]) -> list[int]:
        """In the order of their content's hash, so that names and order do not matter. Identical files count once."""
        by_digest = {self.digests()[index]: index for index in among}
        return [by_digest[digest] for digest in sorted(by_digest) if digest]

    def sample(self, method: Method, limit: int) -> dict[int, Photo]:
        """`hold` at most `limit` images."""
        order = self.shuffled(range(len(self))) if len(self) > limit else list(range(len(self)))
        for first in range(0, len(order), limit):
            if photos := self.hold(method, sorted(order[first : first + limit])):
                return photos
        raise NothingReadable("none of the images could be read")

    def predict(self, model: Model, indices: Sequence[int] | None = None) -> list[Detections]:
        results = self.map(model.predict, indices)
        return [result if isinstance(result, Detections) else Detections.unreadable(result) for result in results]


def _digest(source: images.Source) -> str:
    with suppress(UnreadableImage):
        return images.digest(source)
    return ""
