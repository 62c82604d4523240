"""What methods learn ahead of time. Stages make the usual ones, which ship; any other is made when a variant asks."""

import hashlib
from pathlib import Path

from coloc import methods
from coloc.files import staged
from coloc.methods.base import SHIPPED, Group, Method
from pipeline import code, data, params

FOLDER = Path("results/constants")


def _training_set(name: str, download: bool) -> Group:
    entries = data.load(name, download=download).entries
    return Group([entry.source for entry in entries], name=name, labels=dict(enumerate(e.labels for e in entries)))


def _training_name(dataset: str) -> str:
    """The sample needs no download, so it trains on its own split."""
    return "sample-train" if dataset == "sample" else params.load().training


def _made(name: str, dataset: str) -> Path:
    """The benchmark takes what the stages have made. Other data sets take what ships, and so need no COCO."""
    return (FOLDER if dataset in ("voc07", "sample") else SHIPPED) / name


def describe(method: Method, dataset: str) -> dict[str, str]:
    """For each constant that a method reads: its hash if a stage has made it, and else what it is trained on."""
    return {
        name: hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        if (path := _made(name, dataset)).exists()
        else _training_name(dataset)
        for name in method.trained()
    }


def supplied(method: Method, dataset: str, download: bool = False) -> Method:
    """The method, reading the pipeline's constants in place of the package's."""
    files = {}
    for name, train in method.trained().items():
        if not (path := _made(name, dataset)).exists():
            training = _training_name(dataset)
            made_by = f"{data.load(training, download=download).digest}-{code.digest([type(method).__module__])}"
            if not (path := Path("work/constants", made_by, name)).exists():
                with staged(path) as draft:
                    train(_training_set(training, download), draft)
        files[name] = path.absolute()
    return method.model_copy(update={"constants": tuple(files.items())})


def _make(method: Method, name: str, group: Group) -> None:
    with staged(FOLDER / name) as draft:
        method.trained()[name](group, draft)


def main(training: str) -> None:
    """The triplet embeddings, and the generic mean."""
    group = _training_set(training, download=True)
    for method in map(methods.get, ("mewc-vgg16", "mewc-resnet18", "consensus")):
        _make(method, *method.trained(), group)  # type: ignore[call-arg, arg-type]
