# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/with-base
	$(BIN)/beliefnet demo

test: .venv/with-test
	$(BIN)/pytest

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make benchmark DATA=path/to/binarized_mnist.npz
benchmark: .venv/with-benchmark
	$(BIN)/python benchmarks/speed.py $(DATA)
	$(BIN)/python benchmarks/footprint.py $(DATA)
	$(BIN)/python benchmarks/likelihood.py $(DATA)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
