# Each target makes the environment in .venv/ first, if it is missing. `make CONDA=` forces pip.
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
RUN := .venv/bin/python -m

.PHONY: demo test repro tables benchmark constants setup

demo: setup
	$(RUN) pipeline demo

test: setup
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) pytest

repro: setup
	$(RUN) pipeline repro

tables: setup
	$(RUN) pipeline tables

benchmark: setup
	$(RUN) benchmarks $(ARGS)

constants:  # ship what the `constants` stage regenerated
	cp results/constants/* coloc/constants/

setup: .venv/.ready

.venv/.ready:
	rm -rf .venv
ifneq ($(CONDA),)
	"$(CONDA)" env create --yes --quiet --prefix ./.venv --file environment.yml
	$(RUN) pip install --quiet --editable .
else
	$(PYTHON) -m venv .venv
	$(RUN) pip install --quiet --editable '.[dev]'
endif
	touch $@
