PYTHON ?= python3
BIN := .venv/bin
SHORT := tests/backends tests/examples/test_digits_and_lightning.py tests/searches/test_api.py \
	tests/cluster/test_up.py -k 'not outlives and not lightning_reports'

.PHONY: example test test-lowest lint

example: .venv/installed
	$(BIN)/rung run examples/digits.yaml

test: .venv/installed
	$(BIN)/python -m compileall -q search trainables
	tests/offline $(BIN)/python -m pytest -n 2 --dist loadgroup $(ARGS)

# A short run on the lowest version that each dependency allows, but for torch's gigabytes.
test-lowest: .venv/lowest
	PYTHONPATH=$(CURDIR)/$< $(MAKE) test ARGS="$(SHORT)"

.venv/lowest: .venv/installed
	rm -rf $@
	sed -nE '/^dependencies/,/^]/{/"torch/d;s/ *"(.*)>=([^,"]*).*/\1==\2/p}' pyproject.toml > $@.txt
	$(BIN)/python -m pip install --quiet --target $@ --requirement $@.txt

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
