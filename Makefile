PYTHON ?= python3
BIN := .venv/bin
# Many tests start dpsql anew, which is slow unless its bytecode may be kept.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --dist worksteal \
	--ignore tests/on_engines --ignore tests/in_browser

.PHONY: demo demo-page test test-long test-engines test-page page lint bench bench-quick bench-tiny bench-engines bench-server

demo: .venv/.installed
	$(BIN)/dpsql demo

demo-page: .venv/.installed-server
	$(BIN)/dpsql demo --serve

test: .venv/.installed-dev
	$(PYTEST) -m "not long" $(ARGS)

test-long: .venv/.installed-dev
	$(PYTEST) -m long $(ARGS)

# Needs PostgreSQL's server programs and Java 17 or newer. It tests each version of PostgreSQL that it
# finds, and those that it is told of, as in: make test-engines POSTGRES_BINS=/a/bin:/b/bin
test-engines: .venv/.installed-engines
	$(BIN)/pytest -n 2 tests/on_engines $(ARGS)

# These two need Chromium and its driver.
test-page: .venv/.installed-dev
	$(BIN)/pytest tests/in_browser $(ARGS)

page: .venv/.installed-dev
	PYTHONPATH=tests $(BIN)/python -m in_browser.screenshot

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Parts and options go in ARGS, as in: make bench ARGS="--minutes 30"
bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks full $(ARGS)

bench-quick: .venv/.installed-bench
	$(BIN)/python -m benchmarks quick $(ARGS)

bench-tiny: .venv/.installed-bench
	$(BIN)/python -m benchmarks tiny $(ARGS) --strict

# Needs what test-engines does. ARGS=tiny only shows that it runs.
bench-engines: .venv/.installed-engines
	$(BIN)/python -m benchmarks.engines $(ARGS)

# ARGS=tiny only shows that it runs.
bench-server: .venv/.installed-dev
	$(BIN)/python -m benchmarks.server $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dpsql needs Python 3.11 or newer: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.installed-server: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[server]'
	@touch $@ .venv/.installed

.venv/.installed-bench: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[bench]'
	@touch $@ .venv/.installed

.venv/.installed-engines: .venv/.installed-dev
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[postgres,spark]'
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev,bench]'
	@touch $@ .venv/.installed .venv/.installed-bench .venv/.installed-server
