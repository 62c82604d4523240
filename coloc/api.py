"""`coloc.localize`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from coloc import boxes, images, inputs, methods
from coloc.backbones.runner import Photo
from coloc.detections import Detections
from coloc.errors import ColocError, UnreadableImage
from coloc.formats import labels
from coloc.inputs import Collection, Input
from coloc.methods.base import Group, Guidance, Labelled, Method, Model
from coloc.options import Options
from coloc.parallel import each
from coloc.result import Result


def localize(images: Input | Iterable[Input], method: str | Method = methods.DEFAULT, **options: Any) -> Result:
    """Box the object that `images` share. Boxes are x0, y0, x1, y1 in pixels of the upright original.

    images: files, folders (searched in depth), videos, PIL images or arrays.
    method: a name in `coloc.methods.METHODS`, or what `coloc.methods.get` gives.

    labels: a file or folder of your boxes for some of the images, or a list of such; later ones count first.
    example: an image and a box in it, to say which thing is meant; or a list of such pairs.
    without: images of like scenes that lack the object, to say which is not meant.
    pick: 2 or 3 boxes a runner-up concept instead of the strongest; with several classes, `{class: 2}`.
    concept: apply this `Concept`, or the one saved in this file, or a list of them. With labels, go on from it.
    by_folder: each subfolder is a class.
    kinds: sort the images into this many classes, or with "auto" into as many as there seem to be.
    name: of the class; by default the folder's.
    all_instances: give every instance in an image, not only the best. The default with labels or masks.
    masks: give each instance a mask. sam: sharpen them with SAM 2.1.
    every: the seconds between the frames that are taken from a video; 0 takes all.
    precise: look for small objects too, at several times the time. fast: take half the time.
    runners_up: keep a few boxes of each other concept, in `result.model.runners_up`.
    device: `auto` takes a GPU that works; or a torch device name.
    precision: `auto`, `int8`, `float16` or `float32`.
    cache: keep the networks' outputs in the user's cache folder.
    scheduler: the address of a Dask scheduler whose workers see the same files.
    progress: show progress bars.
    """
    chosen, asked = Options(method, **options), inputs.listed(images)
    return run(asked, inputs.collect(asked, chosen.every), chosen)


def _given(found: Collection, options: Options, name: str, remarks: list[str]) -> dict[int, Detections]:
    """The user's labels by the image's position, in pixels of the original."""
    read: dict[int, Detections] = {}
    if isinstance(options.labels, Mapping):
        positions = {image: i for i, image in enumerate(found.names)}
        if unknown := [image for image in options.labels if image not in positions]:
            raise ColocError(f"no image is called {unknown[0]!r}; one is called {found.names[0]!r}")
        read = {positions[image]: some for image, some in options.labels.items()}

    def same(some: list[int]) -> bool:
        return len({images.digest(found.sources[i]) for i in some}) == 1

    for place in options.label_places():
        matched = labels.read(place, found.names, same)
        read |= matched.labels
        if matched.unused:
            remarks.append(f"{len(matched.unused)} label(s) go with no image, such as {matched.unused[0]}.")

    def fitted(index: int, some: Detections) -> Detections:
        try:
            some = labels.fitted(some, *images.shape(found.sources[index]))
        except UnreadableImage as error:
            return Detections.unreadable(error)
        if (
            len(some)
            and (boxes.within(some.fractions, np.array([0, 0, 1, 1]))[1] < 0.5)[boxes.area(some.boxes) > 0].any()
        ):
            raise ColocError(f"a label of {found.names[index]} lies outside its {some.size[0]} x {some.size[1]} pixels")
        own = _folder(found.names[index], name) if options.by_folder else name
        return replace(some, classes=[label or own for label in some.classes])

    return dict(zip(read, each(fitted, read, read.values()), strict=True))


def _folder(image: str, otherwise: str) -> str:
    return image.split("/")[0] if "/" in image else otherwise


def _examples(group: Group, options: Options, name: str) -> dict[str, Labelled]:
    """By the image's digest."""
    found: dict[str, Labelled] = {}
    for image, box in options.examples():
        collected = inputs.collect(image)
        if len(collected.sources) > 1:
            raise ColocError(f"an example is one image, not {image}")
        photo = Photo(collected.sources[0], group.runner)
        try:
            size, digest = images.shape(photo.source)[0], photo.digest
        except UnreadableImage as error:
            raise ColocError(f"the example {collected.names[0]}: {error}") from error
        if not boxes.area(box.clip(0, np.tile(size, 2))) >= max(1, boxes.area(box) / 2):
            raise ColocError(f"the example box must be x0, y0, x1, y1 within its image of {size[0]} x {size[1]} pixels")
        if options.by_folder and photo.source not in group.sources:
            raise ColocError("with by-folder, an example must lie in the folder of its class")
        own = _folder(group.names[group.sources.index(photo.source)], name) if options.by_folder else name
        earlier = [found[digest].boxes] if digest in found else []
        found[digest] = Labelled(
            photo, Detections.joined([*earlier, Detections(box, size, classes=own)]), complete=False
        )
    return found


