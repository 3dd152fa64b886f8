from tests.java import streams


def test_a_streams_thread_waits_but_keeps_its_group_and_its_transaction(budgets):
    settings = {"processing.guarantee": "exactly_once_v2", "max.poll.interval.ms": 15_000}
    streams.check_it_is_never_stalled(budgets, settings)
