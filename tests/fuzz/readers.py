"""Readers that share no code and no library with the product."""

import re
from xml.etree import ElementTree

from tests.strategies import spelled


def json_envelope(body):
    """The status, under either name, and the result. Each reader gives the same pair for the same envelope."""
    fields = dict(spelled(body.decode()))
    return fields["state" if "state" in fields and "status" not in fields else "status"], fields["result"]


def xml_envelope(body):
    root = ElementTree.fromstring(body)
    assert root.tag == "response"
    return root.findtext("status", root.findtext("state")), spelled(root.findtext("result"))


def protobuf_envelope(body):
    fields = dict(protobuf_fields(iter(body)))
    return fields[1].decode(), spelled(fields[2].decode())


ENVELOPES = {"json": json_envelope, "xml": xml_envelope, "protobuf": protobuf_envelope}


def protobuf_fields(stream):
    """The numbers and values of a message's fields, up to the end of `stream` or of the group that it is in."""
    while (tag := _varint(stream)) is not None and (kind := tag & 7) != 4:
        if kind == 0:
            yield tag >> 3, _varint(stream)
        elif kind == 3:
            yield tag >> 3, list(protobuf_fields(stream))
        else:
            size = _varint(stream) if kind == 2 else {1: 8, 5: 4}[kind]
            yield tag >> 3, bytes([next(stream) for _ in range(size)])


def _varint(stream):
    number = 0
    for position, byte in enumerate(stream):
        number |= (byte & 127) << 7 * position
        if byte < 128:
            return number
    return None


def event_data(stream):
    """The data of each event that is dispatched, by the algorithm in section 9.2.6 of the HTML standard."""
    found, lines = [], []
    for line in re.split(rb"\r\n|\r|\n", stream.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        name, _, value = line.partition(b":")
        if name == b"data":
            lines.append(value.removeprefix(b" "))
        elif not line:
            found.append(b"\n".join(lines))
            lines = []
    return [data for data in found if data]