def _with_example(example: Detections, found: Detections) -> Detections:
    """An example's image may hold more instances."""
    other = found.having("found", "unsure")
    return Detections.joined([example, other[boxes.iou(other.boxes[:, None], example.boxes).max(1) < 0.3]])


def _guidance(group: Group, options: Options, name: str, examples: Iterable[Labelled]) -> Guidance:
    labelled = [Labelled(group.photo(i), some) for i, some in group.labels.items() if some.status != "unreadable"]
    if options.without is not None:
        without = Group(inputs.collect(options.without, options.every).sources, group.runner)
        if not (drawn := without.shuffled(range(len(without)))):
            raise ColocError("none of the images without the object could be read")
        labelled += [Labelled(without.photo(i), Detections(np.zeros((0, 4)))) for i in drawn]
    folders: dict[str, list[int]] = {}
    for i, image in enumerate(group.names if options.by_folder else []):
        folders.setdefault(_folder(image, name), []).append(i)
    labelled += examples
    classes = list(dict.fromkeys([*folders, *sorted({label for one in labelled for label in one.boxes.classes})])) or [
        name
    ]
    picks = dict(options.pick) if isinstance(options.pick, Mapping) else {classes[0]: options.pick}
    if not isinstance(options.pick, Mapping) and options.pick != 1 and len(classes) > 1:
        raise ColocError(f"with several classes, say which one to pick for, as in --pick {classes[0]}={options.pick}")
    if unknown := [label for label in picks if label not in classes]:
        raise ColocError(f"there is no class {unknown[0]!r} to pick for; there are {', '.join(classes)}")
    return Guidance(
        classes,
        labelled,
        folders,
        picks,
        options.kinds,
        options.saved_concept(),
        options.runners_up,
        bool(options.name),
    )


def run(
    asked: list[Input], found: Collection, options: Options, earlier: Result | None = None, save: bool = False
) -> Result:
    """Fit and predict. An `earlier` result of the same images lends what it has in memory, and what it has learnt.

    Where all images are labelled there is nothing to fit, unless the concept is wanted, to `save` it.
    """
    name, remarks = options.name or (found.root.name if found.root else "") or "object", list(found.remarks)
    given = _given(found, options, name, remarks)
    if len(named := {label for some in given.values() for label in some.classes}) == 1 and not options.by_folder:
        name = named.pop()
    group = Group(found.sources, options.runner(), found.names, labels=given)
    if earlier:
        group.take_over(earlier.group)
    examples = _examples(group, options, name)
    guidance = _guidance(group, options, name, examples.values())
    method, rest = options.chosen_method(guidance.concept), [i for i in range(len(group)) if i not in given]
    if rest and given and not method.guided:
        raise ColocError(f"{options.method} takes no labels; consensus-plus and consensus do")
    if earlier and earlier.concept and guidance.concept is None:
        guidance = guidance._replace(start=earlier.concept)

    model, instances = Model(), dict(given)
    if rest or save:
        model = method.fit_guided(group, guidance)
        instances |= dict(zip(rest, group.predict(model, rest), strict=True))
    for i in rest if examples else []:
        if example := examples.get(group.digests()[i]):
            instances[i] = _with_example(example.boxes, instances[i])
    if options.masks or options.sam:
        own = {group.names[i]: some for i, some in instances.items() if "given" in some.statuses}
        indices = [i for i in instances if group.names[i] in own]
        instances |= dict(zip(indices, group.all(partial(_outlined, method, own), indices), strict=True))
    detections = [instances[i] for i in range(len(group))]
    return Result(
        asked, found._replace(remarks=remarks), options, group, model, model.classes or guidance.classes, detections
    )


def _outlined(method: Any, given: Mapping[str, Detections], photo: Photo) -> Detections:
    return method.outline(photo, given[photo.name], {})
