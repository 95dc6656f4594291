# Any Python from 3.12 up will do; set PYTHON to choose one.
PYTHON ?= $(shell for p in python3.12 python3.13 python3.14 python3; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo test test-slow lint wheel-check reports bench bench-quick quality

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "howsure needs Python 3.12 or newer on PATH."; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/howsure classify data/penguins.csv --target species --out reports/demo/species
	$(BIN)/howsure regress data/penguins.csv --target body_mass_g --out reports/demo/mass
	@printf '\nOpen these in a browser:\n  %s\n  %s\n' reports/demo/species/report.html reports/demo/mass/report.html

test: $(READY)
	$(BIN)/python -m pytest --quiet --numprocesses 2 --dist worksteal -m "not slow"

test-slow: $(READY)
	$(BIN)/python -m pytest --quiet --numprocesses 2 --dist worksteal -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel-check: $(READY)
	bash .ci/check-wheel $(BIN)/python

reports: $(READY)
	$(BIN)/python analyses/gallery.py

DATA := $(if $(DATA_DIR),--data-dir $(DATA_DIR))

bench: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m venv .venv/statsforecast
	.venv/statsforecast/bin/python -m pip install --quiet statsforecast
	$(BIN)/python benchmarks/speed.py $(DATA) $(ARGS)

bench-quick: $(READY)
	$(BIN)/python benchmarks/speed.py --quick

quality: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python benchmarks/quality.py $(ARGS)
