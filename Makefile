PYTHON ?= python3
BIN := .venv/bin
PROTOS := $(wildcard proto/kp_proto/wire/*.proto)
PROTO_OUT ?= proto

.PHONY: setup demo test test-quick lint docs proto proto-check lock

setup: .venv/.ready

.venv/.ready: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	scripts/install-cpu-torch $(BIN)/pip
	$(BIN)/pip install --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m kp_node.boundary.encoder_download
	touch $@

demo: setup
	$(BIN)/kp-node demo

test: setup
	$(BIN)/pytest

test-quick: setup
	$(BIN)/pytest -m "not slow"

lint: setup proto-check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Both build the public data sets in build/data, unless BENCH_DATA names another folder.
.PHONY: bench bench-data
bench-data: setup
	$(BIN)/python -m benchmarks.datasets

bench: setup
	$(BIN)/pip install --quiet --constraint requirements.lock --requirement benchmarks/requirements.lock
	$(BIN)/python -m benchmarks.peers $(PARTS)

docs: setup
	$(BIN)/python docs/generate.py

proto:
	$(BIN)/python -m grpc_tools.protoc -I proto --python_out=$(PROTO_OUT) --pyi_out=$(PROTO_OUT) $(PROTOS)

proto-check: setup
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(MAKE) --silent proto PROTO_OUT="$$fresh" && \
	diff -r -x '*.proto' -x '__*' proto/kp_proto/wire "$$fresh/kp_proto/wire"

lock:
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(PYTHON) -m venv "$$fresh" && \
	scripts/install-cpu-torch "$$fresh/bin/pip" && "$$fresh/bin/pip" install --quiet '.[dev]' && \
	"$$fresh/bin/pip" freeze --exclude kp-node | sed 's/+cpu$$//' > requirements.lock
