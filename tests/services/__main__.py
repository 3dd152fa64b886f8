"""Fetches every program that the tests need, so that no test's time limit has to cover a download."""

from tests.services import containers, jvm, programs, registry

jvm.kafka_classpath()
for name in ["java", "prometheus", "promtool"]:
    programs.find(name)
if not containers.wanted():
    registry.jar()
    for name in ["initdb", "redis-server"]:
        programs.find(name)
