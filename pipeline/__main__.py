"""`python -m pipeline STAGE [ARGUMENT...]`, from the folder that holds params.yaml."""

import sys
from importlib import import_module

from coloc.errors import ColocError
from pipeline import params

STAGES = {name: name for name in ("data", "features", "constants", "shared", "localize", "studies", "render")}
STAGES |= {"predictions": "runs", "tables": "report.export", "demo": "demo", "repro": "repro"}

if len(sys.argv) < 2 or sys.argv[1] not in STAGES:
    sys.exit(f"usage: python -m pipeline {{{','.join(STAGES)}}} [ARGUMENT...]")
try:
    params.load()  # whichever stage runs first refuses a mistake anywhere in params.yaml
    import_module(f"pipeline.{STAGES[sys.argv[1]]}").main(*sys.argv[2:])
except (ColocError, OSError) as error:
    sys.exit(f"error: {error}")
