PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
CPU_TORCH := torch==2.13.0+cpu

.PHONY: run test check checkpoints api

run: $(VENV)/installed
	$(BIN)/crankscope

test: $(VENV)/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --durations 15

check: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

checkpoints: $(VENV)/installed
	$(BIN)/python checkpoints/remake.py

api: $(VENV)/installed-dev
	$(BIN)/python -m docs.make_api

# On Linux, plain `pip install torch` brings several GB of CUDA. Without an NVIDIA driver take the CPU
# build: from pip's own sources if they have it, else from PyTorch's. Failing both, the next step takes any.
$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	@if [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null; then \
		echo "No NVIDIA GPU: installing PyTorch for the CPU"; \
		$(PIP) "$(CPU_TORCH)" 2>/dev/null || \
		$(PIP) "$(CPU_TORCH)" --index-url https://download.pytorch.org/whl/cpu || true; \
	fi
	touch $@

$(VENV)/installed: pyproject.toml $(VENV)/created
	$(PIP) --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml $(VENV)/created
	$(PIP) --editable ".[$(EXTRAS)]"
	touch $@ $(VENV)/installed
