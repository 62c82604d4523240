"""Which label goes with which image.

Two paths go together if they are the same, or else if one ends with the other. So `day2/001.jpg` never takes the label
of `day1/001.jpg`. They are compared whole first, and then with less and less of what tools change.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from urllib.parse import unquote

from coloc.errors import ColocError
from coloc.formats.records import long_stem, stems
from coloc.images import SUFFIXES

Parts = tuple[str, ...]
ENDINGS = SUFFIXES | {".xml", ".txt", ".json"}
KINDS = {"images", "image", "imgs", "jpegimages", "frames", "labels", "label", "annotations", "annots", "masks"}
KINDS |= {"groundtruth", "data", "obj_train_data", "default"}
SPLITS = {"train", "val", "valid", "validation", "test"}
ROBOFLOW = re.compile(r"_(jpe?g|png|bmp|webp|tiff?|heic|avif|jfif)\.rf\.\w+", re.IGNORECASE)
LABEL_STUDIO = re.compile(r"^(?:.*/upload/\d+/|(.*/))?[0-9a-f]{8}(?:-|__)(?=[^/]+$)")


def _whole(path: str) -> Parts:
    return tuple(part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", path)) if part not in ("", ".", ".."))


def _bare(path: str) -> Parts:
    *folders, file = _whole(path) or [""]
    stem, dot, ending = file.rpartition(".")
    return *folders, stem if (dot + ending).lower() in ENDINGS else file


def _without(names: set[str]) -> Callable[[str], Parts]:
    def parts(path: str) -> Parts:
        *folders, stem = (part.casefold() for part in _bare(path))
        return *(folder for folder in folders if folder not in names), stem

    return parts


def _letters(path: str) -> Parts:
    """Tools that rename an image also replace its spaces and signs."""
    *folders, stem = _without(KINDS | SPLITS)(path)
    return *folders, re.sub(r"[\W_]+", " ", re.sub(r"[()]", "", stem)).strip()


FORMS = (_whole, _bare, _without(KINDS), _without(KINDS | SPLITS))


def _index(paths: Mapping[int, str], form: Callable[[str], Parts], tails: bool = False) -> dict[Parts, list[int]]:
    found = defaultdict(list)
    for number, path in paths.items():
        parts = form(path)
        for start in range(1, len(parts)) if tails else [0]:
            found[parts[start:]].append(number)
    return found


def _candidates(
    images: Mapping[int, str], labels: Mapping[int, str], form: Callable[[str], Parts], exact: bool
) -> Iterator[tuple[list[int], list[int]]]:
    """Sets of images and of labels that go together; those that share the most folders first."""
    ours, theirs = _index(images, form), _index(labels, form)
    if exact:
        pairs = [(key, ours[key], theirs[key]) for key in ours if key in theirs]
    else:
        our_tails, their_tails = _index(images, form, tails=True), _index(labels, form, tails=True)
        pairs = [(key, ours[key], their_tails[key]) for key in ours if key in their_tails]
        pairs += [(key, our_tails[key], theirs[key]) for key in theirs if key in our_tails]
    for _, some, others in sorted(pairs, key=lambda pair: -len(pair[0])):
        yield some, others


def unrenamed(path: str) -> str:
    """Less the hashes that Roboflow and Label Studio add."""
    path = unquote(path.replace("\\", "/").rpartition("?d=")[2])
    return LABEL_STUDIO.sub(lambda match: match[1] or "", ROBOFLOW.sub("", path))


def match(
    images: Sequence[str],
    labels: Sequence[str],
    others: Sequence[str] = (),
    same: Callable[[list[int]], bool] = lambda _: False,
) -> dict[int, int]:
    """The position of each image's label, for those that have one. An ambiguous name is an error.

    `others` holds a second name for each label, or "". `same` says whether some images are copies of one photo.
    """
    names, paths = dict(enumerate(images)), dict(enumerate(labels))
    renamed = {k: name for k, path in paths.items() if (name := unrenamed(path)) != path}
    exported = [dict(enumerate(stems(images))), {i: long_stem(name) for i, name in names.items()}]
    exported = [{i: stem for i, stem in some.items() if stem != _bare(names[i])[-1]} for some in exported]
    attempts = [
        (names, paths, FORMS),
        *((some, paths, FORMS[-1:]) for some in exported),
        (names, {k: name for k, name in enumerate(others) if name}, FORMS),
        (names, renamed, (*FORMS, _letters)),
        (exported[0], renamed, (_letters,)),
    ]
    found: dict[int, int] = {}
    used: set[int] = set()
    for ours, theirs, forms in attempts:
        for exact, form in ((exact, form) for exact in (True, False) for form in forms):
            ours, theirs = {i: ours[i] for i in ours if i not in found}, {k: theirs[k] for k in theirs if k not in used}
            for some, rivals in _candidates(ours, theirs, form, exact) if ours and theirs else ():
                some, rivals = [i for i in some if i not in found], [k for k in rivals if k not in used]
                if some and len(rivals) > 1:
                    both = " or with ".join(labels[k] for k in rivals[:2])
                    raise ColocError(f"{images[some[0]]} could go with {both}; give labels that hold only one")
                if rivals and len(some) > 1 and not same(some):
                    both = " or with ".join(images[i] for i in some[:2])
                    raise ColocError(f"the label {labels[rivals[0]]} could go with {both}; put it in a like folder")
                if some and rivals:
                    found |= dict.fromkeys(some, rivals[0])
                    used.add(rivals[0])
    return found
