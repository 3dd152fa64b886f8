"""Runs one campaign, and gathers what the checker needs."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from guardian.wire import dead_letter
from tests.campaign import checker, journal
from tests.campaign.faults import Faults
from tests.campaign.feed import Feed
from tests.campaign.members import Members
from tests.campaign.plan import BAD, MEMBERS, PARTITIONS, PROTOCOLS
from tests.services.waiting import until


def run(cluster, plan, folder, *, module="guardian", say=lambda line: None):
    """Return the verdict and the faults. Journals and logs stay in `folder`. `module` is run as the command."""
    topic, group = cluster.create_topic(PARTITIONS), cluster.unique("campaign")
    feed = Feed(cluster, topic, plan)
    feed.write(int(plan.records * plan.backlog))
    env = {"CAMPAIGN_TOPIC": topic, "CAMPAIGN_GROUP": group, "CAMPAIGN_HANDLER": plan.handler}
    with Members(folder, module, cluster.settings | PROTOCOLS[plan.protocol], env) as members:
        for _ in range(MEMBERS):
            members.start()
        faults, over = Faults(cluster, members, folder, say), threading.Event()
        with ThreadPoolExecutor(1) as thread:
            feeding = thread.submit(feed.pace, lambda: faults.begun, over)
            try:
                faults.inflict(plan.steps())
            finally:
                over.set()
            feeding.result()
        feed.finish()
        say("the faults are over")
        _wait_for_commits(cluster, group, topic, members)
        for member in members.free:
            members.stop(member)
    say("checking")
    journals = {member.name: journal.read(member.journal) for member in members.all}
    written = _written(cluster, topic)
    if len(written) != plan.records:
        raise RuntimeError(f"the topic holds {len(written)} records, not {plan.records}")
    letters = _letters(cluster, f"{topic}.{group}.dlq")
    verdict = checker.check(checker.Evidence(written, journals, letters, faults.done))
    if members.bad_exits:
        verdict.violations["bad exit"] = members.bad_exits
    return verdict, faults.done


def _wait_for_commits(cluster, group, topic, members):
    def caught_up():
        members.check()
        latest = {TopicPartition(topic, index): OffsetSpec.latest() for index in range(PARTITIONS)}
        answers = cluster.admin.list_offsets(latest)
        if any(answer.exception() for answer in answers.values()):  # a leader is moving
            return False
        ends = {place.partition: answer.result().offset for place, answer in answers.items()}
        return cluster.committed(group, topic) == ends

    until(caught_up, 180, interval=0.5, message="the group's commits did not reach the end of the topic")


def _written(cluster, topic):
    records = []
    for message in cluster.read(topic):
        number, nature = message.value().decode().split()
        place = f"[{message.partition()}]@{message.offset()}"
        records.append(checker.Written(int(number), message.key(), place, nature in BAD))
    return records


def _letters(cluster, topic):
    if topic not in cluster.admin.list_topics(timeout=30).topics:
        return []
    epoch = time.time() - time.monotonic()
    letters = []
    for letter in cluster.read(topic):
        _, origin = dead_letter.unwrap(letter.headers())
        writer = origin.error.split()[-1]
        letters.append((int(letter.value().split()[0]), letter.timestamp()[1] / 1000 - epoch, writer))
    return letters
