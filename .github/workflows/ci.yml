name: CI

on:
  push:
    branches: [main]
  pull_request:
  # Nothing is pinned, so this run finds what a new release of a dependency has broken.
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  source:
    name: make ${{ matrix.make }} (Python ${{ matrix.python }})
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", make: test-lowest }
          - { python: "3.12", make: test-bounds }
          - { python: "3.13", make: lint test-plain test-slow }
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: make --keep-going ${{ matrix.make }}

  wheel:
    name: wheel (${{ matrix.system }}, Python ${{ matrix.python }})
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - name: Install OpenMP, which Treelite needs
        if: runner.os == 'macOS'
        run: brew install libomp
      - name: Build and install the wheel
        env:
          # Without it, the wheel's tag would ask for the runner's own version of macOS.
          MACOSX_DEPLOYMENT_TARGET: "11.0"
        run: |
          python -m pip wheel --no-deps --wheel-dir dist .
          python -m pip install "$(ls dist/*.whl)[dev]"
      - name: Check that a first run compiles nothing
        env:
          NUMBA_CACHE_DIR: compiled
        run: |
          dendrum fit examples/penguins.csv --target species --report species.html
          dendrum fit examples/penguins.csv --target body_mass_g --report mass.html
          test ! -e compiled
      - name: Test the installed wheel
        run: python -m pytest -q -n auto --dist worksteal -m "not slow" tests
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.system }}-${{ matrix.python }}
          path: dist/*.whl
