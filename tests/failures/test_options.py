"""What a user writes to steer the policy, without a broker."""

import asyncio
import sys

import httpx
import pytest

from guardian import App, ConfigError, NeverRetry, RetryAfter, testing
from guardian.consume.failures.diagnosis import diagnose
from guardian.logs import describe
from guardian.testing import record


class BillingDown(Exception):
    pass


@pytest.fixture
def app():
    return App("billing")


def caused(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("options", "error", "fault"),
    [
        ({"wait_on": BillingDown}, caused(ValueError(), BillingDown()), "downstream"),
        ({"wait_on": [KeyError, BillingDown]}, ExceptionGroup("", [TypeError(), KeyError()]), "downstream"),
        ({"wait_on": lambda error: error.args[0] == 7}, ValueError(7), "downstream"),
        ({"wait_on": lambda error: error.response.busy}, ValueError(), "record"),
        ({"dead_letter_on": ConnectionError}, ConnectionResetError(), "dead_letter_on"),
        ({"wait_on": Exception, "dead_letter_on": KeyError}, KeyError(), "dead_letter_on"),
        ({"wait_on": BillingDown, "dead_letter_on": Exception}, BillingDown(), "downstream"),
        ({"wait_on": KeyError, "dead_letter_on": KeyError}, KeyError(), "downstream"),
        ({"wait_on": Exception}, caused(NeverRetry(), ConnectionError()), "never retry"),
        ({"dead_letter_on": Exception}, RetryAfter(1), "downstream"),
        ({}, ExceptionGroup("", [NeverRetry(), ConnectionError()]), "downstream"),
        ({}, ExceptionGroup("", [KeyError(), BillingDown()]), "unknown"),
    ],
)
def test_which_rule_wins(app, options, error, fault):
    app.handler("t", **options)(lambda record: None)
    assert diagnose(error, app.handlers[0]).fault == fault


def test_the_commands_option_overrules_the_code(app):
    app.handler("t", wait_on=KeyError)(lambda record: None)
    app.dead_letter_on("LookupError")
    assert diagnose(caused(RetryAfter(1), KeyError()), app.handlers[0]).fault == "dead_letter_on"
    with pytest.raises(ConfigError, match="not the name of an exception class"):
        app.dead_letter_on("KeyError:")


@pytest.mark.parametrize("rule", ["KeyError", KeyError(), int, lambda: True, asyncio.sleep, None])
def test_a_rule_that_cannot_match_is_refused(app, rule):
    with pytest.raises(ConfigError, match="wait_on is an exception class"):
        app.handler("t", wait_on=rule)(lambda record: None)


def test_guardians_exceptions_are_obeyed_in_a_task_group(app):
    async def call(record):
        raise (
            RetryAfter("Wed, 21 Oct 2099 07:28:00 GMT")
            if record.attempt < 8
            else NeverRetry("closed account")
        )

    @app.handler("t")
    async def handle(record):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(call(record))

    [letter] = testing.run(app, [record("t")]).dead_letters
    assert (letter.error, letter.attempts) == ("NeverRetry: closed account", 8)


@pytest.mark.parametrize("plain", [False, True], ids=["async", "plain"])
def test_an_exit_in_a_handler_fails_its_record_like_any_error(app, plain):
    def leave(record):
        if record.value:
            sys.exit(0)

    async def leave_async(record):
        leave(record)

    app.handler("t")(leave if plain else leave_async)
    result = testing.run(app, [record("t", "x"), record("t")])
    assert (result.handled, result.dead_letters[0].error) == (1, "SystemExit: 0")


def test_a_decoder_waits_for_its_registry_and_a_middleware_cannot_drop_the_record(app):
    tries, values = [], []

    def decode(data):
        tries.append(data)
        if len(tries) < 20:
            raise httpx.ConnectError("refused")
        return int(data)

    @app.middleware
    async def forgive(record, call_next):
        try:
            await call_next(record)
        except NeverRetry:
            raise
        except Exception:
            pass

    app.handler("t", decode=decode)(lambda record: values.append(record.value))
    [letter] = testing.run(app, [record("t", "1", "k"), record("t", "x", "k")]).dead_letters
    assert (values, letter.record.value, letter.attempts) == ([1], b"x", 1)


def test_a_test_whose_downstream_stays_away_is_told_why(app):
    @app.handler("t")
    async def handle(record):
        raise ConnectionRefusedError("no database")

    with pytest.raises(TimeoutError, match="waits because of ConnectionRefusedError: no database"):
        testing.run(app, [record("t")], timeout=0.3)


def test_hooks_get_each_dead_letter_and_its_error_even_if_one_of_them_fails(app, caplog):
    seen = []
    app.on_dead_letter(lambda record, error: 1 / 0)
    app.handler("t", decode="json", expire_after="1h", expired="dead_letter")(
        lambda record: record.value["id"]
    )

    @app.on_dead_letter
    async def report(record, error):
        seen.append((record.value, record.attempt, type(error).__name__))

    records = [record("t", "{}"), record("t", "{"), record("t", "1", timestamp=1), record("t", '{"id": 1}')]
    assert len(testing.run(app, records).dead_letters) == 3
    assert sorted(seen) == [(b"1", 0, "Expired"), (b"{", 1, "NeverRetry"), (b"{}", 5, "KeyError")]
    assert "<lambda> failed for <Record t[0]@" in caplog.text
    with pytest.raises(ConfigError, match="two arguments"):
        app.on_dead_letter(lambda record: None)


def test_an_errors_text_keeps_no_password_or_token_from_its_url():
    request = httpx.Request("GET", "https://ada:hunter2@billing.example/v1?key=hunter3&page=hunter4")
    with pytest.raises(httpx.HTTPStatusError) as raised:
        httpx.Response(503, request=request).raise_for_status()
    assert "'https://***@billing.example/v1?key=***&page=***'" in describe(raised.value)
