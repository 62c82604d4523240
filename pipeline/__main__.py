"""`python -m pipeline STAGE [ARGUMENT...]`, from the folder that holds params.yaml."""

import sys
from importlib import import_module

from coloc.errors import ColocError
from pipeline import params

STAGES = {
    "code": "watch.main",
    "data": "data.main",
    "features": "features.main",
    "constants": "constants.main",
    "head": "head.main",
    "localize": "runs.main",
    "external": "runs.external",
    "study": "studies.main",
    "predictions": "runs.plain",
    "render": "render.main",
    "tables": "render.tables",
    "demo": "demo.main",
    "repro": "repro.main",
    "papers": "repro.papers",
}

if len(sys.argv) < 2 or sys.argv[1] not in STAGES:
    sys.exit(f"usage: python -m pipeline {{{','.join(STAGES)}}} [ARGUMENT...]")
try:
    params.load()  # whichever stage runs first refuses a mistake anywhere in params.yaml
    module, function = STAGES[sys.argv[1]].split(".")
    getattr(import_module(f"pipeline.{module}"), function)(*sys.argv[2:])
except (ColocError, OSError) as error:
    sys.exit(f"error: {error}")
