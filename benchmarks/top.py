"""How long `guardian top` takes to answer a key, with 10 groups and with 1,000, on real Kafka."""

import random
import statistics
import time

import click
import psutil

from benchmarks.watcher.large_cluster import LargeCluster
from tests.cli.terminal import on_terminal
from tests.services import kafka
from tests.services.command import Guardian
from tests.services.ports import free_port, listening
from tests.services.waiting import until


def key_latencies(guardian, source, groups, seconds):
    """Seconds from each `r`, which reverses the whole list, until the terminal has the new heading."""
    with on_terminal(guardian, "top", *source, size=(120, 40)) as (process, terminal):
        process.wait_until(lambda: f"{groups:,} groups" in terminal.output)
        terminal.type("s")
        process.wait_until(lambda: "GROUP▾" in terminal.output)
        latencies, deadline = [], time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(random.uniform(0.1, 0.3))
            heading = "GROUP" + "▴▾"[len(latencies) % 2]
            terminal.clear()
            started = time.monotonic()
            terminal.type("r")
            until(lambda heading=heading: heading in terminal.output, interval=0.002)
            latencies.append(time.monotonic() - started)
        return latencies, psutil.Process(process.pid).memory_info().rss


@click.command()
@click.option("--seconds", default=15, help="How long to press keys for each figure.")
def main(seconds):
    with kafka.start(java_options=("-Xmx2g",)) as cluster, Guardian() as guardian:
        large_cluster, baselines = LargeCluster(cluster), {}
        for groups in 10, 1000:
            large_cluster.grow_to(groups)
            for name in "--watcher", "-b":
                with Guardian() as service:
                    address = cluster.bootstrap
                    if name == "--watcher":
                        port = free_port()
                        watch = service.spawn("watch", "-b", address, "--listen", str(port))
                        watch.wait_until(lambda port=port: listening(port))
                        address = f"127.0.0.1:{port}"
                    latencies, memory = key_latencies(guardian, [name, address], groups, seconds)
                median, p95 = statistics.median(latencies), statistics.quantiles(latencies, n=20)[-1]
                print(
                    f"{name:9} {groups:5,} groups: median {median * 1000:.0f} ms "
                    f"({median / baselines.setdefault(name, median):.1f}x), p95 {p95 * 1000:.0f} ms, "
                    f"longest {max(latencies) * 1000:.0f} ms of {len(latencies)} keys, {memory / 2**20:.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
