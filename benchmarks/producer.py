"""What the throttle costs a producer that is under a budget which it does not reach.

Run it as `python -m benchmarks.producer`. The two producers alternate, so each ratio compares
adjacent runs.
"""

import statistics
import sys
import threading
import time

import click
import confluent_kafka

from guardian import Producer
from guardian.wire.signals import Budget, PriorityLimits, SignalTopics
from tests.services import kafka
from tests.services.waiting import until

TARGET = 0.7
BUDGET = 10_000_000
WARM_UP_ROUNDS = 2
VALUE = b"x" * 100
KEYS = [b"%d" % number for number in range(10_000)]


def measure(producer: confluent_kafka.Producer, topic: str, records: int) -> tuple[float, float]:
    """Records a second: to the last acknowledgement, and for each second of the calling thread's CPU."""
    started, call_cpu = time.perf_counter(), 0.0
    for _ in range(records // len(KEYS)):
        before = time.thread_time()
        for key in KEYS:
            producer.produce(topic, VALUE, key=key)
        call_cpu += time.thread_time() - before
        producer.poll(0)
    if producer.flush(60):
        raise RuntimeError("records were not acknowledged")
    return records / (time.perf_counter() - started), records / call_cpu


def publish_budgets(settings: dict, topic: str, stop: threading.Event) -> None:
    budget = Budget(
        version=1, topic=topic, watcher="benchmark", limits=PriorityLimits(normal=BUDGET)
    ).encode()
    with confluent_kafka.Producer(settings) as producer:
        while not stop.wait(1):
            producer.produce(SignalTopics.with_prefix().budgets, budget)


@click.command(help=__doc__)
@click.option("--rounds", default=15, type=click.IntRange(2), show_default=True)
@click.option("--records", default=500_000, type=click.IntRange(len(KEYS), 5_000_000), show_default=True)
def main(rounds: int, records: int) -> None:
    records -= records % len(KEYS)
    stop = threading.Event()
    with kafka.start(java_options=("-Xmx1g",)) as cluster:
        topic = cluster.create_topic(8, {"retention.bytes": 2**25, "segment.bytes": 2**25})
        for name in SignalTopics.with_prefix():
            cluster.create_topic(name=name)
        publisher = threading.Thread(
            target=publish_budgets, args=(cluster.settings, topic, stop), daemon=True
        )
        publisher.start()
        settings = cluster.settings | {"queue.buffering.max.messages": records}
        with confluent_kafka.Producer(settings) as plain, Producer(settings) as throttled:
            until(lambda: throttled.throttle.status(topic))
            pairs = [
                [measure(each, topic, records) for each in (plain, throttled)]
                for _ in range(WARM_UP_ROUNDS + rounds)
            ][WARM_UP_ROUNDS:]
            if throttled.throttle.status(topic).limits["normal"] != BUDGET:
                raise RuntimeError("the budget did not hold to the end")
        stop.set()
        publisher.join()

    click.echo("| Records/s, median | confluent-kafka | Guardian | Ratio (quartiles) |\n|---|---|---|---|")
    ratios = []
    for index, name in enumerate(["To the last acknowledgement", "The calls alone, by CPU time"]):
        rates = [statistics.median(pair[side][index] for pair in pairs) for side in (0, 1)]
        low, ratio, high = statistics.quantiles(pair[1][index] / pair[0][index] for pair in pairs)
        click.echo(f"| {name} | {rates[0]:,.0f} | {rates[1]:,.0f} | {ratio:.0%} ({low:.0%} to {high:.0%}) |")
        ratios.append(ratio)
    click.echo(f"\nThe target is {TARGET:.0%} for both: {'met' if min(ratios) >= TARGET else 'MISSED'}")
    sys.exit(min(ratios) < TARGET)


if __name__ == "__main__":
    main()
