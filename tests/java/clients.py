"""Runs JVM programs with the jar on their class path."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from clients.java import build
from tests.services import jvm, processes, secured
from tests.services.waiting import until

HERE = Path(__file__).parent
INTERCEPTOR = {"interceptor.classes": "guardian.kafka.ThrottleInterceptor"}


def classpath(*libraries):
    """The jar, which is built if it must be, and `libraries`. By default those are Kafka's, with its tools."""
    return os.pathsep.join(map(str, [build.jar(), *(libraries or [jvm.kafka_classpath()])]))


def pairs(settings):
    return [f"{name}={value}" for name, value in settings.items()]


def throttled(budgets):
    """The settings with which a producer finds these budgets, however busy the machine is."""
    signals = {"guardian.signal.prefix": budgets.prefix, "guardian.start.wait.ms": 60_000}
    return budgets.cluster.settings | signals


def login(cluster, user="admin", password=secured.PASSWORD):
    """SCRAM over TLS."""
    module = "org.apache.kafka.common.security.scram.ScramLoginModule"
    return {
        "bootstrap.servers": cluster.address("SASLTLS"),
        "security.protocol": "SASL_SSL",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": cluster.files / "ca.pem",
        "sasl.mechanism": "SCRAM-SHA-256",
        "sasl.jaas.config": f'{module} required username="{user}" password="{password}";',
    }


def producer_performance(topic, records, settings, folder, throughput=-1, *, options=jvm.LIGHT):
    """The command for Kafka's own load generator. Its settings go into a file in `folder`."""
    file = folder / f"{topic}.properties"
    file.write_text("\n".join(pairs(settings)))
    load = ["--topic", topic, "--num-records", records, "--record-size", 100, "--throughput", throughput]
    tool = "org.apache.kafka.tools.ProducerPerformance"
    return [*jvm.java(options), "-cp", classpath(), tool, *load, "--command-config", file]


def assert_held_to(rate, cluster, topic, count):
    """The topic has `count` records, which came no faster than `rate` after the first second's worth."""
    times = [record.timestamp()[1] / 1000 for record in cluster.read(topic)]
    assert len(times) == count
    # The first record is dated only once its topic's metadata has come, while the bucket already fills.
    assert max(times) - min(times) >= 0.9 * (count - 2 * rate) / rate


class Program:
    """One of programs/, which answers each command with JSON."""

    def __init__(self, process):
        self.process = process

    def __call__(self, *words):
        print(*words, sep="\t", file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, self.process.output[-4000:]
        if isinstance(answer := json.loads(line), dict):
            raise RuntimeError(answer["error"])
        return answer


class Sender(Program):
    def open(self, settings, *, wrapped=False):
        self._log_start = len(self.process.output)
        self(
            "open", *(["wrapped", *pairs(settings)] if wrapped else ["plain", *pairs(INTERCEPTOR | settings)])
        )

    @property
    def log(self):
        """What was logged since `open`."""
        return self.process.output[self._log_start :]

    def send(self, topic, count, *options, threads=1):
        """How many records were delivered. `options` are a priority, and the longest wait in milliseconds."""
        return self("send", topic, count, threads, *options)

    def wait_for_metric(self, topic, name, value, priority="normal"):
        def read():
            return self("metric", topic, priority, name)

        until(lambda: read() == value, message=lambda: f"{name} is {read()}\n{self.log[-2000:]}")


def compile_programs(folder):
    sources = sorted(HERE.glob("programs/*.java"))
    jvm.compile_java(sources, classpath(jvm.clients_classpath()), folder, ["--release", "11"])


@contextlib.contextmanager
def start(main, classes, version=jvm.KAFKA_VERSION, *, java=None, env=None):
    """A process of one of the compiled programs, on that version of kafka-clients and nothing else."""
    libraries = classpath(classes, jvm.clients_classpath(version))
    command = [*(java or jvm.java()), "-cp", libraries, f"guardian.kafka.{main}"]
    with processes.spawn(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env
    ) as process:
        yield process
