import logging

from guardian.logs import RateLimitedLog


def test_each_kind_is_written_once_an_interval_with_a_count_and_kinds_are_bounded(caplog):
    now = 0.0
    write = RateLimitedLog(logging.getLogger("test"), clock=lambda: now)
    for text, kind in ("one\x1b", "a"), ("two", "a"), ("three", "b"):
        write(text, kind=kind)
    now = 10.0
    write("four", kind="a")
    assert caplog.messages == ["one\\x1b", "three", "four (and 1 more since the last such line)"]
    for number in range(1000):
        write("many", kind=str(number))
    assert caplog.messages.count("many") == 63
