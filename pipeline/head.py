"""The stage that trains a box head, from the pixels of COCO's images and of VOC07's tuning half. It reads no label."""

import hashlib
import shutil
from pathlib import Path

from coloc.datasets.papers import VOC_TUNED
from coloc.files import staged
from coloc.methods.base import SHIPPED, Group
from coloc.methods.head import teaching
from pipeline import code, constants, data, params


def _trained(name: str) -> Path:
    """A copy stays under work/, so that a change to a label reader, say, does not cost the training again."""
    entries = [*data.load("coco", download=True).entries, *data.load("voc07", VOC_TUNED, download=True).entries]
    group = Group(list({entry.image: entry.source for entry in entries}.values()), name=name)
    made_from = hashlib.sha256(repr([group.digests(), code.digest([teaching.__name__])]).encode()).hexdigest()[:16]
    if not (kept := Path("work/constants", made_from, f"{name}.safetensors")).exists():
        with staged(kept) as draft:
            teaching.teach(group, draft, held_out=name == "head-held-out")
    return kept


def main(name: str) -> None:
    """The sample, or a subset, is too little to train on. It keeps the head that is there, or takes the shipped one."""
    chosen, target = params.load(), constants.FOLDER / f"{name}.safetensors"
    whole = chosen.benchmark == "voc07" and not chosen.subset
    if whole or not target.exists():
        with staged(target) as draft:
            shutil.copyfile(_trained(name) if whole else SHIPPED / target.name, draft)
