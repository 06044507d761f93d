PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEER_PYTHON ?= python3.14
PEERS := build/peers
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
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest $(addprefix tests/test_,tokeniser.py features.py json_lines.py delimited.py sources.py formats.py descent.py feature_spaces.py neighbors.py packing.py term_weights.py)
	$(BIN)/pytest

# Two of the benchmarks' peers have no build for Python 3.15 yet.
$(PEERS)/installed:
	$(PEER_PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet omikuji scikit-learn vowpalwabbit
	touch $@

# make bench DATA=folder [ARGS="--only training"]
bench: $(VENV)/installed-bench $(PEERS)/installed
	PEER_PYTHON=$(abspath $(PEERS))/bin/python $(BIN)/python -m benchmarks $(DATA) $(ARGS)

format: $(VENV)/installed-test
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
