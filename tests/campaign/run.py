"""Runs one campaign, and gathers what the checker needs."""

import functools
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from guardian.wire import dead_letter
from tests.campaign import checker, downstream, exactly_once, journal, recreated, topics
from tests.campaign.faults import FaultInjector
from tests.campaign.feed import Feed
from tests.campaign.members import Members
from tests.campaign.outages import Outages
from tests.campaign.plan import MEMBERS, PARTITIONS, PROTOCOLS
from tests.services.waiting import until

_CATCH_UP_TIMEOUT = 120  # Without any commit of a record that was there when the wait began.


def run(cluster, plan, folder, *, module="guardian", code=None, option_off=False, log=lambda line: None):
    """Return the checker's result and the faults. Journals and logs go in `folder`.

    Consumers are started as `python -m <module> run`, with the `guardian` package in `code` if that is given.
    """
    group, outages = cluster.unique("campaign"), Outages(cluster, folder, plan.longest_outage)
    feed, second = Feed(cluster, plan), recreated.RecreatedTopic(cluster)
    feed.write(int(plan.records * plan.backlog))
    inputs = {feed.topic: PARTITIONS, second.topic: recreated.PARTITIONS}
    env = {"CAMPAIGN_TOPICS": " ".join(inputs), "CAMPAIGN_GROUP": group, "CAMPAIGN_HANDLER": plan.handler}
    if plan.exactly_once:
        env |= {"CAMPAIGN_ALL_PRODUCE": "true", "GUARDIAN_EXACTLY_ONCE": str(not option_off)}
    with downstream.serve() as ports:
        env["CAMPAIGN_PORTS"] = " ".join(map(str, ports))
        with Members(folder, module, cluster.settings | PROTOCOLS[plan.protocol], env, code) as members:
            for _ in range(MEMBERS):
                members.start()
            faults = FaultInjector(cluster, members, feed, second, outages, log)
            _feed_and_inject(feed, faults, plan)
            log("all faults have ended")
            wait = functools.partial(_wait_for_commits, cluster, group, inputs, members, feed)
            stalls = wait(_CATCH_UP_TIMEOUT, feed.write_healthy)
            stalls = wait(10 if stalls else _CATCH_UP_TIMEOUT)  # for those last healthy records
            for member in members.available:
                members.stop(member)
    log("checking")
    evidence = checker.Evidence(
        written=feed.flush() + second.flush(),
        journals={member.name: journal.read(member.journal) for member in members.all},
        dead_letters=[each for topic in inputs for each in _dead_letters(cluster, f"{topic}.{group}.dlq")],
        outputs=[each for topic in outages.output_topics for each in _outputs(cluster, topic)],
        faults=faults.done,
    )
    result = (exactly_once if plan.exactly_once else checker).check(evidence)
    for kind, cases in {"bad exit": members.bad_exits, "stalled": stalls}.items():
        if cases:
            result.violations[kind] = cases
    return result, faults.done


def _feed_and_inject(feed, faults, plan):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        feeding = thread.submit(feed.pace, lambda: faults.started, stop)
        try:
            faults.inject(plan.steps())
        finally:
            stop.set()
        feeding.result()


def _wait_for_commits(cluster, group, inputs, members, feed, timeout, meanwhile=lambda: None):
    """Wait until all that was written so far is committed. Return the partitions for which that never happens."""
    feed.flush()
    ends = {topic: until(lambda t=topic: topics.ends(cluster, t, inputs[t])) for topic in inputs}
    deadline = time.monotonic() + timeout
    before = None
    while True:
        members.check()
        commits = {topic: cluster.committed(group, topic) for topic in inputs}
        behind = [
            f"{topic}[{index}] is committed at {commits[topic].get(index)}, short of {end}"
            for topic in inputs
            for index, end in ends[topic].items()
            if commits[topic].get(index, 0) < end
        ]
        if behind != before:
            before, deadline = behind, time.monotonic() + timeout
        if not behind or time.monotonic() > deadline:
            return behind
        meanwhile()
        time.sleep(0.1)


def _outputs(cluster, topic):
    values = (message.value().split() for message in cluster.read(topic))
    return [(int(number), float(started)) for number, started in values]


def _dead_letters(cluster, topic):
    if topic not in cluster.admin.list_topics(timeout=30).topics:
        return []
    epoch = time.time() - time.monotonic()
    dead_letters = []
    for message in cluster.read(topic):
        _, origin = dead_letter.unwrap(message.headers())
        writer = re.search(r"member-\d+", origin.error)  # A library's error names none.
        number, written = int(message.value().split()[0]), message.timestamp()[1] / 1000 - epoch
        dead_letters.append((number, written, writer and writer[0]))
    return dead_letters
