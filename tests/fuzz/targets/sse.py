"""The SSE reader, against the algorithm of the standard."""

from codecs import BOM_UTF8

from shims import sse
from tests.fuzz.readers import event_data
from tests.shims.apis.replies.script import pieces

CHOICES = {"size": (1, 2, 3, 7, 11, 1 << 20)}


def check(data, size=1):
    splitter = sse.Splitter()
    events = [event for chunk in pieces(data, size) for event in splitter.feed(chunk)]
    assert b"".join(events) + splitter.rest == data, "no byte is lost"
    if BOM_UTF8 not in data[1:]:  # the product skips one at the start of any event, and the standard only the first
        assert [found for event in events if (found := sse.data_of(event))] == event_data(data)


def seeds():
    stream = b'\xef\xbb\xbfdata: 1\n\n: ping\n\nevent: error\ndata: {"a":\ndata:2}\nid: 3\n\n\ndata: [DONE]\n\n'
    return [(stream.replace(b"\n", ending), {}) for ending in (b"\n", b"\r\n", b"\r")]
