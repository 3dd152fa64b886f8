"""Compiles and runs the JVM programs in programs/."""

import os
from pathlib import Path

from tests.services import jvm

OPTIONS = (*jvm.LIGHT, "-Xms32m", "-Xmx256m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")


def compile_programs(classes: Path) -> None:
    sources = sorted(Path(__file__).with_name("programs").glob("*.java"))
    jvm.compile_java(sources, jvm.kafka_classpath(), classes)


def command(extra: Path, main: str, *arguments: object) -> list:
    """`extra` is a jar or a folder of classes, which joins Kafka's jars on the class path."""
    return [*jvm.java(OPTIONS), "-cp", f"{extra}{os.pathsep}{jvm.kafka_classpath()}", main, *arguments]
