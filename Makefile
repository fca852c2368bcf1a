PYTHON ?= python3
BIN := .venv/bin
# Without bytecode, each worker and each process that a test starts would compile the sources anew.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --dist loadfile

.PHONY: demo listen test quick lint format docs

demo: .venv/.base
	$(BIN)/aadkit demo --out demo

listen: .venv/.console
	$(BIN)/aadkit listen --simulate --out simulated-listener

# Three workers keep two cores busy, since many tests wait for a browser, LSL or a sound card.
test: lint
	-$(BIN)/hf download --quiet facebook/wav2vec2-base-960h config.json model.safetensors
	$(PYTEST) -n 3

quick: .venv/.dev
	$(PYTEST) -n 2 -m "not slow"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/python docs/reference.py

docs: .venv/.docs
	$(BIN)/python docs/reference.py
	$(BIN)/sphinx-build -W --quiet docs docs/_build/html
	@echo "The manual is in docs/_build/html/index.html."

$(BIN)/python:
	@echo "Installing into .venv. That is 1.4 GB with PyTorch, and takes a few minutes."
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.console: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[console]"
	touch $@ .venv/.base

.venv/.docs: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[docs]"
	touch $@ .venv/.base

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/.base .venv/.console
