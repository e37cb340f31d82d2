PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-real test-wheel gpu-check peers results

demo: .venv/installed
	$(BIN)/python train.py kemlp/demo

test: .venv/installed-dev
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs ROBUSTLAB_DATA; see docs/architecture.md.
test-real: .venv/installed-dev
	$(BIN)/python -m pytest -m real_data -n 2 --dist worksteal

test-wheel:
	PYTHON=$(PYTHON) .ci/wheel

# In an environment that is already set up: make gpu-check GPU_PYTHON=python
GPU_PYTHON ?= $(BIN)/python
gpu-check: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),.venv/installed-dev)
	$(GPU_PYTHON) -m pytest -m gpu -n 4 tests/test_gpu.py

# For python -m benchmarks. imagecorruptions asks for a second OpenCV, which would overwrite the headless one,
# and adv-lib for a plotting server that it does not need.
peers: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[benchmarks]'
	$(BIN)/python -m pip install --quiet --no-deps imagecorruptions-imaug adv-lib

# make results DATA=DIR [ONLY=REGEX]; see docs/results.md.
results: peers
	$(BIN)/python -m benchmarks.results $(if $(DATA),--data '$(DATA)') --only '$(ONLY)'

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[torchattacks]'
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
