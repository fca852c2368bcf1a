PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo listen test lint format

demo: .venv/.base
	$(BIN)/aadkit demo --out demo

listen: .venv/.console
	$(BIN)/aadkit listen --simulate --out simulated-listener

test: lint
	-$(BIN)/hf download --quiet facebook/wav2vec2-base-960h config.json model.safetensors
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

$(BIN)/python:
	@echo "Installing into .venv. That is 1.4 GB with PyTorch, and takes a few minutes."
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.console: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[console]"
	touch $@ .venv/.base

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/.base .venv/.console
