name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: make ${{ matrix.make }} (Python ${{ matrix.python }} ${{ matrix.pin }})
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", make: lint test test-slow }
          - { python: "3.12", make: test }
          - { python: "3.13", make: test }
          - { python: "3.11", make: test, pin: "scikit-learn==1.6.*" }
          - { python: "3.12", make: test-bounds }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: pyproject.toml
      - run: make ${{ matrix.make }} PIN="${{ matrix.pin }}"
