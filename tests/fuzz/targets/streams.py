"""Values that are migrated as they come. No byte is lost in the cutting, and a stream is as its whole would be."""

import contextlib

from shims import ToolResponseError
from shims.http import bare, streams
from shims.http.documents import Payload
from tests.contracts import contract, reader_of, source_of
from tests.shims.apis.replies.script import pieces

SOURCE = source_of(contract('rename = "result.old", to = "result.new"'), writer=1)
CONTENT_TYPES = ("application/json", "application/x-ndjson", "text/event-stream", "text/plain")
CHOICES = {"content_type": CONTENT_TYPES, "size": (1, 2, 7, 50)}


def check(data, content_type=CONTENT_TYPES[0], size=1):
    head = Payload(b"", content_type)
    framing = bare.framing_of(head, SOURCE, reader_of())
    frames = [frame for piece in pieces(data, size) for frame in framing.feed(piece)] + [bytes(framing.rest)]
    assert b"".join(frames) == data, "no byte is lost"
    with contextlib.suppress(ToolResponseError):
        done = bare.translate_frames(frames, head, SOURCE, reader_of())
        if b"new" not in data and b"\\u" not in data and b"\0" not in data:
            assert done.body == data, "a stream that no change touches keeps its bytes"
        whole = streams.frames_in(data, bare.framing_of(head, SOURCE, reader_of()))
        at_once = bare.translate_frames(whole, head, SOURCE, reader_of())
        if content_type != "text/plain" and not (done.faults or at_once.faults):
            assert done.body == at_once.body, "the pieces make no difference"


def seeds():
    values = [b'{"new": "}\\"", "n": [1.10]}', b'{"other": NaN}', b"[]", b"7"]
    for content_type in CONTENT_TYPES:
        form = b"id: 1\r\ndata: %b\r\n\r\n" if content_type == "text/event-stream" else b"%b\n"
        yield from ((b"".join(form % value for value in values[at:]), {"content_type": content_type}) for at in (0, 1))
    yield b"".join(values), {}
