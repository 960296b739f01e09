# Each target but gpu-check sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint kernels lowest benchmark gpu-check

demo: .venv/with-base
	$(BIN)/beliefnet demo

test: .venv/with-test
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff check --preview --select PLC2701 src
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compiles the GPU kernels for the card with the least shared memory, and for Hopper. It needs no GPU.
kernels: .venv/with-test
	echo 86 90 | OMP_NUM_THREADS=1 xargs --max-args 1 --max-procs 2 $(BIN)/python tests/compile_kernels.py

# The oldest releases that pyproject.toml allows, under the tests that need neither PyTorch nor a browser.
# pytest 9 warns of the way in which scikit-learn 1.6 lists its checks.
LOWEST ?= .venv/lowest
lowest: | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --only-binary :all: \
		--requirements pyproject.toml --extra parquet --extra plots
	$(BIN)/uv pip install --quiet --python $(LOWEST) hypothesis polars "pytest<9"
	PYTHONPATH=$(CURDIR)/src OMP_NUM_THREADS=1 $(LOWEST)/bin/pytest --ignore tests/report/test_pages.py --ignore tests/report/test_explorer.py

# make benchmark DATA=folder; docs/results.md lists the files that it must hold. See also benchmarks/reproduce.
benchmark: .venv/with-benchmark
	$(BIN)/python benchmarks/speed.py $(DATA)/binarized_mnist.npz
	$(BIN)/python benchmarks/footprint.py $(DATA)/binarized_mnist.npz
	$(BIN)/python benchmarks/limits.py $(DATA)/binarized_mnist.npz
	$(BIN)/python benchmarks/matrix.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/ranks.py
	$(BIN)/python benchmarks/tables.py $(DATA)
	$(BIN)/python benchmarks/sequences.py $(DATA)/sequences --peer-seconds 0

# With the Python at hand, which needs PyTorch, Triton, JAX, pytest, Hypothesis and Polars. It installs nothing.
gpu-check: export PYTHONPATH := src:$(PYTHONPATH)
gpu-check:
	$(PYTHON) -c 'from beliefnet.backends import backend_for; backend_for("cuda")'
	$(PYTHON) -m pytest -k "cuda or agreement" --ignore tests/report
	$(PYTHON) benchmarks/gpu.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
