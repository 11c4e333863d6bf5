PYTHON ?= python3
PREFIX ?= $(HOME)/.local
BIN := .venv/bin

.PHONY: install test lint docs

# An environment of its own, so that it works where the system manages Python. Indexing fetches the model.
install:
	$(PYTHON) -m venv "$(PREFIX)/lib/budmem"
	"$(PREFIX)/lib/budmem/bin/python" -m pip install --quiet '.[mcp,ui]'
	mkdir -p "$(PREFIX)/bin"
	ln -sf "$(PREFIX)/lib/budmem/bin/budmem" "$(PREFIX)/bin/budmem"
	"$(PREFIX)/bin/budmem" index >/dev/null

test: .venv/.ready
	$(BIN)/pytest -n auto -q

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

docs: .venv/.ready
	$(BIN)/python docs/reference.py

.venv/.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
