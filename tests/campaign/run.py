"""Runs one campaign, and gathers what the checker needs."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from guardian.wire import dead_letter
from tests.campaign import checker, journal
from tests.campaign.faults import FaultInjector
from tests.campaign.feed import Feed
from tests.campaign.members import Members
from tests.campaign.plan import ALWAYS_FAILING, MEMBERS, PARTITIONS, PROTOCOLS
from tests.services.waiting import until


def run(cluster, plan, folder, *, module="guardian", log=lambda line: None):
    """Return the checker's result and the faults. Journals and logs go in `folder`.

    Consumers are started as `python -m <module> run`.
    """
    topic, group = cluster.create_topic(PARTITIONS), cluster.unique("campaign")
    feed = Feed(cluster, topic, plan)
    feed.write(int(plan.records * plan.backlog))
    env = {"CAMPAIGN_TOPIC": topic, "CAMPAIGN_GROUP": group, "CAMPAIGN_HANDLER": plan.handler}
    with Members(folder, module, cluster.settings | PROTOCOLS[plan.protocol], env) as members:
        for _ in range(MEMBERS):
            members.start()
        faults, stop = FaultInjector(cluster, members, folder, log), threading.Event()
        with ThreadPoolExecutor(1) as thread:
            feeding = thread.submit(feed.pace, lambda: faults.started, stop)
            try:
                faults.inject(plan.steps())
            finally:
                stop.set()
            feeding.result()
        feed.finish()
        log("all faults have ended")
        _wait_for_commits(cluster, group, topic, members)
        for member in members.available:
            members.stop(member)
    log("checking")
    journals = {member.name: journal.read(member.journal) for member in members.all}
    written = _written(cluster, topic)
    if len(written) != plan.records:
        raise RuntimeError(f"the topic holds {len(written)} records, not {plan.records}")
    dead_letters = _dead_letters(cluster, f"{topic}.{group}.dlq")
    result = checker.check(checker.Evidence(written, journals, dead_letters, faults.done))
    if members.bad_exits:
        result.violations["bad exit"] = members.bad_exits
    return result, faults.done


def _wait_for_commits(cluster, group, topic, members):
    def caught_up():
        members.check()
        latest = {TopicPartition(topic, index): OffsetSpec.latest() for index in range(PARTITIONS)}
        futures = cluster.admin.list_offsets(latest)
        if any(future.exception() for future in futures.values()):  # a leader is moving
            return False
        ends = {tp.partition: future.result().offset for tp, future in futures.items()}
        return cluster.committed(group, topic) == ends

    until(caught_up, 180, interval=0.5, message="the group's commits did not reach the end of the topic")


def _written(cluster, topic):
    records = []
    for message in cluster.read(topic):
        number, behaviour = message.value().decode().split()
        position = f"[{message.partition()}]@{message.offset()}"
        records.append(
            checker.WrittenRecord(int(number), message.key(), position, behaviour in ALWAYS_FAILING)
        )
    return records


def _dead_letters(cluster, topic):
    if topic not in cluster.admin.list_topics(timeout=30).topics:
        return []
    epoch = time.time() - time.monotonic()
    dead_letters = []
    for message in cluster.read(topic):
        _, origin = dead_letter.unwrap(message.headers())
        writer = origin.error.split()[-1]
        dead_letters.append((int(message.value().split()[0]), message.timestamp()[1] / 1000 - epoch, writer))
    return dead_letters
