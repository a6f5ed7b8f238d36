PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint notebooks wheel-demo gpu

demo: $(VENV)/.has-base
	$(BIN)/ssl-ppl demo

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pass SAVE=--inplace to store the new outputs in the notebooks.
notebooks: $(VENV)/.has-notebooks
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter execute $(SAVE) notebooks/*.ipynb

# Check a GPU against the CPU, and time it. First install the `cuda` extra in the environment.
gpu: $(VENV)/.has-base
	$(BIN)/python benchmarks/gpu.py

# Build a wheel, install it alone, and run the demo away from the checkout.
wheel-demo:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch/venv"; \
	"$$scratch/venv/bin/pip" wheel -q --no-deps -w "$$scratch" .; \
	rm -rf build; cd "$$scratch"; venv/bin/pip install -q ./*.whl; venv/bin/ssl-ppl demo

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
