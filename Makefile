PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

# The tests start many processes, which would each compile what they import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-conda lint bench

demo: $(VENV)/.runtime
	@$(BIN)/orchestrate demo

# Quick. `make test FULL=1` adds the slow tests, and runs the others at their whole size.
# The quick tests mostly wait for child processes, so a third worker helps even on two cores.
test: $(VENV)/$(if $(FULL)$(CI),.dev,.test)
	$(BIN)/pytest -n $(if $(FULL)$(CI),auto --maxprocesses 4,3) --dist worksteal $(ARGS)

# The core tests on conda-forge's Python, which .ci/tools/conda-python installs. Its build lacks some system calls.
CORE_TESTS := $(addprefix tests/,auto checks core engine git gsd journal processes project routing simulation testing workflow test_api.py test_handle.py test_shared.py)
NOT_CORE := --ignore tests/checks/runners --ignore tests/engine/test_soak.py
test-conda:
	$(MAKE) test VENV=.venv-conda PYTHON=.tools/python-3.14/bin/python ARGS='$(CORE_TESTS) $(NOT_CORE)'

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# An editable install compiles nothing, and start-up times should not include compiling.
bench: $(VENV)/.dev
	$(BIN)/python -m compileall -q orchestrator
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

# Compiling every module would take longer than the rest of the install, and the tests import few of them.
$(VENV)/.test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[test]'
	@touch $@ $(VENV)/.runtime

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.test $(VENV)/.runtime
