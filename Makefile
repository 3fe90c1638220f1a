# Every target sets itself up inside this checkout, without root.
UV := .tools/uv/bin/uv
BIN := .venv/bin
DEMO := $(CURDIR)/.tools/demo
LUAJIT := examples/mini-torch/exe/luajit-rocks/luajit-2.1
# A node's script is made of several of these, which share their variables.
NODE_SCRIPTS := $(wildcard rebuild/cluster/scripts/*.sh)
SH_SCRIPTS = $(filter-out $(NODE_SCRIPTS),$(shell find rebuild -name '*.sh'))
OTHER_SCRIPTS = $(shell grep -rlE --exclude-dir=luajit-rocks '^.!/.*[/ ](ba)?sh$$' .ci examples)

.PHONY: demo test test-all lint bench docs clean

demo: .venv/ready | $(LUAJIT)
	XDG_DATA_HOME="$(CURDIR)/.tools/data" XDG_CACHE_HOME="$(DEMO)/cache" \
	    $(BIN)/rebuild torch-stack --arch 6.1,5.2 --source examples/mini-torch \
	    --prefix "$(DEMO)/install" --fetch-toolchain
	cd / && env -i "$(DEMO)/install/bin/luajit" -l nngraph -e 'print("nngraph loads")'

test: .venv/ready | $(LUAJIT)
	$(BIN)/pytest -m 'not thorough' $(PYTEST_FLAGS)

test-all: .venv/ready | $(LUAJIT)
	$(BIN)/pytest $(PYTEST_FLAGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/shellcheck --shell=sh $(SH_SCRIPTS)
	$(BIN)/shellcheck --shell=sh --exclude=SC2034,SC2154 $(NODE_SCRIPTS)
	$(BIN)/shellcheck --exclude=SC1091 $(OTHER_SCRIPTS)

bench: .venv/ready | $(LUAJIT)
	$(BIN)/python -m tests.benchmarks $(ONLY)

docs: .venv/ready
	$(BIN)/python -m tests.docs.reference > docs/reference/recipes.md

clean:
	rm -rf .venv .tools dist $(dir $(LUAJIT))

.venv/ready: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --compile-bytecode
	touch $@

$(LUAJIT):
	.ci/fetch-luajit

$(UV):
	python3 -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv
