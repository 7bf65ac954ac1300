PYTHON ?= python3
BIN := .venv/bin
STUBS ?= proto
CI_HARNESSES := mini-swe-agent codex claude-code
CORPUS := $(or $(FIRSTHAND_TEST_CORPUS),../shared/data)
export PYTHON

.PHONY: demo test test-corpus test-extended lint reference stubs check-stubs

demo:
	scripts/install-programs demo
	$(MAKE) -s .venv/runtime
	$(BIN)/firsthand demo

test:
	scripts/install-programs test
	$(MAKE) -s .venv/dev
	$(BIN)/python -m support.harnesses install $(CI_HARNESSES)
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal -m "not corpus and not extended"

test-corpus: .venv/dev
	@if [ -d "$(CORPUS)" ]; then \
		$(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal -m "corpus and not extended"; \
	else echo "The corpus was not there, so its tests were not run. FIRSTHAND_TEST_CORPUS names its folder."; fi

test-extended: .venv/dev
	$(BIN)/pytest -q -m extended

lint: .venv/dev check-stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/dev
	$(BIN)/python -m scripts.reference

stubs: .venv/dev
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=$(STUBS) --pyi_out=$(STUBS) \
		--grpc_python_out=$(STUBS) proto/firsthand_proto/v1/*.proto

check-stubs:
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(MAKE) -s stubs STUBS="$$fresh" && \
		diff -r -x '*.proto' -x __init__.py -x __pycache__ -x conventions.py \
			"$$fresh/firsthand_proto/v1" proto/firsthand_proto/v1

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev]'
	touch $@
