import re
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guardian.wire import dead_letter
from guardian.wire.dead_letter import Origin
from guardian.wire.dead_letter_parts import Content, digest, pack, unpack

OPTIONAL_BYTES = st.none() | st.binary()


def test_version_1_as_stored_is_readable():
    stored = (
        b'{"v": 1, "topic": "orders", "partition": 3, "offset": 41, "timestamp": 1798675200000, '
        b'"group": "billing", "error": "ValueError: no such account", "attempts": 5}'
    )
    origin = Origin("orders", 3, 41, 1798675200000, "billing", "ValueError: no such account", 5)
    assert dead_letter.unwrap([("a", None), ("guardian.dead-letter", stored)]) == ([("a", None)], origin)
    assert dead_letter.parts_of([("guardian.dead-letter", stored)]) is None


def test_a_version_1_replay_marker_and_topic_name_as_stored_are_found():
    stored = [("guardian.replayed", b'{"v": 1, "group": "billing", "below": 42}')]
    assert dead_letter.replayed_below(stored, "billing") == 42
    assert dead_letter.topic_name("orders", "billing") == "orders.billing.dlq"
    assert dead_letter.topic_name("orders", "bill ing") == "orders.bill-ing-b5524d89.dlq"


def test_a_record_dead_lettered_twice_keeps_the_first_header():
    first = dead_letter.wrap([], Origin("t", 0, 0, None, "g", "\ud800", 1))
    assert dead_letter.unwrap(dead_letter.wrap(first, Origin("t.g.dlq", 0, 0, 1, "h", "", 1)))[0] == first


@pytest.mark.parametrize("value", [None, b"\xff", b"[]", b'{"v": 2}'])
def test_an_unreadable_header_raises(value):
    with pytest.raises(ValueError):
        dead_letter.unwrap([(dead_letter.HEADER, value)])


@given(st.sampled_from(["orders", "o" * 249]), st.sets(st.text(min_size=1), min_size=2, max_size=2))
def test_topic_names_are_legal_and_distinct(topic, groups):
    names = {dead_letter.topic_name(topic, group) for group in groups}
    assert len(names) == 2
    assert all(re.fullmatch(r"[A-Za-z0-9._-]{1,245}\.dlq", name) for name in names)


def test_version_2_as_stored_is_readable():
    packed = b"[1, null, 5, 0]\nktrace"
    stored = (
        b'{"v": 2, "topic": "orders", "partition": 3, "offset": 41, "timestamp": null, "group": "billing", '
        b'"error": "E", "attempts": 5, "parts": [7, 9], "sha256": "%s"}' % sha256(packed).hexdigest().encode()
    )
    parts = dead_letter.parts_of([(dead_letter.HEADER, stored)])
    assert parts.offsets == [7, 9]
    assert unpack(packed, parts.sha256) == (b"k", None, [("trace", b"")])


@given(OPTIONAL_BYTES, OPTIONAL_BYTES, st.lists(st.tuples(st.text(), OPTIONAL_BYTES)))
def test_any_record_can_be_packed(key, value, headers):
    packed = pack(Content(key, value, headers))
    assert unpack(packed, digest(packed)) == (key, value, headers)
    with pytest.raises(ValueError, match="deleted or damaged"):
        unpack(packed[1:], digest(packed))


def test_a_letters_own_trace_headers_are_left_out_and_a_mirrors_are_kept():
    original, origin = [("traceparent", b"old")], Origin("t", 0, 0, None, "g", "", 1)
    stored = dead_letter.wrap(original, origin, trace=[("traceparent", b"new")])
    assert dead_letter.parts_of(stored) is None
    assert dead_letter.unwrap([*stored, ("mirror", b"1")]) == ([*original, ("mirror", b"1")], origin)
