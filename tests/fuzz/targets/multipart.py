"""An upload with one name changed. Every part keeps its content, however the body is cut into pieces."""

from shims import ToolResponseError
from shims.http import multipart
from tests.contracts import contract, reader_of, sent_body, source_of
from tests.shims.apis.replies.script import pieces

SOURCE = source_of(contract('rename = "input.a", to = "input.b"'), writer=1)
CONTENT_TYPE = "multipart/form-data; boundary=edge"
CHOICES = {"size": (1, 3, 7, 50)}


def check(data, size=1):
    try:
        body = sent_body(SOURCE, reader_of(), data, CONTENT_TYPE)
    except ToolResponseError as error:
        assert error.reason == "bad_request"
        return
    if not data:
        return
    came = _parts(data, len(data))
    assert _parts(data, size) == came, "the pieces make no difference"
    if not {"a", "b"} <= dict(came).keys():
        assert _parts(body, len(body)) == [("b" if name == "a" else name, content) for name, content in came]


def _parts(data, size):
    splitter, parts = multipart.Splitter(CONTENT_TYPE), []
    for found in (found for piece in [*pieces(data, size), b""] for found in splitter.feed(piece)):
        if isinstance(found, multipart.Part):
            parts.append((found.name, bytearray()))
        elif found:
            parts[-1][1].extend(found)
    return parts


def seeds():
    heads = [b'name="a"', b"name=c", b'name="a"; filename="name=a;\\".txt"\r\nContent-Type: text/plain', b'name="\xe9"']
    parts = [b"--edge\r\nContent-Disposition: form-data; %b\r\n\r\n1\r\n--edg\xff\r\n" % head for head in heads]
    return [(b"".join(parts[start:]) + b"--edge--\r\n", {}) for start in range(len(parts))]
