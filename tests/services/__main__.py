"""Fetches every program that the tests need, so that no test's time limit has to cover a download."""

import sys

from tests.services import containers, jvm, kubernetes, old_kafka, programs, registry

if not containers.wanted():
    registry.jar()
    programs.find("initdb")
    programs.find("redis-server")
jvm.kafka_classpath()
jvm.clients_classpath()
jvm.clients_classpath(jvm.OLDEST_CLIENTS)
for version in old_kafka.VERSIONS:
    old_kafka.classpath(version)
programs.find("prometheus")
programs.find("helm")
if kubernetes.obtainable():
    programs.find("etcd")
    programs.find("kube-apiserver")
else:
    print("The chart's installation is left untested: put etcd and kube-apiserver on PATH", file=sys.stderr)
try:
    programs.find("promtool")
except FileNotFoundError as error:
    print(f"The tests that need promtool will fail: {error}", file=sys.stderr)
