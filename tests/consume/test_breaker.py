import socket
from urllib.error import HTTPError, URLError

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guardian.consume.failures.breaker import Breaker, RetryState


def test_failures_among_successes_spend_attempts():
    breaker, retry = Breaker(attempts=3, give_up_after=180), RetryState()
    verdicts = []
    for now in range(3):
        assert not breaker.failed(retry, ValueError(), now)
        breaker.succeeded(started=now + 0.5)
        verdicts.append(breaker.exhausted(retry))
    assert verdicts == [False, False, True]


@given(st.lists(st.integers(0, 9), min_size=2, max_size=170))
def test_an_outage_spends_no_attempt_from_its_start_to_its_end(failing):
    breaker = Breaker(attempts=1, give_up_after=180)
    breaker.succeeded(started=-1)
    retries = {}
    for now, record in enumerate(failing):
        retry = retries.setdefault(record, RetryState())
        assert not breaker.failed(retry, ValueError(), now)
        breaker.succeeded(started=-0.5)  # a slow call from before the outage
        assert not breaker.exhausted(retry)
    assert breaker.open == (len(retries) >= 5)
    for retry in retries.values():
        assert not breaker.failed(retry, ValueError(), 171)
    breaker.succeeded(started=172)
    assert not breaker.open
    assert not any(map(breaker.exhausted, retries.values()))


def test_while_nothing_succeeds_one_record_is_given_up_every_few_minutes():
    breaker = Breaker(attempts=5, give_up_after=180)
    retries = [RetryState() for _ in range(20)]
    given_up = [
        now for now in range(0, 600, 10) for retry in retries if breaker.failed(retry, ValueError(), now)
    ]
    assert given_up == [180, 360, 540]


def test_probes_slow_down_but_never_stop():
    breaker = Breaker(attempts=5, give_up_after=180)
    gaps = []
    for _ in range(2000):
        breaker.probed(0)
        gaps.append(breaker.next_probe)
    assert gaps[:3] == [0.1, 0.2, 0.4]
    assert max(gaps) == 2


class OperationalError(Exception):
    pass


def dead_letters(first_failures):
    """When each record goes, if it cannot connect from its time on, while others need no downstream."""
    breaker, gone = Breaker(attempts=2, give_up_after=180), {}
    retries = {first: RetryState() for first in first_failures}
    for now in range(170):
        for first, retry in retries.items():
            if first <= now and first not in gone:
                assert not breaker.failed(retry, OperationalError(), now)
                breaker.succeeded(started=now + 0.5)
                if breaker.exhausted(retry):
                    gone[first] = now
    return gone


@pytest.mark.parametrize("gap", [1, 10])
def test_records_that_need_no_downstream_do_not_make_an_outage_count(gap):
    assert dead_letters(range(0, 170, gap)) == {}


def test_a_trickle_of_records_that_cannot_connect_does_not_add_up_to_an_outage():
    assert dead_letters(range(0, 170, 20)) == {first: first + 60 for first in range(0, 110, 20)}


@pytest.mark.parametrize(
    ("error", "connection_error"),
    [
        (OSError("Multiple exceptions: Connect call failed"), True),
        (ConnectionRefusedError(), True),
        (socket.gaierror(), True),
        (URLError("refused"), True),
        (HTTPError("/", 404, "Not Found", None, None), False),
        (FileNotFoundError(), False),
    ],
)
def test_only_some_errors_of_the_system_are_failures_to_connect(error, connection_error):
    Breaker(attempts=5, give_up_after=180).failed(retry := RetryState(), error, 0)
    assert retry.connection_error == connection_error


def test_a_lone_record_that_cannot_connect_goes_after_a_minute():
    assert dead_letters([5]) == {5: 65}
