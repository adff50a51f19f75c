# Everything that these targets set up goes under .work, but for system packages.
PYTHON ?= python3
WORK := $(CURDIR)/.work
BIN := $(WORK)/venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
SMOKE_SET := tests/imports/running/test_runs.py tests/scanner/test_scan.py tests/imports/test_model_limits.py \
	-k '(names_victim or reason_of_its_own or same_findings or python_api or standard_library) and not sid'
WIDER_SET := tests/imports/running tests/scanner/test_scan.py tests/forecast/test_forecast.py tests/imports \
	tests/scanner/diagnosis/test_explain.py tests/loader/test_wrappers.py tests/replay/test_replay_scan.py -k 'not sid'
WITH_SERVICES := tests/report/matrix tests/report/test_site.py tests/report/test_large_site.py \
	tests/scanner/test_cluster.py tests/change/review/test_action.py
OTHER_PYTHONS := $(WORK)/pythons/system/done $(WORK)/pythons/newest/done
# The tests start closurescan thousands of times, and do not let Python write bytecode.
COMPILE := -m compileall -q src
# Many tests wait for a server or a time limit, so there is one more worker than there are cores.
PYTEST := -m pytest -n $(shell expr $$(nproc) + 1) --dist worksteal
export PYTHON

.PHONY: demo setup test test-services test-replay test-pythons test-long bytecode accuracy bench fuzz lint clean tools-demo tools-test tools-bench

demo: $(WORK)/installed
	@$(BIN)/python -m examples.demo $(WORK)/demo

setup: $(WORK)/replay/observed.json lint $(OTHER_PYTHONS) $(WORK)/synapse/done $(WORK)/nix-versions/done \
	$(WORK)/wheels/done $(WORK)/actionlint/done

test: lint $(WORK)/nix-versions/done | bytecode
	$(BIN)/python $(PYTEST) $(addprefix --ignore ,tests/replay $(WITH_SERVICES))

test-services: $(WORK)/installed-for-tests $(WORK)/synapse/done $(WORK)/actionlint/done | bytecode
	$(BIN)/python $(PYTEST) $(WITH_SERVICES)

test-replay: $(WORK)/installed-for-tests $(WORK)/replay/observed.json $(WORK)/wheels/done | bytecode
	$(BIN)/pytest -n auto --cold-starts tests/replay

# The main job, under Debian's own Python and the newest from conda-forge.
test-pythons: $(OTHER_PYTHONS)
	$(call on-other-pythons,$(SMOKE_SET))

# What is too slow for every push.
test-long: setup | bytecode
	$(BIN)/python $(PYTEST) -m long
	$(call on-other-pythons,$(WIDER_SET))

on-other-pythons = set -e; for python in $(OTHER_PYTHONS:done=bin/python); do \
	$$python $(COMPILE); $$python $(PYTEST) --cold-starts $(1); done

bytecode: $(WORK)/installed
	@$(BIN)/python $(COMPILE)

accuracy: $(WORK)/accuracy/observed.json | bytecode
	$(BIN)/python -m tests.accuracy $(WORK)/accuracy $(ONLY)

bench: $(WORK)/replay/observed.json $(WORK)/accuracy/observed.json $(WORK)/nix-versions/done | tools-bench
	$(BIN)/python -m benchmarks $(WORK) $(ONLY)

fuzz: $(WORK)/installed-for-tests
	$(PIP) atheris
	$(BIN)/python -m tests.fuzz $(WORK)/fuzz $(or $(SECONDS_EACH),180) $(ONLY)

lint: $(WORK)/installed-for-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	-chmod -R u+w $(WORK)
	rm -rf $(WORK)

# apt-get cannot run twice at once.
tools-test: | tools-demo
tools-bench: | tools-test
tools-demo tools-test tools-bench:
	@scripts/install-tools $(@:tools-%=%)

$(WORK)/installed: pyproject.toml constraints.txt | tools-demo
	$(PYTHON) -m venv $(WORK)/venv
	$(PIP) --editable .
	touch $@

$(WORK)/installed-for-tests: $(WORK)/installed | tools-test
	$(PIP) --editable '.[test]'
	touch $@

$(WORK)/pythons/system/bin/python: | tools-test
	/usr/bin/python3 -m venv $(WORK)/pythons/system

$(WORK)/pythons/newest/bin/python:
	micromamba create --yes --quiet --prefix $(WORK)/pythons/newest --channel conda-forge python pip

# An editable install writes to src, so only one may run at a time.
$(WORK)/pythons/%/done: pyproject.toml constraints.txt | $(WORK)/pythons/%/bin/python $(WORK)/installed-for-tests
	flock $(WORK) $(@D)/bin/python -m pip install --quiet --constraint constraints.txt --editable . \
		hypothesis jsonschema pytest pytest-xdist
	touch $@

$(WORK)/nix-versions/done: | tools-test
	scripts/get-nix $(@D)
	touch $@

$(WORK)/actionlint/done:
	micromamba create --yes --quiet --prefix $(@D) --channel conda-forge actionlint shellcheck
	touch $@

$(WORK)/synapse/done: tests/synapse-constraints.txt | tools-test
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint $< matrix-synapse
	touch $@

$(WORK)/replay/observed.json: $(addprefix tests/replay/,march-2023.toml package-set.nix install.py) | $(WORK)/installed
	$(BIN)/python -m tests.replay.prepare $(@D)

$(WORK)/accuracy/observed.json: tests/accuracy/many-fields.toml tests/accuracy/worlds.py tests/replay/install.py | $(WORK)/installed-for-tests
	$(BIN)/python -m tests.accuracy.prepare $(@D)

$(WORK)/wheels/done: tests/replay/wheels.txt | $(WORK)/installed
	grep -v '^#' $< | xargs -L 1 $(BIN)/pip download --quiet --no-deps --only-binary :all: --dest $(@D)
	touch $@
