# Each target makes the environment in .venv/ first, if it is missing. `make CONDA=` forces pip.
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export JUPYTER_PREFER_ENV_PATH := 1
RUN := .venv/bin/python -m

.PHONY: demo lab papers repro tables test benchmark constants setup

demo tables: setup
	$(RUN) pipeline $@

papers repro: setup
	$(RUN) pipeline $@ $(ARGS)

lab: setup
	$(RUN) jupyterlab notebooks/summary.ipynb --ServerApp.root_dir=. $(ARGS)

test: setup .venv/readers/.ready
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) pytest --numprocesses=2 --dist=loadfile

benchmark: setup
	$(RUN) benchmarks $(ARGS)

constants:  # ship what the stages `constants` and `head` regenerated
	for file in coloc/constants/*; do cp "results/constants/$${file##*/}" "$$file"; done

setup: .venv/.ready

# A .venv that you made is kept, and only added to. One that an earlier `make` left half made is finished.
.venv/.ready: environment.yml pyproject.toml
ifneq ($(CONDA),)
	test -e .venv || { "$(CONDA)" env create --yes --quiet --prefix ./.venv --file environment.yml && touch .venv/.pinned; }
else
	test -e .venv || $(PYTHON) -m venv .venv
endif
	@test -x .venv/bin/python || { echo ".venv holds no Python; move it away, and run make again"; exit 1; }
	$(RUN) pip --version >/dev/null 2>&1 || $(RUN) ensurepip
	if [ .venv/.pinned -nt environment.yml ]; then $(RUN) pip install --quiet --no-deps --editable .; \
	else $(RUN) pip install --quiet --editable '.[dev]'; fi
	touch $@

.venv/readers/.ready: | .venv/.ready  # the extra `readers`, apart from the pinned packages
	$(RUN) pip install --quiet --no-warn-conflicts --target .venv/readers datumaro supervision
	touch $@
