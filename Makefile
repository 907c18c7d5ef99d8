# `make build` sets up everything that the other targets need. `TORCH=2.16` picks another PyTorch.
TORCH ?= 2.11
VENV := $(CURDIR)/.venv$(if $(filter 2.11,$(TORCH)),,-$(TORCH))
PYTHON := $(VENV)/bin/python
INSTALL := $(VENV)/bin/uv pip install --quiet --python $(PYTHON) 'torch==$(TORCH).*'
CARGO := $(PYTHON) scripts/native.py
export PATH := $(VENV)/bin:$(PATH)
# PyTorch takes seconds to import without its bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build demo test lint test-install bench

build: $(VENV)/ready
	$(PYTHON) scripts/native.py

demo: build
	examples/wind/demo.sh

test: build lint
	$(CARGO) test --release --lib --quiet
	$(CARGO) test --release --doc --quiet
	OMP_NUM_THREADS=1 pytest --quiet --numprocesses auto --maxprocesses 8 --dist worksteal

lint: $(VENV)/ready-test
	cargo fmt --check
	$(CARGO) clippy --release --all-targets -- --deny warnings
	ruff check --quiet
	ruff format --quiet --check
	mypy

test-install: $(VENV)/ready-test
	pytest --verbose tests/install/check_installs.py

bench: build $(VENV)/ready-bench
	$(PYTHON) benchmarks/operators.py

$(VENV)/ready:
	python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --disable-pip-version-check uv
	$(INSTALL) numpy
	$(PYTHON) -c 'import site; open(site.getsitepackages()[0] + "/pattn.pth", "w").write("$(CURDIR)/python")'
	touch $@

$(VENV)/ready-%: $(VENV)/ready pyproject.toml
	$(INSTALL) --group $*
	touch $@
