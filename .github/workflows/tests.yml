# This workflow has been checked with actionlint, and has not yet run.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install PortAudio, and the small build of PyTorch
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y libportaudio2 libasound2-plugins pulseaudio pulseaudio-utils
          python -m pip install -c constraints.txt torch --index-url https://download.pytorch.org/whl/cpu
      - name: Install aadkit
        run: python -m pip install -c constraints.txt -e ".[dev,docs]"
      - name: Lint, and build the manual
        if: runner.os == 'Linux'
        run: |
          pre-commit run --all-files
          sphinx-build -W docs docs/_build/html
      - name: Test
        run: python -m pytest --dist loadfile -n 3
