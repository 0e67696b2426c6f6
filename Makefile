# Every target sets up what it needs. You supply Rust, a C compiler and Python 3.11 or later.

PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin
CBINDGEN = .tools/bin/cbindgen

.PHONY: demo test test-rust test-python lint bench header develop library

demo: develop
	$(BIN)/python examples/demo.py $(KEEP)

test: test-rust test-python

test-rust:
	cargo test

test-python: develop
	PATH="$(BIN):$$PATH" pytest -n auto --maxprocesses 8

lint: develop $(VENV)/.lint $(CBINDGEN)
	cargo fmt --check
	cargo clippy --all-targets -- -D warnings
	cargo clippy --all-targets --no-default-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --no-deps
	$(CBINDGEN) --quiet | diff -u include/zarrweave.h -
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

bench: develop $(VENV)/.bench
	$(BIN)/python benches/run.py $(BENCH)
	$(BIN)/python benches/scan.py 1000
	$(BIN)/python benches/languages/run.py $(if $(GDAL),--gdal $(GDAL))

header: $(CBINDGEN)
	$(CBINDGEN) --quiet --output include/zarrweave.h

# Builds the Python package in release mode, and installs it in the environment.
develop: $(VENV)/.test
	VIRTUAL_ENV="$(abspath $(VENV))" $(BIN)/maturin develop --release

library:
	cargo build --release

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "pip>=25.1" maturin cffi

# Installs one dependency group of pyproject.toml.
.PRECIOUS: $(VENV)/.%
$(VENV)/.%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --no-compile --group $*
	touch $@

$(CBINDGEN):
	cargo install --quiet --locked --debug --root .tools cbindgen@0.29.4

include bindings/c/install.mk
