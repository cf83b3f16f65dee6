PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
BIN := $(VENV)/bin
OHIF := 3.13.2

.PHONY: install demo test ohif lint graphs benchmark chaos

install: $(VENV)/installed

demo: install
	$(BIN)/dicomnode demo --out demo-results

test: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

ohif: build/ohif/$(OHIF)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

graphs: $(VENV)/installed-dev
	$(BIN)/python -m dicomnode.training.fitting.graphs

benchmark: $(VENV)/installed-dev
	$(BIN)/pip install --quiet --editable '.[benchmark]'
	$(BIN)/python -m benchmarks.speed

chaos: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks.chaos

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The package holds the built viewer, so none of its dependencies is needed.
build/ohif/$(OHIF):
	rm -rf $(@D)
	mkdir -p $(@D)
	npm pack --silent --pack-destination $(@D) @ohif/app@$(OHIF)
	tar --extract --file $(@D)/ohif-app-$(OHIF).tgz --directory $(@D) --strip-components 1 package/dist
	rm $(@D)/ohif-app-$(OHIF).tgz
	touch $@
