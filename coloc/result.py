"""What `coloc.localize` returns."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BytesIO
from typing import TYPE_CHECKING, Any

from PIL import Image

from coloc import drawing
from coloc.images import Source
from coloc.localizers.group import Detection, Findings

if TYPE_CHECKING:
    import pandas as pd

    from coloc.methods.consensus.concept import Concept

COLUMNS = ["image", "x0", "y0", "x1", "y1", "score", "status"]
VERDICTS = {
    "nothing-in-common": "These images have nothing in common. Each box is only a guess.",
    "blank": "These images are blank.",
    "mixed": "These images show more than one kind of thing. The commonest is boxed; the rest are marked absent.",
}


@dataclass(repr=False)
class Result:
    """The boxes of one group. `names`, `sources` and `detections` are in the order of the input."""

    names: list[str]
    sources: list[Source]
    detections: list[Detection]
    findings: Findings = field(default_factory=Findings)

    @property
    def verdict(self) -> str:
        """`shared`, `mixed`, `nothing-in-common` or `blank`; `unjudged` where nothing was tested."""
        return self.findings.verdict

    @property
    def concept(self) -> "Concept | None":
        """What `consensus` found, to save or to apply to new images."""
        return self.findings.concept

    def rows(self) -> Iterator[list[Any]]:
        """The values of `COLUMNS`. Every image has a row, its best box first."""
        for name, detection in zip(self.names, self.detections, strict=True):
            if detection.status == "unreadable":
                yield [name, *[None] * 5, detection.status]
            for box, score in zip(detection.boxes.tolist(), detection.scores.tolist(), strict=True):
                yield [name, *box, score, detection.status]

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows(), columns=COLUMNS).astype(dict.fromkeys(COLUMNS[1:6], float))

    def thumbnail(self, index: int) -> Image.Image:
        detection = self.detections[index]
        colour = drawing.OURS if detection.status == "found" else drawing.GUESS
        return drawing.thumbnail(self.sources[index], {colour: detection.boxes})

    def contact_sheet(self, most: int = 24) -> Image.Image:
        """The first `most` readable images with their boxes."""
        readable = [i for i, detection in enumerate(self.detections) if detection.status != "unreadable"]
        return drawing.sheet([self.thumbnail(i) for i in readable[:most]])

    def _repr_jpeg_(self) -> bytes:
        self.contact_sheet().save(buffer := BytesIO(), "JPEG", quality=85)
        return buffer.getvalue()

    def __repr__(self) -> str:
        counts = Counter(detection.status for detection in self.detections)
        summary = ", ".join(f"{counts[status]} {status}" for status in ("found", "absent", "unreadable"))
        return f"{summary}. {VERDICTS.get(self.verdict, '')}".strip()
