PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-lab lint

setup: .venv/.ready

# Pulumi's Python host needs pip in the environment; uv only makes the install quick.
.venv/.ready: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[lab,dev]'
	touch $@

demo: setup
	$(BIN)/certshift demo

test: setup
	$(BIN)/pytest tests/unit tests/api

test-lab: setup
	$(BIN)/python -m certshift_lab.testing tests/lab

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
