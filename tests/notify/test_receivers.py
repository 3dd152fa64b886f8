"""Delivery through Apprise, to local receivers."""

import contextlib
import io
import logging
import sys
import threading

import pytest

from guardian.errors import ConfigError
from guardian.notify import receivers as module
from guardian.notify.receivers import MAX_WAITING, Receivers
from guardian.notify.wording import Notice
from tests.notify.receiver import TOKEN, receiving
from tests.services.waiting import until


@pytest.fixture
def log(caplog, monkeypatch):
    """All that reaches the root logger, as the command's log does. `caplog` would also see what does not."""
    caplog.set_level(logging.DEBUG)
    text = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(text)])
    return text


@contextlib.contextmanager
def started(*urls):
    receivers = Receivers(urls)
    receivers.start()
    try:
        yield receivers
    finally:
        receivers.stop()


def test_a_failing_receiver_is_tried_again_and_its_url_is_never_logged(monkeypatch, log, capfd):
    monkeypatch.setattr(module, "RETRY_DELAYS", [0.01] * 100_000)
    sent = []
    with receiving() as receiver, started(receiver.url) as receivers:
        receiver.status = 500
        receivers.send(Notice("first", "body", False), lambda: sent.append(1), pytest.fail)
        receivers.send(Notice("second", "body", True), lambda: sent.append(2), pytest.fail)
        until(lambda: receivers.counts()["failed"] >= 2)
        assert sent == []
        receiver.status = 200
        until(lambda: sent == [1, 2])
    assert [(each["title"], each["type"]) for each in receiver.notices] == [
        ("first", "failure"),
        ("second", "success"),
    ]
    assert "notify[0] (JSON) did not take a notice: it answered HTTP 500" in log.getvalue()
    assert TOKEN not in log.getvalue() + "".join(capfd.readouterr())


def test_a_notice_that_is_always_refused_is_given_up(monkeypatch):
    monkeypatch.setattr(module, "RETRY_DELAYS", [0.01])
    lost = []
    with receiving() as receiver, started(receiver.url, receiver.url) as receivers:
        receiver.status = 400
        receivers.send(Notice("title", "body", False), pytest.fail, lambda: lost.append(receivers.counts()))
        assert until(lambda: lost) == [{"sent": 0, "failed": 4, "dropped": 2}]


def test_a_hanging_receiver_delays_no_other_and_its_queue_is_bounded():
    before = set(threading.enumerate())
    with receiving() as hanging, receiving() as well, started(hanging.url, well.url) as receivers:
        hanging.answering.clear()
        for number in range(MAX_WAITING + 3):
            receivers.send(Notice(str(number), "body", False), lambda: None, pytest.fail)
            until(lambda sent=number + 1: hanging.requests and len(well.notices) == sent, interval=0.002)
        assert (hanging.notices, receivers.counts()["dropped"]) == ([], 2)
        assert all(thread.daemon for thread in set(threading.enumerate()) - before)  # None delays an exit.


def test_a_url_in_a_file_is_read_for_each_notice(tmp_path):
    with receiving() as old, receiving() as new:
        (tmp_path / "url").write_text(old.url + "\n")
        with started(f"${{file:{tmp_path}/url}}") as receivers:
            (tmp_path / "url").write_text(new.url)
            receivers.send(Notice("title", "body", False), lambda: None, pytest.fail)
            until(lambda: new.titles == ["title"])


@pytest.mark.parametrize("url", ["", TOKEN, f"nosuch://{TOKEN}", f"json://[{TOKEN}", f"tgram://{TOKEN}"])
def test_a_wrong_url_is_refused_without_quoting_it(url, log, capfd):
    with pytest.raises(ConfigError, match=r"notify\[1\] is not a URL that Apprise can use") as raised:
        Receivers(["json://127.0.0.1:1", url])
    assert TOKEN not in f"{raised.value} {log.getvalue()} {capfd.readouterr()}"


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(ConfigError, match="pip install apprise"):
        Receivers(["json://127.0.0.1:1"])
