"""A real nginx, with the configuration that docs/gate.md shows. Only its three addresses are changed."""

import contextlib
import re
from pathlib import Path

from tests.services import processes, programs
from tests.services.ports import free_port, listening

PAGE = Path(__file__).parents[2] / "docs/gate.md"

_MAIN = """
daemon off;
master_process off;
user {user} {group};
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    {servers}
}}
"""


@contextlib.contextmanager
def start(gate_port, service_port=None, *, ask=True):
    """Yields the port. Without `service_port`, the service is one that answers "served" to everything.

    With `ask=False` it does not ask the gate, which gives the latency to compare with.
    """
    port = free_port()
    [servers] = re.findall(r"```nginx\n(.*?)```", PAGE.read_text(), re.DOTALL)
    if service_port is None:
        service_port = free_port()
        servers += f"server {{ listen 127.0.0.1:{service_port}; return 200 served; }}"
    changes = {
        "listen 8080;": f"listen 127.0.0.1:{port};",
        "127.0.0.1:9310;": f"127.0.0.1:{gate_port};",
        "127.0.0.1:8000;": f"127.0.0.1:{service_port};",
    }
    if not ask:
        changes["auth_request /_guardian;"] = ""
    for old, new in changes.items():
        assert servers.count(old) == 1, old
        servers = servers.replace(old, new)
    with processes.scratch() as folder:
        (folder / "nginx.conf").write_text(
            _MAIN.format(user=folder.owner(), group=folder.group(), servers=servers)
        )
        command = [programs.find("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        with processes.spawn(command) as server:
            server.wait_until(lambda: listening(port))
            yield port
