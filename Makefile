# `make build` sets up everything that the other targets need. `TORCH=2.16` picks another PyTorch.
TORCH ?= 2.11
VENV := $(CURDIR)/.venv$(if $(filter 2.11,$(TORCH)),,-$(TORCH))
PYTHON := $(VENV)/bin/python
INSTALL := $(VENV)/bin/uv pip install --quiet --python $(PYTHON) 'torch==$(TORCH).*'
CARGO := $(PYTHON) scripts/native.py
export PATH := $(VENV)/bin:$(PATH)
# PyTorch takes seconds to import without its bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build demo test lint test-install bench gpu

build: $(VENV)/ready
	$(PYTHON) scripts/native.py

demo: build
	examples/wind/demo.sh

test: build lint
	$(CARGO) build --release --examples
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
	$(PYTHON) benchmarks/transport.py
	$(PYTHON) benchmarks/training_step.py
	$(PYTHON) benchmarks/commands.py
	$(PYTHON) benchmarks/sweep.py

# For a machine with a GPU and a copy of what `make build` made. It builds and installs nothing. See docs/cuda.md.
gpu: export PYTHONPATH := $(CURDIR)/python
gpu: export PATTN_CUDA_KERNELS ?= all
gpu: TORCH_LIB = $(shell python3 -c 'import torch; print(torch.__path__[0])')/lib
gpu:
	python3 -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch finds no GPU here.")'
	LD_LIBRARY_PATH=$(TORCH_LIB):$$LD_LIBRARY_PATH OMP_NUM_THREADS=1 python3 -m pytest --quiet --tb=short \
		--numprocesses auto --maxprocesses 12 --dist worksteal -k 'cuda$(if $(ONLY), and $(ONLY))' \
		tests/gpu tests/test_reference.py tests/test_values.py tests/test_frechet.py tests/test_hard_inputs.py; \
	status=$$?; python3 benchmarks/gpu.py $(ONLY) && exit $$status

$(VENV)/ready:
	python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --disable-pip-version-check uv
	$(INSTALL) numpy
	$(PYTHON) -c 'import site; open(site.getsitepackages()[0] + "/pattn.pth", "w").write("$(CURDIR)/python")'
	touch $@

$(VENV)/ready-%: $(VENV)/ready pyproject.toml
	$(INSTALL) --group $*
	touch $@
