"""The review page as a notebook widget, with a button that refits in the kernel."""

from typing import TYPE_CHECKING, Any

import anywidget
import numpy as np
import traitlets

from coloc.detections import Detections
from coloc.errors import ColocError
from coloc.formats import review

if TYPE_CHECKING:
    from coloc.result import Result

MOST = 150  # the most doubtful images, which keeps a message to the browser small. A refit brings the next ones
RENDER = """
function render({ model, el }) {
  const host = {
    load: () => model.get("work"),
    store(work) { model.set("work", work); model.save_changes(); },
    refit: (corrections) => model.send({ corrections }),
  };
  const show = () => mount(el, model.get("page"), model.get("page").style, host);
  model.on("change:page", show);
  show();
}
export default { render };
"""


class Review(anywidget.AnyWidget):
    """`result` is the latest refit, with every correction so far as its labels."""

    _esm = review.script() + RENDER
    page = traitlets.Dict().tag(sync=True)
    work = traitlets.Dict().tag(sync=True)  # the corrections since the last refit

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result, self.refits = result, 0
        self._show()
        self.on_msg(lambda _, message, __: self.refit(message["corrections"]))

    def _show(self, *more: str) -> None:
        page = review.describe(self.result, most=MOST)
        style = (review.HERE / "style.css").read_text("utf-8")
        self.page = page | {"style": style, "summary": [*page["summary"], *more], "refits": self.refits}

    def refit(self, corrections: dict[str, list[dict[str, Any]]]) -> None:
        """`corrections` holds, for each reviewed image, its boxes as {"box": [x0, y0, x1, y1], "name": class}."""
        labels = {self.result.names[i]: found for i, found in self.result.group.labels.items()}
        for image, shapes in corrections.items():
            labels[image] = Detections(
                np.array([one["box"] for one in shapes]), classes=[one["name"] for one in shapes]
            )
        self.refits += 1
        try:
            self.result = self.result.refit(labels=labels)
        except ColocError as error:
            return self._show(f"The refit failed: {error}")
        self.work = {}
        self._show()
