# Each target sets up what it needs, in .venv/ and .tools/. Pass options with ARGS, as in: make run ARGS="--port 9000"

UV := scripts/uv
VENV := .venv
BIN := $(VENV)/bin
# Without bytecode, every test process would compile the product and the tests again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help run test lint format bench install clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-8s %s\n", $$1, $$2}' Makefile

run: ## Start the demo, with a sample upstream, roles and traffic
	@$(UV) run --frozen --no-dev toolweir demo $(ARGS)

test: install ## Run the tests, on SQLite or on DATABASE_URL
	@scripts/install-test-servers
	$(BIN)/pytest --numprocesses auto --dist worksteal -ra $(ARGS)

lint: install ## Check style, types, imports and migrations
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run --settings tests.settings

format: install ## Fix what ruff can fix
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: install .tools/fastmcp/installed ## Compare speed with FastMCP's proxy (ARGS=--quick for a short run)
	$(BIN)/python -m benchmarks $(ARGS)

install: ## Install Toolweir and its development tools into .venv/
	@UV_PROJECT_ENVIRONMENT=$(VENV) $(UV) sync --frozen --quiet
	@$(BIN)/python -m compileall -q console registry

clean: ## Remove what the other targets installed
	rm -rf .venv .tools

.tools/fastmcp/installed: benchmarks/requirements.txt | install
	$(UV) venv --quiet --clear --python $(BIN)/python $(@D)
	$(UV) pip sync --quiet --compile-bytecode --python $(@D)/bin/python $<
	@touch $@
