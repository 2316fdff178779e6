import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shims import sse
from tests.shims.apis.replies import FORMS, exchange, relay

CASE = {"reasoning": "Hm.", "content": "Café <b>", "calls": [["now", "{}"]], "finish": "tool_calls"}
line_ends = st.sampled_from([b"\n", b"\r\n", b"\r"])


def split(data, points):
    points = sorted({point % len(data) for point in points})
    return [data[start:end] for start, end in zip([0, *points], [*points, len(data)], strict=True)]


@given(line_ends, st.lists(st.integers(0), max_size=30))
def test_events_are_the_same_for_any_line_end_and_split(line_end, points):
    stream = b"\xef\xbb\xbfdata: a\n\n: comment\n\n\nevent: x\ndata:b\nid: 1\ndata\ndata:  c\n\n".replace(
        b"\n", line_end
    )
    splitter = sse.Splitter()
    events = [event for chunk in split(stream, points) for event in splitter.feed(chunk)]
    assert b"".join(events) == stream
    assert list(filter(None, map(sse.data_of, events))) == [b"a", b"b\n\n c"]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@settings(max_examples=40)
@given(line_ends, st.lists(st.integers(0), max_size=30), st.integers(0, 2))
def test_a_healthy_stream_is_untouched_however_it_is_framed(form, line_end, points, missing_ends):
    stream = b": keep-alive\n\n".join(form.events(CASE, 3)).replace(b', "index"', b',\ndata: "index"')
    stream = stream[: len(stream) - missing_ends].replace(b"\n", line_end)
    judging = exchange(form)
    assert relay(judging, split(stream, points)) == stream
    assert judging.faults == []
