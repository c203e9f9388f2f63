PYTHON ?= python3
VENV ?= .venv
# Versions to hold while installing for development, such as scikit-learn==1.6.*
PIN ?=
BIN := $(VENV)/bin
# Python compiles the few modules that get imported, where pip would spend a minute on them all.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-bounds lint

demo: $(VENV)/.installed
	mkdir -p build
	$(BIN)/dendrum fit examples/penguins.csv --target species \
		-o build/penguins.dendrum --report build/penguins.html

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto -m 'not slow'

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -q -m slow

# Kernels check no bounds, so this run finds what would otherwise corrupt memory in silence.
test-bounds: $(VENV)/.installed-dev
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(abspath $(VENV))/bounds-cache" $(BIN)/pytest -q -n auto

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The pip that comes with Python 3.11 takes twice as long as a new one.
$(BIN)/python:
	$(PYTHON) -m venv --upgrade-deps $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[dev]' $(PIN:%='%')
	touch $@ $(VENV)/.installed
