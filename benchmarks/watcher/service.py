"""The CPU and memory of `guardian watch` with its history on 1,000 groups: the short form of `speed`."""

import click

from benchmarks.watcher.large_cluster import LargeCluster
from benchmarks.watcher.speed import print_service
from tests.services import kafka
from tests.services.command import PROGRAM


@click.command(help=__doc__)
@click.option("--seconds", default=60, type=click.IntRange(20), show_default=True, help="How long it runs.")
def main(seconds):
    with kafka.start(java_options=("-Xmx2g",)) as cluster:
        large_cluster = LargeCluster(cluster)
        large_cluster.grow_to(1000)
        large_cluster.join()
        print_service(PROGRAM, large_cluster, seconds)


if __name__ == "__main__":
    main()
