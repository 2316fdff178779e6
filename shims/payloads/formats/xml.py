"""XML envelopes: `<response>`, with JSON text in `<result>`. Writing one does not load lxml."""

import re

from shims.faults import Fault, ToolReason, ToolResponseError
from shims.jsontext import Raw
from shims.payloads.contracts.changes import Losses
from shims.payloads.contracts.paths import Fields
from shims.payloads.contracts.versions import VERSION_FIELD, Version
from shims.payloads.envelope import Document, Envelope, Reader, Source, text_in
from shims.payloads.formats import xml_text

MAX_GROWTH = 32 << 20  # an escape is six times its character

_MAY_GROW_TOO_MUCH = MAX_GROWTH // 6
# In valid JSON these occur only inside strings, where an escape means the same.
_JSON_ESCAPES = [(character.encode(), b"\\u%04x" % ord(character)) for character in "<>&\ufffe\uffff"]
_PLAIN_WORD = re.compile(rb'"[\w.-]*"')


def read(data: bytes, source: Source, faults: list[Fault]) -> Document:
    from shims.payloads.formats import xml_response

    return xml_response.read(data, source.contract, faults)


def write(envelope: Envelope, reader: Reader, losses: Losses) -> bytes:
    version, pieces = reader.version, [b"<response>"]
    for name, value in envelope.named(version, aliases=version.rank > 0 and not reader.strict).items():
        if name == VERSION_FIELD or name in version.layout.status_names:
            text = _word(value, losses)
        elif xml_text.is_name(name):
            text = _json(value)
        else:
            losses.add(f"the field {name!r:.60} has a name that XML cannot hold")
            continue
        tag = name.encode()
        pieces += (b"<%b>" % tag, text, b"</%b>" % tag)
    pieces.append(b"</response>")
    return b"".join(pieces)


def read_input(data: bytes, version: Version, losses: Losses) -> Fields:
    from shims.payloads.formats import xml_elements

    return xml_elements.read_request(data)


def write_input(fields: Fields, version: Version, losses: Losses) -> bytes:
    from shims.payloads.formats import xml_elements

    return xml_elements.write_request(fields, losses)


def _json(value: Raw) -> bytes:
    text = bytes(value)
    for character, escape in _JSON_ESCAPES:
        if character[0] in text:  # one byte is found many times faster than three
            if len(text) > _MAY_GROW_TOO_MUCH and len(text) + 5 * text.count(character) > len(value) + MAX_GROWTH:
                raise ToolResponseError(ToolReason.TOO_LARGE, f"XML's escapes would add more than {MAX_GROWTH} bytes")
            text = text.replace(character, escape)
    return text


def _word(value: Raw, losses: Losses) -> bytes:
    if _PLAIN_WORD.fullmatch(value):
        return bytes(value)[1:-1]
    text, replaced = xml_text.UNWRITABLE.subn("\ufffd", text_in(value))
    if replaced:
        losses.add("the status has characters that XML cannot hold")
    return xml_text.escape(text).encode()
