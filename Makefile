PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint soak bench clean

demo: $(READY)
	$(BIN)/eventsieve demo $(ARGS)

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

# mypy and import-linter cannot follow the package's folder mapping, so they get a package of links.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf .cache/typed && mkdir -p .cache/typed/eventsieve
	for part in api/__init__.py events filters models service; do ln -s "$(CURDIR)/$$part" .cache/typed/eventsieve/; done
	cd .cache/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy --strict -p eventsieve
	cd .cache/typed && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache

soak: $(READY)
	$(BIN)/pytest -m soak $(ARGS)

bench: $(READY)
	$(BIN)/python benchmarks/run.py $(ARGS)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

clean:
	rm -rf .venv .cache build *.egg-info
