PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALLED := .venv/installed

.PHONY: demo test lint bench gpu-check install pins

demo: $(INSTALLED)
	$(BIN)/dehaze train experiment=demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(if $(PEERS),--peers "$(PEERS)") $(ONLY)

gpu-check: $(INSTALLED)
	$(BIN)/pytest -m gpu tests/gpu --numprocesses=auto --maxprocesses=8
	$(BIN)/python -m benchmarks --gpu $(if $(PEERS),--peers "$(PEERS)") "*.gunet_s" "train.ccdf_gunet" fusion_loss

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

pins:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	echo '# The versions that the Makefile installs and the tests pass with. Regenerate with `make pins`.' > constraints.txt
	$(BIN)/python -m pip freeze --exclude-editable >> constraints.txt
