"""What can be chosen about each method, with its default and its range."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from coloc.backbones.networks import PATCHES
from coloc.errors import ColocError

Backbone = Literal["vgg16", "resnet18"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any, where: str) -> Self:
        """Validate `values`. A failure names the key, and the valid keys or values."""
        try:
            return cls.model_validate(values)
        except ValidationError as errors:
            error = min(errors.errors(), key=lambda error: error["type"] != "extra_forbidden")
            problem = f"{error['msg']}" + ("" if error["type"] == "missing" else f", not {error['input']!r}")
            if error["type"] == "extra_forbidden":
                problem = f"unknown key; the valid ones are {', '.join(cls.model_fields)}"
            raise ColocError(f"{'.'.join([where, *map(str, error['loc'][:1])])}: {problem}") from None


class Candidates(Settings):
    detector: Literal["detr", "faster-rcnn"] = "detr"
    nms: Annotated[float, Field(gt=0, le=1)] = 0.5
    ranking: Literal["objectness", "entropy"] = "objectness"
    k: Annotated[int, Field(ge=1, le=100)] = 20


class Mewc(Candidates):
    ranking: Literal["objectness", "entropy"] = "entropy"
    backbone: Backbone = "vgg16"
    triplet: bool = True
    margin: Annotated[float, Field(gt=0, le=2)] = 0.25
    solver: Literal["cers", "lscc", "lscc-bms", "tbma", "frank-wolfe", "sweep"] = "cers"
    steps_per_image: Annotated[int, Field(ge=2, le=100_000)] = 20
    seeds: Annotated[int, Field(ge=1, le=100)] = 10


class Asoc(Settings):
    saliency: str = "attention"
    cosaliency: str = "ddt"
    combine: Literal["mediator", "saliency", "cosaliency", "average"] = "mediator"
    solver: Literal["closed-form", "cvxpy"] = "closed-form"
    tolerance: Annotated[float, Field(gt=0)] = 2
    rounds: Annotated[int, Field(ge=1, le=1000)] = 30

    @field_validator("saliency", "cosaliency")
    @classmethod
    def _known(cls, value: str, context: Any) -> str:
        names = ("attention", "scda") if context.field_name == "saliency" else ("ddt", "ddt-vgg16")
        if value not in names and not Path(value).is_dir():
            raise ValueError(f"expected {' or '.join(names)}, or a folder of maps")
        return value


class Baseline(Settings):
    method: Literal["scda", "ddt", "ddt-plus", "whole-image"] = "ddt"
    backbone: Backbone = "vgg16"


class Consensus(Settings):
    patches: Annotated[int, Field(ge=64, le=2500)] = PATCHES  # an image's area, in patches of 14 x 14 pixels
    sample: Annotated[int, Field(ge=2, le=10_000)] = 400  # the most images that a concept is fitted on
    salience: bool = True  # each of these switches is one ingredient, for ablations
    grow: bool = True
    discriminant: bool = True
    sharpen: bool = True
    split: bool = True
    join: bool = True
