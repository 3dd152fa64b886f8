"""Fetches every program that the tests need, so that no test's time limit has to cover a download."""

import sys

from tests.services import containers, jvm, programs, registry

if not containers.wanted():
    registry.jar()
    programs.find("initdb")
    programs.find("redis-server")
jvm.kafka_classpath()
programs.find("prometheus")
try:
    programs.find("promtool")
except FileNotFoundError as error:
    print(f"The tests that need promtool will fail: {error}", file=sys.stderr)
