PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --only-binary=:all:

.PHONY: run lint test pytest test-model test-soak lock

# For another port: make run ARGS="--port 8600"
run: .venv/installed
	$(BIN)/thinkworth serve $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint pytest

pytest: .venv/installed-dev
	@(command -v chromium || command -v chromium-browser || command -v google-chrome) >/dev/null || $(BIN)/playwright install chromium || true
	@# Files run in collection order, which starts the slow browser tests first.
	@# Two tests at a time, so llama-server gets one thread: its threads spin when they must share a core.
	OMP_THREAD_LIMIT=1 OMP_PROC_BIND=false $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-model: .venv/installed-dev
	$(BIN)/pytest -m model

test-soak: .venv/installed-dev
	$(BIN)/pytest -m soak

# For maintainers who change the dependencies; it needs uv. To upgrade every library: make lock ARGS=--upgrade
lock:
	uv pip compile --quiet $(ARGS) --universal --python-version $(PYTHON_VERSION) --no-header --no-annotate pyproject.toml -o requirements.txt
	uv pip compile --quiet $(ARGS) --universal --python-version $(PYTHON_VERSION) --no-header --no-annotate --extra dev -c requirements.txt pyproject.toml -o requirements-dev.txt

.venv/created: .python-version
	$(PYTHON) scripts/create_venv.py .venv
	@touch $@

.venv/installed: .venv/created requirements.txt pyproject.toml
	@echo "Installing Thinkworth's libraries into .venv (about a minute, once)"
	$(PIP) -r requirements.txt -e .
	@touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(PIP) -r requirements-dev.txt
	@touch $@
