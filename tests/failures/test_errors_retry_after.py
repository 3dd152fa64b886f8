import pickle
import time
from datetime import timedelta
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guardian import ConfigError, RetryAfter


@pytest.mark.parametrize(
    ("wait", "seconds"),
    [
        *[(wait, 30) for wait in (30, 30.0, "30s", "30", " 30 ", b"30", timedelta(seconds=30))],
        *[(wait, 0) for wait in (0, "0", -3, timedelta(seconds=-3), "Sun, 06 Nov 1994 08:49:37 GMT")],
        *[(wait, 3600) for wait in (86400, "2h", "9" * 5000, "Fri, 31 Dec 9999 23:59:59 GMT")],
        *[(wait, 1) for wait in (None, "", "soon", "-5", "nan", b"\xff", "Sun, 99 Nov 2094 08:49:37 GMT")],
    ],
    ids=lambda value: repr(value)[:40],
)
def test_the_wait(wait, seconds):
    assert RetryAfter(wait).seconds == seconds


def test_each_form_of_http_date_is_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-9")
        time.tzset()
        then = time.time() + 120
        obsolete = time.strftime("%A, %d-%b-%y %H:%M:%S GMT", time.gmtime(then))
        dates = [formatdate(then, usegmt=True), obsolete, time.asctime(time.gmtime(then))]
        waits = [RetryAfter(date).seconds for date in dates]
    time.tzset()
    assert all(100 < wait <= 120 for wait in waits)


DATE_PARTS = ["Sun,", "06", "Nov", "1994", "9" * 30, "08:49:37", "8.4.9", "GMT", "+9999", "-", ",", ":", "0"]


@given(st.text() | st.binary() | st.lists(st.sampled_from(DATE_PARTS)).map(" ".join))
def test_no_header_makes_it_raise(header):
    assert 0 <= RetryAfter(header).seconds <= 3600


def test_a_value_that_is_no_header_and_no_duration_is_refused():
    with pytest.raises(ConfigError, match="RetryAfter"):
        RetryAfter({"Retry-After": "30"})


@pytest.mark.parametrize("wait", [5, None, "Fri, 31 Dec 9999 23:59:59 GMT"])
def test_it_survives_pickling(wait):
    error = RetryAfter(wait, reason="busy")
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.seconds, copy.args[1], str(copy)) == (error.seconds, "busy", str(error))
