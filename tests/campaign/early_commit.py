"""The `guardian` command over a Kafka client that commits all that it has read, finished or not.

It is the classic way to lose records, and the checker has to notice.
"""

import confluent_kafka


class EarlyCommitConsumer(confluent_kafka.Consumer):
    def commit(self, *, offsets, asynchronous):
        positions = self.position(offsets)
        early = [max(pair, key=lambda each: each.offset) for pair in zip(offsets, positions, strict=True)]
        return super().commit(offsets=early, asynchronous=asynchronous)


if __name__ == "__main__":
    confluent_kafka.Consumer = EarlyCommitConsumer

    from guardian.cli.main import main

    main()
