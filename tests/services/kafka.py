"""Real Apache Kafka. Every node is both broker and controller, so three survive the loss of any one."""

import contextlib
import signal

from confluent_kafka import KafkaException

from tests.services import containers, jvm, processes
from tests.services.cluster import Cluster
from tests.services.ports import free_port, listening
from tests.services.waiting import until

_CLUSTER_ID = "Z3VhcmRpYW4tdGVzdHMtMQ"
_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 4,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.share.min.heartbeat.interval.ms": 500,
    "group.share.heartbeat.interval.ms": 500,
    "group.streams.min.heartbeat.interval.ms": 500,
    "group.streams.heartbeat.interval.ms": 500,
    "share.coordinator.state.topic.num.partitions": 2,
    "log.retention.check.interval.ms": 1000,
    "log.initial.task.delay.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 16777216,
    "log.index.size.max.bytes": 1048576,
    "num.network.threads": 2,
    "num.io.threads": 4,
}


@contextlib.contextmanager
def start(brokers=1, properties=None, *, java_options=jvm.LIGHT, listeners=None):
    """Yield a cluster that is ready for groups. Its brokers' ids count from 0.

    `listeners` adds to a single broker's plain one: {name: (protocol, port, advertised port)}.
    """
    ports = [(free_port(), free_port()) for _ in range(brokers)]
    with contextlib.ExitStack() as stack:
        nodes = []
        for index, (port, _) in enumerate(ports):
            config = _config(index, ports, listeners or {}) | (properties or {})
            if brokers == 1 and not listeners and containers.wanted():
                nodes.append(_ContainerNode(stack, config, port))
            else:
                nodes.append(_LocalNode(stack, config, port, java_options))
        cluster = OwnCluster(nodes)
        for node in nodes:
            node.start()
        for index in range(brokers):
            cluster.wait_for_broker(index)
        topic = cluster.create_topic()
        for group in "abcd":  # creates the offsets topic, and loads each of its four partitions
            cluster.committed(group, topic)
        cluster.admin.delete_topics([topic])[topic].result()
        yield cluster


class OwnCluster(Cluster):
    """A cluster that this process started, and may stop."""

    def __init__(self, nodes):
        super().__init__(",".join(f"127.0.0.1:{node.port}" for node in nodes))
        self.nodes = nodes

    def stop_broker(self, index=0, *, kill=False):
        """Shut a broker down gracefully, or with SIGKILL."""
        self.nodes[index].stop(kill)

    def start_broker(self, index=0):
        """Start a stopped broker, and wait until its replicas are in sync, so that another may stop."""
        self.nodes[index].start()
        self.wait_for_broker(index)

    def freeze_broker(self, index=0):
        """Suspend a broker. Its connections stay open, and nothing answers on them."""
        self.nodes[index].freeze()

    def thaw_broker(self, index=0):
        """Resume a frozen broker, and wait until its replicas are in sync."""
        self.nodes[index].thaw()
        # At first its own metadata is stale and shows it in sync, so the other brokers are asked first.
        for according_to in sorted(range(len(self.nodes)), key=lambda each: each == index):
            self.wait_for_broker(index, according_to=according_to)

    def elect_preferred_leaders(self):
        """Give each partition back to its first replica."""
        arguments = ["--election-type", "preferred", "--all-topic-partitions"]
        self.tool("org.apache.kafka.tools.LeaderElectionCommand", *arguments)

    def wait_for_broker(self, index, *, according_to=None):
        """Wait until a broker's replicas are in sync, according to itself or to the broker `according_to`."""
        node = self.nodes[index if according_to is None else according_to]
        node.wait_until_listening()
        direct = Cluster(f"127.0.0.1:{node.port}")

        def in_sync():
            try:
                metadata = direct.admin.list_topics(timeout=5)
            except KafkaException:
                return False
            partitions = [each for topic in metadata.topics.values() for each in topic.partitions.values()]
            hosted = [each for each in partitions if index in each.replicas]
            return index in metadata.brokers and all(
                index in each.isrs and each.leader >= 0 for each in hosted
            )

        until(in_sync, 120, interval=0.2)
        vars(self).pop("admin", None)  # it may be backing off from the stopped broker


def _config(index, ports, listeners):
    port, controller = ports[index]
    replicas = min(len(ports), 3)
    listeners = {
        "PLAINTEXT": ("PLAINTEXT", port, port),
        "CONTROLLER": ("PLAINTEXT", controller, controller),
    } | listeners
    return _PROPERTIES | {
        "node.id": index,
        "controller.quorum.voters": ",".join(f"{i}@127.0.0.1:{pair[1]}" for i, pair in enumerate(ports)),
        "listeners": ",".join(f"{name}://127.0.0.1:{each[1]}" for name, each in listeners.items()),
        "advertised.listeners": ",".join(f"{name}://127.0.0.1:{each[2]}" for name, each in listeners.items()),
        "listener.security.protocol.map": ",".join(f"{name}:{each[0]}" for name, each in listeners.items()),
        "default.replication.factor": replicas,
        "min.insync.replicas": max(1, replicas - 1),
        "offsets.topic.replication.factor": replicas,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": max(1, replicas - 1),
        "share.coordinator.state.topic.replication.factor": replicas,
        "share.coordinator.state.topic.min.isr": max(1, replicas - 1),
    }


def _text(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


class _LocalNode:
    def __init__(self, stack, config, port, java_options):
        self.port = port
        self._java_options = java_options
        folder = stack.enter_context(processes.scratch())
        self._running = stack.enter_context(contextlib.ExitStack())
        self._file = folder / "server.properties"
        config = config | {"log.dirs": folder / "data"}
        self._file.write_text("".join(f"{name}={_text(value)}\n" for name, value in config.items()))
        jvm.run_kafka_class("kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", self._file)

    def start(self):
        command = jvm.kafka_command("kafka.Kafka", self._file, options=self._java_options)
        self.process = self._running.enter_context(processes.spawn(command))

    def wait_until_listening(self):
        self.process.wait_until(lambda: listening(self.port))

    def stop(self, kill):
        self.process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
        self.process.wait(120)
        self._running.close()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class _ContainerNode:
    def __init__(self, stack, config, port):
        self.port = port
        config = config | {"listeners": config["listeners"].replace("127.0.0.1", "0.0.0.0")}
        config["advertised.listeners"] = f"PLAINTEXT://127.0.0.1:{port}"
        env = {f"KAFKA_{name.upper().replace('.', '_')}": _text(value) for name, value in config.items()}
        image = f"apache/kafka:{jvm.KAFKA_VERSION}"
        self._container = stack.enter_context(containers.start(image, {port: port}, env=env))

    def start(self):
        self._container.start()

    def wait_until_listening(self):
        until(lambda: listening(self.port), 120)

    def stop(self, kill):
        self._container.stop(timeout=0 if kill else 120)

    def freeze(self):
        self._container.pause()

    def thaw(self):
        self._container.unpause()
