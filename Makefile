# Each target sets up what it needs, in .venv/ and .tools/. Pass flags on with ARGS="...".
# PYTHON=... names the Python that .venv/ is made from.

# So low that the demo has something to raise an alert about, even on an idle machine.
HIGH_USAGE_PERCENT ?= 1
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

.PHONY: help demo test test-model lint docs bench chaos chaos-handlers chaos-durable chaos-flow clean
.DELETE_ON_ERROR:
# The tests start hundreds of processes, each of which would compile every module anew.
unexport PYTHONDONTWRITEBYTECODE

help:
	@echo 'make demo   run the app in handlers/, with its dashboard   ARGS="--for 5s"'
	@echo 'make test   run the tests on real servers                  ARGS="tests/faults -x"'
	@echo 'make test-model  run agents on a small local model; downloads about 1.2 GB'
	@echo 'make lint   check style, types, the direction of imports, Lua, JavaScript, CSS and the workflow'
	@echo 'make docs   build the manual as a site, in .site/'
	@echo 'make bench  measure against other job systems              ARGS="--help"'
	@echo 'make chaos  check the guarantees under random faults       ARGS="--seed 7"'
	@echo 'make chaos-handlers  the same beside bad handlers and deploys'
	@echo 'make chaos-durable   the same for steps, waits and fan-outs'
	@echo 'make chaos-flow      the same for pauses, debounces, expiry, fairness and order'
	@echo 'make clean  remove the environment and the installed programs'

demo: .venv/.demo
	HIGH_USAGE_PERCENT=$(HIGH_USAGE_PERCENT) $(BIN)/dispatcher dev handlers.app:app $(ARGS)

# With ARGS, a test installs what it needs when it first asks for it.
test: .venv/.all
ifeq ($(ARGS),)
	@$(BIN)/python -m scripts.install_programs
	@$(BIN)/python -m scripts.install_release
	@$(BIN)/python -m scripts.install_django
endif
	INSTALL_ON_DEMAND=1 $(BIN)/pytest -q -n 3 --dist worksteal $(ARGS)

test-model: .venv/.all
	$(INSTALL) --group model
	@$(BIN)/python -m scripts.install_programs redis-server llama-server
	@$(BIN)/python -m scripts.install_model
	$(BIN)/pytest -q tests/real_model $(ARGS)

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/python -m scripts.install_programs luacheck biome actionlint
	luacheck --quiet dispatcher
	PATH=".tools/biome/bin:$$PATH" biome ci --error-on-warnings
	PATH=".tools/actionlint/bin:$$PATH" actionlint

# Any warning fails it, such as one of a broken link.
docs: .venv/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs/site . .site
	@echo 'Open .site/index.html'

bench: .venv/.demo
	@$(BIN)/python -m scripts.install_programs newest-redis
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/.all
	@$(BIN)/python -m scripts.install_programs redis-server
	@$(BIN)/python -m scripts.install_release
	$(BIN)/python -m chaos $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m chaos.handlers)
	$(if $(ARGS),,$(BIN)/python -m chaos.durable)
	$(if $(ARGS),,$(BIN)/python -m chaos.flow)

chaos-handlers: .venv/.all
	@$(BIN)/python -m scripts.install_programs redis-server
	$(BIN)/python -m chaos.handlers $(ARGS)

chaos-durable: .venv/.all
	@$(BIN)/python -m scripts.install_programs redis-server
	$(BIN)/python -m chaos.durable $(ARGS)

chaos-flow: .venv/.all
	@$(BIN)/python -m scripts.install_programs redis-server
	$(BIN)/python -m chaos.flow $(ARGS)

clean:
	rm -rf .venv .venv-* .tools .site

$(BIN)/uv:
	@sh scripts/make_venv.sh $(PYTHON)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/.demo: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[web]' --group app
	@touch $@

.venv/.docs: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[all]' --group docs
	@touch $@

.venv/.all: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[all]' --group test --group lint
	@touch $@
