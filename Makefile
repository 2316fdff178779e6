PYTHON ?= python3
BIN := .venv/bin
# Large outside programs are installed here by scripts/install.sh.
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.cache/bin:$(PATH):/usr/sbin

.PHONY: help demo test lint format e2e package-check deploy-check image-check drill bench soak fuzz lock limits

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 16

demo: .venv/.runtime ## Replay a mixed-version rollout, without and with the sidecar
	@$(BIN)/qwen-sidecar demo

# Hundreds of processes start, so bytecode is kept. Many tests wait for one, so two cores can serve four workers.
# A file stays on one worker, since its tests share their sidecars.
test: .venv/.dev ## Run the tests that need only Python
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 4 --dist loadfile --no-loadscope-reorder

lint: .venv/.dev ## Check style, types and import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p proxy -p shims
	$(BIN)/lint-imports

format: .venv/.dev ## Format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

package-check: .venv/.dev ## Install from a wheel and from git, and run the demo outside the checkout
	$(BIN)/pytest -q tests/packaging

include tests/*/targets.mk

lock: .venv/.runtime ## Pin the dependencies again
	$(BIN)/pip install -q uv
	$(LOCK) pyproject.toml --all-extras -o requirements/runtime.txt
	$(LOCK) requirements/dev.in -o requirements/dev.txt
LOCK = $(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate

.venv/.runtime: pyproject.toml requirements/runtime.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements/runtime.txt
	$(BIN)/pip install -q --no-deps -e .
	@touch $@

.venv/.dev: .venv/.runtime requirements/dev.txt
	$(BIN)/pip install -q -r requirements/dev.txt
	@touch $@
