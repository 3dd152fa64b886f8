"""A real Prometheus, which scrapes loopback ports each second."""

import contextlib

import httpx
import yaml

from tests.services import processes, programs
from tests.services.ports import free_port, listening


@contextlib.contextmanager
def start(targets):
    """Scrape {port: labels}. Yields a function that gives the series that a query returns now."""
    port = free_port()
    scraped = [{"targets": [f"127.0.0.1:{target}"], "labels": labels} for target, labels in targets.items()]
    config = {
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [{"job_name": "test", "static_configs": scraped}],
    }
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(processes.scratch())
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        command = [programs.find("prometheus"), f"--web.listen-address=127.0.0.1:{port}"]
        command += [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
        server = stack.enter_context(processes.spawn(command))
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        stack.enter_context(client)
        server.wait_until(lambda: listening(port) and client.get("/-/ready").is_success)

        def query(expression):
            answer = client.post("/api/v1/query", data={"query": expression}).json()
            assert answer["status"] == "success", f"{answer['error']} in {expression}"
            return answer["data"]["result"]

        yield query
