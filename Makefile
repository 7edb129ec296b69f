PYTHON ?= python3
VENV ?= .venv
EDITABLE ?= --editable
BIN := $(VENV)/bin

.PHONY: compat compat-oldest compat-newest demo test lint install peers

demo: install
	$(BIN)/everken demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt $(EDITABLE) ".[dev]"
	touch $@

# The quick tests on the declared lower bounds, and on the newest Python that onnxruntime supports.
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.14
COMPAT ?= .venv-compat
COMPAT_PACKAGES := --no-compile --editable ".[heic,serve]" httpx hypothesis psutil pytest
QUICK_TESTS ?= tests/encoders tests/export tests/maths tests/sources tests/serve/test_api.py

compat: compat-oldest compat-newest

compat-oldest compat-newest: compat-%: $(COMPAT)/%/.installed
	OMP_NUM_THREADS=1 PYTHONPATH=src EVERKEN_CACHE=$(COMPAT)/$*/cache \
		$(COMPAT)/$*/bin/pytest --quiet $(QUICK_TESTS)

$(COMPAT)/oldest/.installed: pyproject.toml
	$(OLDEST_PYTHON) -m venv $(@D)
	$(@D)/bin/python .ci/lower_bounds.py > $(@D)/lower-bounds.txt
	$(@D)/bin/pip install --quiet --constraint $(@D)/lower-bounds.txt $(COMPAT_PACKAGES)
	touch $@

$(COMPAT)/newest/.installed: pyproject.toml
	$(NEWEST_PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(COMPAT_PACKAGES)
	touch $@

peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers.txt
