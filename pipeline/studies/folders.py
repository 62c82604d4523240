"""Labelled folders of classes that COCO need not know."""

from coloc.datasets.record import Dataset
from coloc.methods.base import Method
from pipeline import params
from pipeline.studies.groups import near_kinds
from pipeline.studies.parts import Figure, Figures, Part, corloc, predict


def whole_and_in_fives(method: Method, dataset: Dataset) -> Figures:
    for name, entries in dataset.groups.items():
        yield Figure("{data}-{method}", name, corloc(entries, predict(method, entries)))
        yield Figure("{data}-{method}-groups-of-5", name, corloc(entries, predict(method, entries, 5)))


def like_animals(method: Method, dataset: Dataset) -> Figures:
    return near_kinds(method, dataset)


def parts(benchmark: str) -> list[Part]:
    folders, ours = params.load().studies.folders, ("consensus-plus", "consensus", "consensus-detector")
    found = [Part(whole_and_in_fives, folder, variant) for folder in folders for variant in ours]
    return [*found, Part(like_animals, "photos")] if "photos" in folders else found
