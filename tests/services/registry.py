"""A real schema registry: Apicurio, through its Confluent-compatible API."""

import contextlib
import tarfile

import httpx

from tests.services import containers, jvm, processes, programs
from tests.services.ports import free_port
from tests.services.waiting import until

_VERSION = "2.3.1.Final"


@contextlib.contextmanager
def start():
    """Yield the URL that a Confluent client takes."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    if containers.wanted():
        with containers.start(f"apicurio/apicurio-registry-mem:{_VERSION}", {8080: port}):
            until(lambda: _is_ready(url), 120)
            yield url
        return
    command = [*jvm.java(), "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-jar", jar()]
    with processes.scratch() as folder, processes.spawn(command, cwd=folder) as server:
        server.wait_until(lambda: _is_ready(url))
        yield url


def jar():
    return programs.cached(f"apicurio-{_VERSION}", _fetch) / f"apicurio-registry-app-{_VERSION}-runner.jar"


def _fetch(folder):
    artifact = f"io.apicurio:apicurio-registry-app:{_VERSION}:tar.gz:all"
    programs.maven("dependency:copy", f"-Dartifact={artifact}", "-DoutputDirectory=.", cwd=folder)
    (archive,) = folder.glob("*.tar.gz")
    with tarfile.open(archive) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)  # new in Python 3.11.4
        tar.extractall(folder)
    archive.unlink()


def _is_ready(url):
    try:
        return httpx.get(f"{url}/subjects", trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False
