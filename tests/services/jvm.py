"""Apache Kafka's jars, and the Java command that runs them."""

from pathlib import Path

from tests.services import processes, programs

KAFKA_VERSION = "4.4.0"
OLDEST_CLIENTS = "3.0.2"  # The oldest kafka-clients that the JVM client supports.
# One compiler tier and one collector thread: a quick start, and little CPU taken from the tests.
LIGHT = ("-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
LOGGER = "org.slf4j:slf4j-simple:1.7.36"

_KAFKA_ARTIFACTS = [
    f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}",
    f"org.apache.kafka:kafka-tools:{KAFKA_VERSION}",
    f"org.apache.kafka:kafka-streams:{KAFKA_VERSION}",
    LOGGER,
]


def java(options=LIGHT):
    return [programs.find("java"), "-XX:-UsePerfData", *options]


def classpath(name, artifacts):
    """The class path of Maven's `group:artifact:version`s and their dependencies, cached under `name`."""
    return f"{programs.cached(name, lambda folder: _fetch(artifacts, folder))}/libs/*"


def kafka_classpath():
    return classpath(f"kafka-{KAFKA_VERSION}-with-streams", _KAFKA_ARTIFACTS)


def clients_classpath(version=KAFKA_VERSION):
    """Only kafka-clients, and a logger."""
    return classpath(f"kafka-clients-{version}", [f"org.apache.kafka:kafka-clients:{version}", LOGGER])


def compile_java(sources, libraries, folder, options=()):
    javac = Path(programs.find("java")).resolve().with_name("javac")
    light = [f"-J{option}" for option in LIGHT]
    common = ["-encoding", "UTF-8", "-proc:none", "-cp", libraries, "-d", folder]
    processes.run([javac, *light, *common, *options, *sources])


def kafka_command(java_class, *arguments, options=LIGHT):
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return [*java(options), quiet, "-cp", kafka_classpath(), java_class, *arguments]


def run_kafka_class(java_class, *arguments):
    return processes.run(kafka_command(java_class, *arguments))


def _fetch(artifacts, folder):
    coordinates = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>".format
    dependencies = "".join(f"<dependency>{coordinates(*each.split(':'))}</dependency>" for each in artifacts)
    (folder / "pom.xml").write_text(
        f"<project><modelVersion>4.0.0</modelVersion>{coordinates('guardian', 'tests', 1)}"
        f"<dependencies>{dependencies}</dependencies></project>"
    )
    programs.maven("dependency:copy-dependencies", "-DoutputDirectory=libs", cwd=folder)
