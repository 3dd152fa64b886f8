"""One broker of an old Kafka release: the oldest that Guardian supports, and one from the 3.x line."""

import contextlib
import functools

from tests.services import jvm, processes, programs
from tests.services.cluster import Cluster
from tests.services.ports import free_port, listening

VERSIONS = ["2.8.2", "3.6.2"]

_PROPERTIES = """
zookeeper.connect=127.0.0.1:{zookeeper}
listeners=PLAINTEXT://127.0.0.1:{port}
log.dirs={folder}/kafka
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
log.cleaner.enable=false
log.index.size.max.bytes=1048576
"""
_POM = """
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>guardian</groupId><artifactId>tests</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{version}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


def classpath(version):
    return f"{programs.cached(f'kafka-{version}', functools.partial(_fetch, version))}/libs/*"


@contextlib.contextmanager
def start(version):
    """Yield a `Cluster`. It runs on ZooKeeper, as most clusters of these releases do."""
    port, zookeeper = free_port(), free_port()
    java = [*jvm.java(), "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classpath(version)]
    with processes.scratch() as folder, contextlib.ExitStack() as stack:
        (folder / "zookeeper.properties").write_text(
            f"clientPortAddress=127.0.0.1\nclientPort={zookeeper}\ndataDir={folder}/zookeeper\n"
            "admin.enableServer=false\n"
        )
        (folder / "kafka.properties").write_text(
            _PROPERTIES.format(port=port, zookeeper=zookeeper, folder=folder)
        )
        for java_class, file, server_port in [
            ("org.apache.zookeeper.server.ZooKeeperServerMain", "zookeeper.properties", zookeeper),
            ("kafka.Kafka", "kafka.properties", port),
        ]:
            process = stack.enter_context(processes.spawn([*java, java_class, folder / file]))
            process.wait_until(functools.partial(listening, server_port))
        cluster = Cluster(f"127.0.0.1:{port}")
        process.wait_until(lambda: cluster.admin.list_topics(timeout=60).brokers)
        cluster.committed("any", cluster.create_topic())  # creates and loads the offsets topic
        yield cluster


def _fetch(version, folder):
    (folder / "pom.xml").write_text(_POM.format(version=version))
    programs.maven("dependency:copy-dependencies", "-DoutputDirectory=libs", cwd=folder)
