"""The stages of dvc.yaml, and what the notebooks ask them for. Paths are relative to the folder of params.yaml."""
