# Each target sets up what it needs, in .venv. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin
SUITE := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-slow test-peers test-lowest test-all peers lint docs bench

demo: .venv/base
	$(BIN)/graphfeed demo

test: .venv/dev
	$(SUITE) -m "not slow" $(ARGS)

test-slow: .venv/dev
	$(SUITE) -m slow $(ARGS)

test-all: test test-slow test-peers test-lowest

# Fresh installs, an S3 and a PostgreSQL server, and the tests against peers, each in its own environment.
# They need micromamba, mamba or conda.
test-peers: peers
	$(BIN)/pytest tests/peers/test_installs.py tests/peers/test_s3.py tests/peers/test_postgres.py
	set -e; for pair in pyg:pyg pyg:pyg_subgraphs dgl:dgl tensorflow:tensorflow \
			tensorflow:tfgnn_library tensorflow:jax_and_keras_values \
			tensorflow:point_clouds dgl:point_clouds; do \
		python=$$($(BIN)/python -m benchmarks.peers $${pair%:*}); \
		PYTHONPATH=$(CURDIR)/src $$python -m pytest tests/peers/test_$${pair#*:}.py; \
	done

# The oldest versions that pyproject.toml allows. Those have wheels only for Python 3.11.
test-lowest: peers
	$(BIN)/pytest tests/peers/test_lowest_versions.py

peers: .venv/dev
	$(BIN)/python -m benchmarks.peers pyg dgl tensorflow seaweedfs

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site. Its search needs a server, which the last line names.
docs: .venv/docs
	rm -rf build/pages
	mkdir -p build/pages
	cp -R README.md docs examples build/pages
	$(BIN)/zensical build --clean
	@echo "To read it: $(PYTHON) -m http.server --bind 127.0.0.1 --directory build/site"

bench: .venv/dev
	$(BIN)/python -m benchmarks $(CASES)

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

.venv/docs: .venv/base
	$(BIN)/pip install -q -e '.[docs]'
	touch $@
