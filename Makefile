PYTHON ?= python3
VENV ?= .venv
# Versions to hold while installing for development, such as scikit-learn==1.6.*
PIN ?=
BIN := $(VENV)/bin
# Python compiles the few modules that get imported, where pip would spend a minute on them all.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable
unexport PYTHONDONTWRITEBYTECODE
LOWEST = $(shell sed -n 's/^ *"\(.*\)>=\([0-9.]*\)",$$/\1==\2/p' pyproject.toml)
# Each worker starts on its own part of the suite, and so needs other kernels than its neighbour.
PYTEST := $(BIN)/pytest -q -n auto --dist worksteal

.PHONY: demo test test-plain test-slow test-bounds test-lowest test-scikit-learn lint

demo: $(VENV)/.installed
	mkdir -p build
	$(BIN)/dendrum fit examples/penguins.csv --target species \
		-o build/penguins.dendrum --report build/penguins.html

test: $(VENV)/.installed-dev
	$(PYTEST) -m 'not slow'

# As plain Python, kernels are very slow, so these are the engine's tests on the smallest tables.
test-plain: $(VENV)/.installed-dev
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -q tests/engine/test_lanes.py tests/engine/test_levels.py \
		-k '(test_lanes and not compiler) or stump'

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -q -m slow

# Kernels check no bounds, so this run finds what would otherwise corrupt memory in silence.
test-bounds: $(VENV)/.installed-dev
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(abspath $(VENV))/bounds-cache" $(PYTEST)

# Not all of the lowest versions have wheels for a Python after 3.12.
test-lowest:
	$(MAKE) test VENV=.venv-lowest PIN='$(LOWEST)'

test-scikit-learn: $(VENV)/.installed-dev
	$(BIN)/python tests/scikit_learn_suite.py -q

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
