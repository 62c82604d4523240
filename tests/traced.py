"""`python -m traced STAGE [ARGUMENT...]` runs a stage, and lists the project's files whose code it ran."""

import runpy
import sys
import threading
from pathlib import Path

from pipeline import params

params.load()  # this imports every method, only to check its settings
ran = set()
for install in (threading.settrace, sys.settrace):
    install(lambda frame, *_: ran.add(frame.f_code.co_filename))
runpy.run_module("pipeline", run_name="__main__")
sys.settrace(None)
print(*(Path(file).relative_to(Path.cwd()).as_posix() for file in ran if Path.cwd() in Path(file).parents))
