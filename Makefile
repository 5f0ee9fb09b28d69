PYTHON ?= python3
BIN := .venv/bin
UV := .tools/bin/uv
SYNC := $(UV) sync --frozen --quiet --compile-bytecode --python $(PYTHON) --no-python-downloads
PYTEST := $(BIN)/pytest -n 2 --dist loadfile
PAGE_VENDOR := src/factorloom/_server/assets/vendor
REPORT_VENDOR := src/factorloom/evaluation/_report/assets/vendor
PLOTLY := plotly.js-cartesian-dist-min

.PHONY: demo setup test test-slow test-all lint vendor docs versions bench clean

# --inexact keeps whatever `make setup` has added.
demo: $(UV)
	$(SYNC) --inexact --no-dev --extra report
	$(BIN)/factorloom demo --out demo

# The tests start hundreds of commands, which need the bytecode even where Python may not write it.
setup: $(UV)
	$(SYNC) --all-extras
	$(BIN)/python -m compileall -q src

test: setup
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: setup
	$(PYTEST) -m slow $(ARGS)

test-all: test
	$(MAKE) test-slow

lint: setup node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/biome ci --error-on-warnings

# The bundled libraries, at the versions in package.json.
vendor: node_modules
	cp node_modules/leaflet/dist/leaflet.js node_modules/leaflet/dist/leaflet.css $(PAGE_VENDOR)
	cp node_modules/leaflet/LICENSE $(PAGE_VENDOR)/leaflet.LICENSE
	gzip -9n <node_modules/$(PLOTLY)/plotly-cartesian.min.js >$(REPORT_VENDOR)/plotly.js.gz
	cp node_modules/$(PLOTLY)/LICENSE $(REPORT_VENDOR)/plotly.LICENSE

node_modules: package-lock.json
	npm ci --silent --no-audit --no-fund
	touch $@

docs: setup
	$(BIN)/python docs/make_reference.py

versions: $(UV)
	$(MAKE) -j 2 versions-lowest versions-newest

versions-%: $(UV)
	UV=$(UV) .ci/versions $*

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv .tools .bench node_modules demo dist

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check 'uv>=0.8'
