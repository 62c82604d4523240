"""What `coloc.localize` returns."""

import html
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from coloc import drawing, inputs
from coloc.detections import TRUSTED, Detections
from coloc.errors import ColocError
from coloc.formats import coco, masks, review, table, voc, yolo
from coloc.formats.output import Output, Written
from coloc.formats.records import Item, printable, stems
from coloc.images import Frame, Source
from coloc.methods.base import Group, Model
from coloc.methods.consensus.concept import Concept
from coloc.options import Options

if TYPE_CHECKING:
    import pandas as pd

WRITERS = {"coco": coco.write, "voc": voc.write, "yolo": yolo.write, "crops": masks.write_crops, "masks": masks.write}
TRAINING = ("coco", "voc", "yolo")  # a detector learns to miss what these leave out, so they hold all instances
SHOWN = 24
CARD = f"margin:4px;width:{drawing.CELL[0]}px;overflow-wrap:anywhere"


@dataclass(repr=False)
class Result:
    """The boxes of some images. `names`, `sources` and `detections` are in the order of the input."""

    asked: list[inputs.Input]
    collection: inputs.Collection
    options: Options
    group: Group
    model: Model  # it can be asked about further images
    classes: Sequence[str]
    instances: list[Detections]  # all that were found, whatever `all_instances` says

    @property
    def names(self) -> list[str]:
        return self.collection.names

    @property
    def sources(self) -> list[Source]:
        return self.collection.sources

    @property
    def verdict(self) -> str:
        """`shared`, `mixed`, `unsure`, `nothing-in-common` or `blank`; `unjudged` where nothing was tested."""
        return self.model.verdict

    @property
    def concept(self) -> Concept:
        """What the consensus methods found, to save or to apply to new images. It is false if it has no class."""
        return getattr(self.model, "saved", Concept({}))

    @cached_property
    def detections(self) -> list[Detections]:
        """For each image, the best box of each class; or with `all_instances`, every box."""
        return self._listed(training=False)

    def _listed(self, training: bool) -> list[Detections]:
        options, wanted = self.options, self.options.all_instances
        if wanted or (wanted is None and (training or options.labels is not None or options.masks or options.sam)):
            return self.instances
        return [*map(_best_of_each_class, self.instances)]

    def columns(self) -> list[str]:
        named = len(self.classes) > 1 or self.options.labels is not None
        timed = any(isinstance(source, Frame) for source in self.sources)
        return table.COLUMNS + (["class"] if named else []) + (["time"] if timed else []) + ["doubt"]

    def rows(self, detections: Sequence[Detections] | None = None) -> Iterator[dict[str, Any]]:
        """Every image has a row, its best box first."""
        for name, source, found in zip(self.names, self.sources, detections or self.detections, strict=True):
            shared = {"image": name, "time": getattr(source, "time", None), "doubt": found.doubt}
            if not len(found):
                yield shared | {"status": found.status, "class": ""}
            for box, score, status, label in zip(
                found.boxes.tolist(), found.scores.tolist(), found.statuses, found.classes, strict=True
            ):
                yield (
                    shared
                    | dict(zip(table.CORNERS, box, strict=True))
                    | {"score": score, "status": status, "class": label}
                )

    def to_dataframe(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.rows(), columns=self.columns()).astype(dict.fromkeys([*table.CORNERS, "score"], float))

    def refit(self, **changes: Any) -> Result:
        """The same images with some options changed, such as `pick=2` or more `labels`. What is in memory is reused."""
        from coloc.api import run

        if "every" in changes:
            raise ColocError("other frames are other images: call coloc.localize again")
        return run(self.asked, self.collection._replace(remarks=[]), replace(self.options, **changes), self)

    def review(self) -> Any:
        """The review page as a notebook widget. Its `result` is the latest refit."""
        try:
            from coloc.formats.review.widget import Review
        except ImportError as error:
            raise ColocError("the widget needs anywidget: install coloc with its extra, [review]") from error
        return Review(self)

    def _items(self, detections: Sequence[Detections], unsure: bool) -> list[Item]:
        """The images that belong in a training set. With several classes, a photo that is there twice comes once."""
        kept, seen = [], set()
        digests = self.group.digests() if self.options.by_folder else self.names
        for digest, item in zip(
            digests, map(Item, self.names, stems(self.names), self.sources, detections, strict=True), strict=True
        ):
            found = item.detections
            if digest not in seen and (found.status in TRUSTED or (unsure and found.status == "unsure")):
                wanted = TRUSTED if found.status in TRUSTED else (*TRUSTED, "unsure")
                kept.append(item._replace(detections=found.having(*wanted)))
                seen.add(digest)
        return kept

    def save(
        self,
        output: str | os.PathLike[str],
        format: str | None = None,
        *,
        overwrite: bool = False,
        keep_unsure: bool = False,
    ) -> Written:
        """Write what the command does: a .csv or .json file, or a folder with boxes.csv, gallery.html and `format`.

        With `overwrite`, files that were edited or added since an earlier run are moved aside, not deleted.
        `keep_unsure` lets images that are `unsure` into the training formats.
        """
        target = Output(Path(output).expanduser(), format, self.options.masks or self.options.sam, overwrite)
        target.check(self.sources)
        detections = self._listed(training=any(kind in TRAINING for kind in target.formats))
        items, recipe = self._items(detections, keep_unsure), self.options.recipe(self.asked, target.folder)

        def write(kind: str, path: Path) -> None:
            if kind == "csv":
                table.write(path, self.columns(), self.rows(detections))
            elif kind == "gallery":
                review.write(self, path, target.folder, again=recipe is not None)
            else:
                WRITERS[kind](items, self.classes, path)

        notes: dict[str, Any] = {
            "sizes": {name: found.size for name, found in zip(self.names, detections, strict=True) if all(found.size)}
        }
        notes |= {"recipe": recipe, "export": {"format": format, "keep_unsure": keep_unsure}}
        if self.collection.root:
            notes["root"] = os.path.relpath(self.collection.root.resolve(), target.folder.resolve())
        return target.write(write, notes)

    def by_doubt(self) -> list[int]:
        """The positions of the readable images, the most doubtful first."""
        readable = [i for i, found in enumerate(self.instances) if found.status != "unreadable"]
        return sorted(readable, key=lambda i: -self.instances[i].doubt)

    def thumbnail(self, index: int) -> Image.Image:
        found = self.detections[index]
        shown = found.having(*TRUSTED) if found.status in TRUSTED else found
        return drawing.thumbnail(self.sources[index], {drawing.COLOURS[found.status]: shown.boxes})

    def contact_sheet(self, most: int = SHOWN) -> Image.Image:
        """The first `most` readable images with their boxes."""
        return drawing.sheet([self.thumbnail(i) for i in sorted(self.by_doubt())[:most]])

    def summary(self) -> list[str]:
        """A line for each class, with its counts and the verdict; then whatever else a user should know."""
        lines = []
        for name in self.classes:
            own = [found.named(name) if len(self.classes) > 1 else found for found in self.instances]
            statuses = [some.status for some in own if len(some) or len(self.classes) == 1]
            lines.append(" ".join([f"{name}: {_counts(statuses)}.", *self.model.remarks(name)]))
        if len(self.classes) > 1:
            lines.append(f"All images: {_counts([found.status for found in self.instances])}.")
        skipped = [f"Skipped: {inputs.counted(self.collection.skipped)}."] if self.collection.skipped else []
        return [*map(printable, lines + skipped + self.collection.remarks)]

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def _card(self, index: int) -> str:
        found, name = self.instances[index], html.escape(printable(self.names[index]))
        picture = f'<img alt="" src="{drawing.data_url(self.thumbnail(index))}">'
        caption = f"<figcaption>{name}<br>{found.status}, doubt {found.doubt:.2f}</figcaption>"
        return f'<figure style="{CARD}">{picture}{caption}</figure>'

    def _repr_html_(self) -> str:
        order = self.by_doubt()
        shown = f"The {SHOWN} most doubtful of {len(order)} images" if len(order) > SHOWN else "The most doubtful first"
        lines = "<br>".join(map(html.escape, [*self.summary(), f"Verdict: {self.verdict}. {shown}:"]))
        cards = f'<div style="display:flex;flex-wrap:wrap">{"".join(map(self._card, order[:SHOWN]))}</div>'
        return f'<div class="mathjax_ignore"><p>{lines}</p>{cards}</div>'


def _best_of_each_class(found: Detections) -> Detections:
    """A user's boxes all stay. A box that is less sure than its image is left out."""
    first = np.zeros(len(found), bool)
    first[np.unique(found.classes, return_index=True)[1]] = True
    sure = (found.statuses == found.status) | (found.statuses == "found")
    return found[(found.statuses == "given") | (first & sure)]


def _counts(statuses: Sequence[str]) -> str:
    counts = Counter(statuses)
    shown = ["found", "absent", "unreadable", *(status for status in ("unsure", "given") if counts[status])]
    return ", ".join(f"{counts[status]} {status}" for status in shown)
