"""The stages of dvc.yaml, and what the notebooks ask them for. Paths are relative to the folder of params.yaml."""

import os

os.environ.setdefault("COLOC_CACHE_GB", "32")  # the features of every variant and data set
