"""The stages of dvc.yaml. This package knows params.yaml and results/; `coloc` does not."""
