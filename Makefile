PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt

.PHONY: demo serve test check bench lock

demo: .venv/product  ## Try it on simulated patients. For another port: make demo PORT=8001
	$(BIN)/foredose demo --port $(PORT)

serve: .venv/product  ## Run it for a clinic, on this computer
	$(BIN)/foredose serve --port $(PORT)

test: .venv/development
	$(BIN)/pytest --numprocesses auto --dist worksteal

check: .venv/development  ## Style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/development
	$(BIN)/python -m benchmarks

lock: $(BIN)/uv  ## Move every library to its newest allowed version
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/product: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/development: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[boosting,dev]'
	touch $@ .venv/product
