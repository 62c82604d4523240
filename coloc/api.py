"""`coloc.localize`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from coloc import settings
from coloc.backbones.cache import folder
from coloc.backbones.networks import PATCHES
from coloc.backbones.runner import Runner
from coloc.errors import ColocError
from coloc.images import SUFFIXES, Source, find
from coloc.localizers import consensus
from coloc.localizers.group import Detection, Findings
from coloc.methods.consensus.concept import Concept
from coloc.names import METHODS
from coloc.result import Result

Input = str | os.PathLike[str] | Image.Image | np.ndarray


def collect(inputs: Input | Iterable[Input]) -> tuple[list[str], list[Source]]:
    """Name and list the images. Files are named from the deepest folder that holds all the inputs."""
    one = isinstance(inputs, str | os.PathLike | Image.Image) or getattr(inputs, "ndim", 4) in (2, 3)
    sources: list[Source] = []
    folders, seen = [], set()
    for item in [inputs] if one else inputs:  # type: ignore[union-attr]
        if isinstance(item, Image.Image | np.ndarray):
            sources.append(item)
            continue
        if not isinstance(item, str | os.PathLike):
            raise ColocError(f"expected a path, a PIL image or a numpy array, not {type(item).__name__}")
        if not (path := Path(os.path.abspath(os.path.expanduser(item)))).exists():
            raise ColocError(f"{item} does not exist")
        folders.append(path if path.is_dir() else path.parent)
        files = find(path) if path.is_dir() else [path] * (path.suffix.lower() in SUFFIXES)
        fresh = [file for file in files if file not in seen]
        seen.update(fresh)
        sources += fresh
    if not sources:
        raise ColocError(f"no images in {', '.join(sorted({*map(str, folders)})) or 'the input'}")
    root = os.path.commonpath(folders) if folders else ""
    return [s.relative_to(root).as_posix() if isinstance(s, Path) else str(i) for i, s in enumerate(sources)], sources


def _paper_method(method: str, sources: Sequence[Source], runner: Runner) -> list[Detection]:
    from coloc.localizers import asoc, baselines, mewc

    if method == "asoc":
        return asoc.localize(sources, settings.Asoc(), runner)
    if method.startswith("mewc-"):
        return mewc.localize(sources, settings.Mewc.parse({"backbone": method.removeprefix("mewc-")}, method), runner)
    return baselines.localize(sources, settings.Baseline.parse({"method": method}, method), runner)


def localize(
    images: Input | Iterable[Input],
    method: str = "consensus",
    *,
    all_instances: bool = False,
    example: tuple[Input, Sequence[float]] | None = None,
    without: Input | Iterable[Input] | None = None,
    pick: int = 1,
    runners_up: bool = False,
    concept: Concept | str | os.PathLike[str] | None = None,
    precise: bool = False,
    device: str = "auto",
    cache: bool = True,
    scheduler: str | None = None,
    progress: bool = True,
) -> Result:
    """Box the object that `images` share. Boxes are x0, y0, x1, y1 in pixels of the upright original.

    images: files, folders (searched in depth), PIL images or (h, w[, channels]) RGB arrays.
    method: one of `coloc.names.METHODS`.
    all_instances: box every instance in an image, not only the best. For the two consensus methods.
    example: an image and a box in it, to say which of the common things is meant.
    without: images of like scenes that lack the object, to say which is not meant.
    pick: 2 or 3 boxes a runner-up concept instead of the strongest.
    runners_up: keep a few boxes of each other concept, in `result.findings.runners_up`.
    concept: apply this `Concept`, or the one saved in this file, instead of finding one.
    precise: look at twice as many patches, at a little over twice the time.
    device: `auto` takes a CUDA GPU if there is one; or a torch device name.
    cache: keep the networks' outputs in the user's cache folder.
    scheduler: the address of a Dask scheduler whose workers see the same files.
    """
    if method not in METHODS:
        raise ColocError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    steered = example is not None or without is not None or pick != 1
    if method != "consensus" and (steered or concept is not None or precise):
        raise ColocError(f"example, without, pick, concept and precise are options of consensus, not of {method}")
    if all_instances and not method.startswith("consensus"):
        raise ColocError(f"{method} gives one box an image; the consensus methods give all instances")
    if steered and concept is not None:
        raise ColocError("a saved concept cannot be steered: drop example, without and pick")
    if pick not in range(1, consensus.CONCEPTS + 1):
        raise ColocError(f"pick must be 1 to {consensus.CONCEPTS}, not {pick}")
    names, sources = collect(images)
    runner, findings = Runner(folder() if cache else None, device, scheduler, progress), Findings()
    chosen = settings.Consensus(patches=2 * PATCHES if precise else PATCHES)
    if concept is not None:
        findings.concept = concept if isinstance(concept, Concept) else Concept.load(Path(concept))
        detections = consensus.apply(findings.concept, sources, chosen, runner)
    elif method == "consensus":
        steering = consensus.Steering(
            example and (collect(example[0])[1][0], np.array(example[1], float)),
            collect(without)[1] if without is not None else [],
            pick,
            runners_up,
        )
        detections, findings = consensus.localize(sources, chosen, runner, steering)
    elif method == "consensus-detector":
        from coloc.localizers import detector

        detections, findings = detector.localize(sources, settings.Candidates(), runner)
    else:
        detections = _paper_method(method, sources, runner)
    for detection in detections:
        kept = slice(None if all_instances and detection.status == "found" else 1)
        detection.boxes, detection.scores = detection.boxes[kept], detection.scores[kept]
    return Result(names, sources, detections, findings)
