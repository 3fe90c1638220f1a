# Every target sets itself up inside this checkout, without root.
UV := .tools/uv/bin/uv
BIN := .venv/bin
DEMO := $(CURDIR)/.tools/demo

.PHONY: demo test lint bench docs clean

demo: .venv/ready
	XDG_DATA_HOME="$(CURDIR)/.tools/data" XDG_CACHE_HOME="$(DEMO)/cache" \
	    $(BIN)/rebuild torch-stack --arch 6.1,5.2 --source examples/mini-torch \
	    --prefix "$(DEMO)/install" --fetch-toolchain
	cd / && env -i "$(DEMO)/install/bin/luajit" -l nngraph -e 'print("nngraph loads")'

test: .venv/ready
	$(BIN)/pytest $(PYTEST_FLAGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/ready
	$(BIN)/python -m tests.benchmarks $(ONLY)

docs: .venv/ready
	$(BIN)/python -m tests.docs.reference > docs/recipe-reference.md

clean:
	rm -rf .venv .tools dist

.venv/ready: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --compile-bytecode
	touch $@

$(UV):
	python3 -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv
