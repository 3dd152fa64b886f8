# Needs only Python 3.11 or later. Each target creates the virtual environment that it runs in.

PYTHON ?= python3
WORKERS ?= 4
BIN := .venv/bin

.PHONY: help demo jar test test-containers lint campaign campaign-consumer campaign-watcher campaign-java campaign-outages

help:
	@echo 'make demo             run the demo; nothing else needs to be installed'
	@echo 'make jar              build the JVM client into clients/java/target'
	@echo 'make test             run the tests on real Kafka and PostgreSQL; ARGS="tests/kafka -k tls" picks some'
	@echo 'make test-containers  the same with servers in Docker; fails without it'
	@echo 'make lint             ruff, mypy, import-linter, and the Java compiler with every warning an error'
	@echo 'make campaign         the long campaigns; campaign-consumer, -outages, -watcher and -java run one, with ARGS'
	@echo 'make run-NAME         run consumers/NAME (match, sink or forwarder) with its real services'
	@echo 'make bench-NAME       run benchmarks/NAME, with options in ARGS'

demo: .venv-demo/.installed
	@.venv-demo/bin/guardian demo $(ARGS)

jar: .venv/.installed
	@$(BIN)/python -m clients.java.build

test: .venv/.installed
	$(BIN)/python -m tests.services
	$(BIN)/pytest -n $(WORKERS) $(ARGS)

test-containers: export TEST_CONTAINERS = always
test-containers: test

lint: .venv/.installed jar
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(addprefix -p ,guardian $(wildcard consumers))
	$(BIN)/lint-imports

# One after the other even under -j, since they check timings. They share no options.
campaign:
	$(if $(ARGS),$(error ARGS goes with one campaign, such as campaign-consumer))
	$(MAKE) campaign-consumer
	$(MAKE) campaign-outages
	$(MAKE) campaign-watcher
	$(MAKE) campaign-java

campaign-consumer: .venv/.installed
	$(BIN)/python -m tests.campaign $(ARGS)

campaign-outages: .venv/.installed
	OUTAGE_SECONDS=3600 $(BIN)/pytest tests/failures/test_scenarios.py -k test_an_outage_is_waited_out $(ARGS)

campaign-watcher: .venv/.installed
	$(BIN)/python -m tests.mixed $(ARGS)

campaign-java: .venv/.installed
	$(BIN)/pytest tests/java/campaign.py --timeout 1200 $(ARGS)

run-%: .venv/.installed
	@$(BIN)/python -m tests.apps $* $(ARGS)

bench-%: .venv/.installed
	$(BIN)/python -m benchmarks.$(subst -,_,$*) $(ARGS)

.venv/.installed: EXTRAS = [dev]
.venv/.installed .venv-demo/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed; name one, as in: make PYTHON=python3.12")'
	@echo 'Installing into $(@D)'
	@test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	@$(@D)/bin/pip install --quiet --disable-pip-version-check --editable '.$(EXTRAS)'
	@touch $@
