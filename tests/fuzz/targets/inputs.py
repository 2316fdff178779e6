"""A request on its way to a tool that reads another format or version."""

import json
from xml.etree import ElementTree

from lxml import etree

from shims import ToolResponseError
from shims.http.documents import Reader, Source
from tests.contracts import sent_body
from tests.fuzz.contract import CONTRACT
from tests.fuzz.readers import protobuf_fields
from tests.fuzz.targets.payloads import CONTENT_TYPES, ELEMENTS, RESULT
from tests.strategies import spelled

READERS = {
    "json": lambda body: spelled(body.decode()),
    # expat refuses some letters that XML 1.0's fifth edition allows in a name, and a caller's own names stay.
    "xml": lambda body: (ElementTree if body.isascii() else etree).fromstring(body),
    "protobuf": lambda body: list(protobuf_fields(iter(body))),
}
VERSIONS = ("v2.2", "v2.1")
CHOICES = {"content_type": CONTENT_TYPES, "caller": VERSIONS, "tool": VERSIONS, "wanted": tuple(READERS)}


def check(data, content_type="", caller="v2.2", tool="v2.2", wanted="json"):
    try:
        body = _translated(data, content_type, caller, tool, wanted)
    except ToolResponseError as error:
        assert error.reason == "bad_request"
    else:
        if body != data:  # one that needs no change keeps its bytes
            keeps_constants = wanted == "json" and (b"NaN" in data or b"Infinity" in data)  # as the caller wrote them
            (json.loads if keeps_constants else READERS[wanted])(body)


def _translated(data, content_type, caller, tool, wanted):
    source, reader = Source(CONTRACT, version=CONTRACT[tool]), Reader("json", CONTRACT[caller])
    return sent_body(source, reader, data, content_type, wanted)


def seeds():
    text = json.dumps(RESULT | {"rows": [{"kind": "SECOND", "score": 0.1}], "a": {"@id": 1, "#text": "x"}}).encode()
    fitting = json.dumps({"rows": [{"kind": "SECOND", "score": 0.5}], "count": 2, "time": RESULT["time"]}).encode()
    for wanted in READERS:
        choices = {"wanted": wanted, "caller": "v2.1"}
        yield from ((data, choices) for data in (text, f"<request>{ELEMENTS}</request>".encode("utf-16")))
        yield f'<?xml version="1.0" encoding="UTF-8"?><request>{ELEMENTS}</request>'.encode(), choices
        yield _translated(fitting, "", "v2.1", "v2.2", "protobuf"), {"wanted": wanted, "content_type": CONTENT_TYPES[2]}
