PYTHON ?= python3
VENV ?= .venv
PIP_FLAGS ?= --editable
BIN := $(VENV)/bin
BASE := $(VENV)-base

.PHONY: docs site compat compat-oldest compat-newest demo test lint install base peers reproduce gpu-results

demo: base
	$(BASE)/bin/everken demo

# Without npm, the accessibility test skips.
test: install base $(if $(shell command -v npm),node_modules)
	OMP_NUM_THREADS=1 EVERKEN_BASE=$(BASE) $(BIN)/pytest --numprocesses=2 --dist=worksteal

lint: install node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/biome check --error-on-warnings

# Tools that check the page. Both are pinned and have no loose dependencies, so no lock file is kept.
node_modules: package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@

docs: install
	$(BIN)/python tools/reference.py

# Any warning, such as for a broken link or anchor, fails the build.
site: install
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . site
	cp site/README.html site/index.html

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt $(PIP_FLAGS) ".[dev]"
	touch $@

# `pip install .` with no extra. It copies the source, so it is made again each time.
base:
	test -d $(BASE) || $(PYTHON) -m venv $(BASE)
	$(BASE)/bin/pip install --quiet --no-compile --constraint constraints.txt .

# The quick tests on the declared lower bounds, and on the newest Python that onnxruntime supports.
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.14
COMPAT ?= .venv-compat
UV := $(COMPAT)/uv/bin/uv
COMPAT_PACKAGES := --editable ".[heic,research]" httpx hypothesis pandas psutil pytest
QUICK_TESTS ?= tests/encoders tests/export tests/maths tests/sources tests/serve/test_api.py \
	$(addprefix tests/classifier/test_,descriptions.py estimator.py history.py own_heads.py)

compat: compat-oldest compat-newest

# scikit-learn 1.6 cannot import its estimator checks without SCIPY_ARRAY_API.
compat-oldest compat-newest: compat-%: $(COMPAT)/%/.installed
	OMP_NUM_THREADS=1 SCIPY_ARRAY_API=1 PYTHONPATH=src EVERKEN_CACHE=$(COMPAT)/$*/cache \
		$(COMPAT)/$*/bin/pytest --quiet $(QUICK_TESTS)

$(COMPAT)/oldest/.installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(OLDEST_PYTHON) $(@D)
	$(@D)/bin/python .ci/lower_bounds.py > $(@D)/lower-bounds.txt
	$(UV) pip install --quiet --python $(@D) --constraint $(@D)/lower-bounds.txt $(COMPAT_PACKAGES)
	touch $@

$(COMPAT)/newest/.installed: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(NEWEST_PYTHON) $(@D)
	$(UV) pip install --quiet --python $(@D) --upgrade $(COMPAT_PACKAGES)
	touch $@

$(UV):
	$(PYTHON) -m venv $(COMPAT)/uv
	$(COMPAT)/uv/bin/pip install --quiet uv

peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers-fastfit
	.venv-peers-fastfit/bin/pip install --quiet --requirement benchmarks/peers/requirements-fastfit.txt

reproduce: install
	$(BIN)/python -m benchmarks.papers.reproduce

# Nine minutes a call, and the next carries on. Such as: make gpu-results ARGS="--minutes 0"
gpu-results: install
	$(BIN)/python -m benchmarks.papers.gpu_results $(ARGS)
