PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-lab soak bench reference lint

setup: .venv/.ready

# Pulumi's Python host needs pip in the environment; uv only makes the install quick.
.venv/.ready: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[lab,dev]'
	@# uv writes no bytecode, and where Python may not either, every process of a run compiles its imports again.
	$(BIN)/python -m compileall -qq -j0 -x 'pulumi_kubernetes/|/mypy|/pip/' components lab .venv/lib || true
	touch $@

demo: setup
	$(BIN)/certshift demo

test: setup
	$(BIN)/pytest tests/unit tests/api --numprocesses 2 --dist loadfile

test-lab: setup
	$(BIN)/python -m certshift_lab.testing --labs 2 tests/lab -m "not soak" --durations 10

soak: setup
	$(BIN)/pytest tests/soak/fake --capture=no
	$(BIN)/python -m certshift_lab.testing --envoy-gateway 1.9.1 tests/soak/lab --capture=no
	$(BIN)/python -m certshift_lab.testing --labs 2 tests/lab -m soak

bench: setup
	$(BIN)/python -m benchmarks

reference: setup
	$(BIN)/python -m tools.reference

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
