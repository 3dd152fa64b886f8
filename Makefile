# Needs only Python 3.11 or later. Each target creates the virtual environment that it runs in.

PYTHON ?= python3
WORKERS ?= 4
# Each Python that is named gets its own environment: `make test PYTHON=python3.13` uses .venv-python3.13.
VENV := .venv$(if $(filter-out python3,$(PYTHON)),-python$(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])'))
BIN := $(VENV)/bin
LOWEST := $(VENV)-lowest

.PHONY: help demo jar test test-lowest test-containers lint campaign campaign-consumer campaign-watcher campaign-java campaign-outages campaign-tests

help:
	@echo 'make demo             run the demo; nothing else needs to be installed'
	@echo 'make jar              build the JVM client into clients/java/target'
	@echo 'make test             run the tests on real Kafka and PostgreSQL; ARGS="tests/kafka -k tls" picks some'
	@echo '                      PYTHON=python3.13 runs them on that Python, in an environment of its own'
	@echo 'make test-lowest      the same on the lowest versions that pyproject.toml allows'
	@echo 'make test-containers  the same with servers in Docker; fails without it'
	@echo 'make lint             ruff, mypy, import-linter, and the Java compiler with every warning an error'
	@echo 'make campaign         the long campaigns; campaign-consumer, -outages, -tests, -watcher and -java run one, with ARGS'
	@echo 'make run-NAME         run consumers/NAME (match, sink or forwarder) with its real services'
	@echo 'make bench-NAME       run benchmarks/NAME, with options in ARGS'

demo: .venv-demo/.installed
	@.venv-demo/bin/guardian demo $(ARGS)

jar: $(VENV)/.installed
	@$(BIN)/python -m clients.java.build

test: $(VENV)/.installed
test-lowest: $(LOWEST)/.installed
test test-lowest:
	$(<D)/bin/python -m tests.services
	$(<D)/bin/pytest -n $(WORKERS) $(ARGS)

test-containers: export TEST_CONTAINERS = always
test-containers: test

lint: $(VENV)/.installed jar
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(addprefix -p ,guardian $(wildcard consumers))
	$(BIN)/lint-imports

# One after the other even under -j, since they check timings. They share no options.
campaign:
	$(if $(ARGS),$(error ARGS goes with one campaign, such as campaign-consumer))
	$(MAKE) campaign-consumer
	$(MAKE) campaign-consumer ARGS=--exactly-once
	$(MAKE) campaign-outages
	$(MAKE) campaign-tests
	$(MAKE) campaign-watcher
	$(MAKE) campaign-java

campaign-consumer: $(VENV)/.installed
	$(BIN)/python -m tests.campaign $(ARGS)

campaign-outages: $(VENV)/.installed
	OUTAGE_SECONDS=3600 $(BIN)/pytest tests/failures/test_scenarios.py -k test_an_outage_is_waited_out $(ARGS)

campaign-tests: $(VENV)/.installed
	$(BIN)/pytest -n 2 -m campaign $(ARGS)

campaign-watcher: $(VENV)/.installed
	$(BIN)/pytest -s tests/mixed/incident.py
	$(BIN)/python -m tests.mixed $(ARGS)

campaign-java: $(VENV)/.installed
	$(BIN)/pytest tests/java/campaign.py --timeout 1200 $(ARGS)

run-%: $(VENV)/.installed
	@$(BIN)/python -m tests.apps $* $(ARGS)

bench-%: $(VENV)/.installed
	$(BIN)/python -m benchmarks.$(subst -,_,$*) $(ARGS)

$(VENV)/.installed: EXTRAS = [dev]
$(VENV)/.installed .venv-demo/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed; name one, as in: make PYTHON=python3.12")'
	@echo 'Installing into $(@D)'
	@test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	@$(@D)/bin/pip install --quiet --disable-pip-version-check --editable '.$(EXTRAS)'
	@touch $@

# What users install is pinned to its lower bound, and the tests' own tools are the newest that fit.
# Every extra counts but kerberos, which has no wheels and no tests.
$(LOWEST)/.installed: pyproject.toml
	@echo 'Installing into $(@D)'
	@test -x $(@D)/bin/uv || { $(PYTHON) -m venv $(@D) && $(@D)/bin/pip install --quiet --disable-pip-version-check uv; }
	@$(@D)/bin/uv pip compile --quiet --python $(@D) --resolution lowest-direct --no-deps --only-binary :all: pyproject.toml --group pools \
		$(addprefix --extra ,consumers jsonschema msk notify protobuf tracing) > $(@D)/lowest.txt
	@$(@D)/bin/uv pip install --quiet --python $(@D) --constraints $(@D)/lowest.txt --editable '.[dev]'
	@touch $@
