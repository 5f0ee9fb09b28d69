PYTHON ?= python3
BIN := .venv/bin
UV := .tools/bin/uv
SYNC := $(UV) sync --frozen --quiet --compile-bytecode --python $(PYTHON) --no-python-downloads
PYTEST := $(BIN)/pytest -n 2 --dist loadfile

.PHONY: demo setup test test-slow test-all lint docs versions bench clean

# --inexact keeps whatever `make setup` has added.
demo: $(UV)
	$(SYNC) --inexact --no-dev --extra report
	$(BIN)/factorloom demo --out demo

setup: $(UV)
	$(SYNC) --all-extras

test: setup
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: setup
	$(PYTEST) -m slow $(ARGS)

test-all: test
	$(MAKE) test-slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/python docs/make_reference.py

versions: $(UV)
	$(MAKE) -j 2 versions-lowest versions-newest

versions-%: $(UV)
	UV=$(UV) .ci/versions $*

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .tools .bench demo dist

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check 'uv>=0.8'
