PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
STUBS ?= proto

.PHONY: demo test test-all lint stubs postgres

demo: postgres $(VENV)/.runtime
	$(BIN)/firsthand demo

stubs:
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=$(STUBS) --pyi_out=$(STUBS) \
		--grpc_python_out=$(STUBS) proto/firsthand_proto/v1/*.proto
