PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test lint

example: .venv/installed
	$(BIN)/rung run examples/digits.yaml

test: .venv/installed
	$(BIN)/python -m compileall -q search trainables
	tests/offline $(BIN)/python -m pytest -n 2 --dist loadgroup $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
