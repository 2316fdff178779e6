"""A tool's own body, with and without a contract, for every reader."""

import json
from xml.etree import ElementTree

from shims import ToolResponseError
from shims.http.documents import Payload
from shims.http.translation import translate
from tests.contracts import contract, reader_of, source_of

STEPS = (
    [
        'rename = "result.r[].a", to = "result.r[].b.c"',
        'list = "result.r[].o"',
        'map = "result.*", values = [[1, "x"]]',
    ],
    ['cast = "result.t", from = "unix_millis", to = "rfc3339"', 'scale = "result.n", by = 3'],
    ['rename = "result.e", to = "result.r[].e"', 'rename = "result.l[]", to = "result.l[].v"', 'remove = "result.z"'],
)
SCHEMA = json.dumps({"properties": {"r": {"type": "array"}, "n": {"type": "number"}}})
SOURCES = {
    "plain": source_of(),
    "contract": source_of(contract(*STEPS), writer=1),
    "schema": source_of(contract(*STEPS, head='xml_root = "x"') + 'result_schema = "s"', {"s": SCHEMA}),
}
CONTENT_TYPES = ("application/json", "text/xml", "application/jsonl", "", "application/json; charset=gbk")
CHOICES = {"source": tuple(SOURCES), "content_type": CONTENT_TYPES, "version": (1, 4), "wanted": (None, "json", "xml")}
_READER = json.JSONDecoder(parse_int=str)  # it takes NaN, which stays as it came from JSON to JSON
READERS = {
    "json": lambda body: _READER.decode(body.decode()),
    "jsonl": lambda body: [_values_in_a_row(line.decode()) for line in body.split(b"\n")],
    "xml": ElementTree.fromstring,
}


def _values_in_a_row(line):
    """A line that came with several values keeps them all."""
    while line := line.lstrip():
        line = line[_READER.raw_decode(line)[1] :]


def check(data, source="plain", content_type=CONTENT_TYPES[0], version=1, wanted=None):
    reader = reader_of(1 if source == "plain" else version, wanted)
    try:
        translation = translate(Payload(data, content_type), SOURCES[source], reader)
    except ToolResponseError:
        return
    if source == "plain" and wanted is None and not translation.faults:
        assert translation.body == data, "with nothing to do, no byte changes"
    is_written = translation.body != data and (translation.format != "xml" or translation.source_format != "xml")
    if is_written and translation.frames:  # a stream keeps what does not parse as it came
        for frame in translation.frames:
            if frame not in data:
                READERS["jsonl" if translation.format == "jsonl" else "json"](frame)
    elif is_written:
        READERS[translation.format](translation.body)


def seeds():
    text = json.dumps({"r": [{"a": 1.5, "o": None}, {"a": "é"}], "t": 1700000000123, "n": 1, "e": 2, "l": [1], "z": 0})
    bodies = {
        CONTENT_TYPES[0]: [text, f"\x1b[1mnotice\n{text}\nbye", text.replace("é", "\t"), repr(json.loads(text))],
        CONTENT_TYPES[1]: [
            '<x xmlns:m="urn:m"><r><a>1 <b>2</b></a><m:a m:k="1" k="2"/></r><t>1</t><n>R&D&#1;</n></x>',
            '<?xml version="1.0"?><!DOCTYPE x PUBLIC "a" "b"><x><r/><l>&nbsp;</l><r><![CDATA[&]]></r></x>',
        ],
        CONTENT_TYPES[2]: [f"{text}\n{text}\n"],
    }
    for source in SOURCES:
        for wanted in CHOICES["wanted"]:
            choices = {"source": source, "wanted": wanted, "version": 4}
            yield from ((body.encode(), choices | {"content_type": kind}) for kind in bodies for body in bodies[kind])
