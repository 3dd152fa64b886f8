"""`guardian watch` and `guardian events` on real Kafka."""

import json
from contextlib import closing

from confluent_kafka import Consumer

from guardian.errors import GuardianError
from guardian.service.watcher_client import WatcherClient
from tests.services.ports import free_port


def test_an_incident_is_read_again_after_sigkill(kafka, guardian, tmp_path):
    group, topic = kafka.unique("group\x1b[31m"), kafka.create_topic()
    kafka.produce(topic, [{"value": "x"}] * 50)
    kafka.commit(group, topic, {0: 40})
    config = tmp_path / "guardian.yaml"
    config.write_text(json.dumps({"kafka": kafka.settings, "groups": [group], "interval": 0.2}))

    def start():
        address = f"127.0.0.1:{free_port()}"
        return guardian.spawn("watch", "-c", config, "--listen", address), WatcherClient(address)

    def ask(path, key, **query):
        try:
            return client.get(f"/api/v1/{path}", query)[key]
        except GuardianError:
            return []

    def lags():
        return ask("history/group", "lag", group=group, since="10m", points=2000)

    watcher, client = start()
    watcher.wait_until(lambda: lags().count(10) > 1)  # The last cell may yet get a higher peak.
    kafka.commit(group, topic, {0: 15})
    watcher.wait_until(lambda: 35 in lags())
    with closing(Consumer(kafka.settings | {"group.id": group, "client.id": "worker"})) as consumer:
        consumer.subscribe([topic])
        watcher.wait_until(lambda: (consumer.poll(0), ask("events", "events", kind="rebalance"))[1])
        watcher.kill()
        watcher.wait()
    kafka.commit(group, topic, {0: 50})

    watcher, client = start()
    watcher.wait_until(lambda: 0 in lags())
    assert {0, 10, 35} <= set(lags())
    assert max(point.lag or 0 for point in client.report(history=400).groups[0].history) == 35
    listed = guardian("events", "--watcher", client.url, "--since", "1h", check=True).stdout
    assert listed.count("The watcher started.") == 2
    assert listed.index("Its offsets went back by 25 records.") < listed.index("1 member: worker joined.")
    assert ("\x1b" not in listed, "group\\x1b[31m" in listed) == (True, True)
