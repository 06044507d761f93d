PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= build/lowest
DEMO := build/demo

.PHONY: demo test test-lowest bench format

$(BIN)/python:
	$(PYTHON) -m venv --upgrade-deps $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

demo: $(VENV)/installed
	$(BIN)/python examples/docstrings.py $(DEMO)
	$(BIN)/streamclf train $(DEMO)/train.jsonl -o $(DEMO)/docstrings.model
	$(BIN)/streamclf evaluate $(DEMO)/docstrings.model $(DEMO)/test.jsonl
	echo "Cancel the task and wait for the event loop to stop" | $(BIN)/streamclf predict $(DEMO)/docstrings.model -

test: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest $(addprefix tests/test_,tokeniser.py features.py json_lines.py delimited.py sources.py formats.py descent.py feature_spaces.py neighbors.py packing.py term_weights.py)
	$(BIN)/pytest

# Words in the names of tests or their files, which between them use every dependency.
LOWEST_TESTS := model_files or test_arrays or test_sources or test_features or delimited \
	or object_store or http or every_command or every_output_format or callee_is_edited \
	or every_library or test_dask or brute_force or test_formats or test_labels or test_containers
LOWEST_INSTALL := $(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/pins.txt

# With uv, since pip takes minutes to find test tools that agree with the old versions.
$(LOWEST)/bin/uv:
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv

# Needs a Python for which the old versions have wheels: make test-lowest PYTHON=python3.11
test-lowest: $(LOWEST)/bin/uv
	$(LOWEST)/bin/python .ci/lowest_versions.py > $(LOWEST)/pins.txt
	$(LOWEST_INSTALL) --editable ".[test]"
	$(LOWEST)/bin/pytest -k "$(LOWEST_TESTS)"
	$(LOWEST_INSTALL) "scikit-learn==1.5.*"
	$(LOWEST)/bin/pytest tests/test_sklearn.py

# make bench DATA=folder [ARGS="--only training"]
bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(DATA) $(ARGS)

format: $(VENV)/installed-test
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
