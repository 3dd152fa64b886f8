"""docs/java.md names what the code has."""

import re

from clients.java import build
from tests.docs.pages import read, rows

SOURCES = "clients/java/src/main/java/guardian/kafka"


def test_settings():
    names = set(re.findall(r'"(guardian\.[a-z.]*[a-z])"', read(f"{SOURCES}/Settings.java")))
    assert rows("docs/java.md", "Settings").keys() == names | {"guardian.priority.TOPIC"}


def test_metrics():
    names = re.findall(r" (?:get|is)(\w+)\(\);", read(f"{SOURCES}/ThrottleMXBean.java"))
    assert list(rows("docs/java.md", "Metrics")) == names


def test_the_jars_name():
    assert build.JAR.name in read("docs/java.md")
