"""Runs a rendered pod as a local process: its command, its environment, and its volumes as folders."""

import contextlib
import re

from tests.services import processes
from tests.services.command import PROGRAM


@contextlib.contextmanager
def run(spec, objects, secrets):
    """`secrets` is {name: {key: text}}."""
    (container,) = spec["containers"]
    assert container["command"] == [PROGRAM.name]
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    with processes.scratch() as root:
        for mount in container["volumeMounts"]:
            folder = root / mount["mountPath"].lstrip("/")
            folder.mkdir(parents=True)
            for name, text in _files(volumes[mount["name"]], objects, secrets).items():
                (folder / name).write_text(text)

        def relocated(text):
            return re.sub("/etc/guardian/|/var/lib/guardian", lambda path: f"{root}{path[0]}", text)

        env = {}
        for variable in container["env"]:
            if source := variable.get("valueFrom", {}).get("secretKeyRef"):
                env[variable["name"]] = secrets[source["name"]][source["key"]]
            else:
                env[variable["name"]] = relocated(variable["value"])
        command = [PROGRAM, *map(relocated, container["args"])]
        with processes.spawn(command, env=env, cwd=container.get("workingDir", root)) as process:
            yield process


def _files(volume, objects, secrets):
    if "configMap" in volume:
        return objects["ConfigMap", volume["configMap"]["name"]]["data"]
    sources = [source["secret"] for source in volume.get("projected", {}).get("sources", [])]
    return {
        item["path"]: secrets[source["name"]][item["key"]] for source in sources for item in source["items"]
    }
