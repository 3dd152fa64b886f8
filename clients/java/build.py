"""Builds the JVM client: `make jar`. Every warning of the compiler is an error, so this is its lint too."""

import hashlib
import tomllib
import zipfile
from pathlib import Path

from tests.services import jvm, processes

HERE = Path(__file__).parent
VERSION = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text())["project"]["version"]
JAR = HERE / "target" / f"guardian-throttle-{VERSION}.jar"

_OPTIONS = ["--release", "11", "-g", "-Werror", "-Xlint:all,-path,-options", "-Xdoclint:all,-missing"]
_MANIFEST = f"""\
Manifest-Version: 1.0
Automatic-Module-Name: guardian.kafka
Implementation-Title: guardian-throttle
Implementation-Version: {VERSION}
"""


def jar():
    """The jar's path. It is built unless it was built from the same files."""
    sources = sorted(HERE.glob("src/**/*.java"))
    inputs = [jvm.KAFKA_VERSION.encode(), *(path.read_bytes() for path in [Path(__file__), *sources])]
    digest = hashlib.sha256(b"".join(inputs)).hexdigest().encode()
    if JAR.exists():
        with zipfile.ZipFile(JAR) as built:
            if built.comment == digest:
                return JAR
    JAR.parent.mkdir(exist_ok=True)
    with processes.scratch() as classes:
        jvm.compile_java(sources, jvm.clients_classpath(), classes, _OPTIONS)
        unfinished = JAR.with_name(classes.name)  # Other processes may be building or running the jar.
        with zipfile.ZipFile(unfinished, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.comment = digest
            archive.writestr("META-INF/MANIFEST.MF", _MANIFEST)
            for path in sorted(classes.rglob("*")):
                archive.write(path, path.relative_to(classes))
    return unfinished.replace(JAR)


if __name__ == "__main__":
    print(jar())
