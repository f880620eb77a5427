PYTHON ?= python3
BIN := .venv/bin
FOLDERS := learn rules service templates

.PHONY: demo test lint schema wheel-check

demo: .venv/installed
	exec $(BIN)/generules demo

# Each worker keeps to one thread, and to whole files, whose tests share their trained models.
# The tests start many processes, which would each compile the source again without bytecode.
test: .venv/installed-dev tests/node_modules
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 LOKY_MAX_CPU_COUNT=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# mypy and import-linter cannot follow setup.cfg's mapping of folders, so they get links.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/mypy/generules
	for folder in $(FOLDERS); do ln -sfn ../../../$$folder build/mypy/generules/$$folder; done
	MYPYPATH=build/mypy $(BIN)/mypy -p generules
	PYTHONPATH=build/mypy $(BIN)/lint-imports --no-cache

schema: .venv/installed
	$(BIN)/python -c 'from generules.rules.format.migration import json_schema; print(json_schema())' > rules/rules.schema.json

# Without npm, the tests that need these packages skip.
tests/node_modules: tests/package.json
	if command -v npm >/dev/null; then cd tests && npm install --no-package-lock --silent && touch node_modules; fi

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet -e '.[dev,dask,h5ad,pdf]'
	touch $@

# An editable install hides files that the wheel lacks, so run the demo from the wheel, elsewhere.
# It gets the lowest version of each dependency that setup.cfg allows.
wheel-check: .venv/installed-dev
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(BIN)/python -m build --outdir "$$work" . >/dev/null; \
	lowest=$$(sed -n '/^install_requires/,/^$$/s/>=/==/p' setup.cfg); \
	cd "$$work"; $(PYTHON) -m venv venv; venv/bin/pip install --quiet ./*.whl $$lowest; \
	venv/bin/generules demo --no-serve >/dev/null; \
	test "$$(ls demo-output/reports/*.html | wc -l)" = 26
