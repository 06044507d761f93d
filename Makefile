PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo

.PHONY: demo test bench format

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
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest $(addprefix tests/test_,tokeniser.py features.py json_lines.py delimited.py sources.py descent.py neighbors.py)
	$(BIN)/pytest

# make bench DATA=folder [ARGS="--only S1"]
bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(DATA) $(ARGS)

format: $(VENV)/installed-test
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
