"""Services in containers, where a Docker engine answers. TEST_CONTAINERS=always or never overrides that."""

import contextlib
import functools
import os


@functools.cache
def wanted():
    choice = os.environ.get("TEST_CONTAINERS")
    if choice == "never":
        return False
    import docker

    try:
        with contextlib.closing(docker.from_env(timeout=10)) as engine:
            return engine.ping()
    except (docker.errors.DockerException, OSError) as error:
        if choice == "always":
            raise SystemExit(
                f"No Docker engine answers ({error}). Start one, or run `make test`, which needs none."
            ) from None
        return False


@contextlib.contextmanager
def start(image, ports, *, env=None, command=None):
    """Run `image`, with `ports` ({inside: outside}) published on loopback. Yields Docker's container."""
    from testcontainers.core.container import DockerContainer

    container = DockerContainer(image, command=command).with_envs(**(env or {}))
    for inside, outside in ports.items():
        container.with_bind_ports(inside, ("127.0.0.1", outside))
    with container:
        yield container.get_wrapped_container()
