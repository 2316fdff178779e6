"""Picks the format that reads a payload. The repairs are tried only after the plain reading has failed."""

import contextlib
import functools
import re
from collections.abc import Callable

from msgspec import structs

from shims.encoding import to_utf8
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http import noise
from shims.http.documents import NO_ENVELOPE, Document, Payload, Scope, Source
from shims.http.formats import (
    FORMATS,
    JSON,
    TEXT,
    Format,
    first_character,
    format_of,
    format_that_opens,
    json,
    text,
)
from shims.json import JsonError, RepeatedKeyError, TooDeepError, TooWideError, exact, flaws
from shims.json.editing import NULL
from shims.json.paths import RESULT

LIMITS = (ToolReason.TOO_LARGE, ToolReason.TOO_DEEP)  # the sidecar's own, which say nothing against the tool
MAX_ENCODINGS = 3  # JSON strings around an envelope

_LOOKS_LIKE_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{<]|\xff\xfe|\xfe\xff")
_XML_DECLARATION = re.compile(rb"\s*<\?xml\s")
_HTML = re.compile(rb"(?>\s++|<\?.*?\?>|<!--.*?-->)*+<(?:!DOCTYPE\s+)?html[\s>]", re.DOTALL | re.IGNORECASE)
_COULD_BE_NOISE = (ToolReason.INVALID_JSON, ToolReason.INVALID_XML, ToolReason.UNKNOWN_FORMAT)
_FINDERS = {"json": noise.find_json, "xml": noise.find_xml}  # of a bare value among log lines
_JSON_REASONS = {
    TooDeepError: ToolReason.TOO_DEEP,
    TooWideError: ToolReason.TOO_LARGE,
    RepeatedKeyError: ToolReason.AMBIGUOUS_PAYLOAD,
}

Read = Callable[[Payload], Document]


def as_response_error(error: JsonError) -> ToolResponseError:
    return ToolResponseError(_JSON_REASONS.get(type(error), ToolReason.INVALID_JSON), str(error))


def declared_format(content_type: str, source: Source, start: bytes = b"") -> Format | None:
    """By the media type or the tool's setting. Where those differ, as in a rollout, the payload's `start` decides."""
    if not source.format:
        return format_of(content_type)
    by_type, by_setting = format_of(content_type), FORMATS[source.format]
    if by_type is None:
        return by_setting
    if by_type.is_binary or by_type.is_by_line:
        return by_type
    is_overruled = by_type is TEXT or not by_setting.opens_with or format_that_opens(start) is by_setting
    return by_setting if is_overruled else by_type


def read_envelope(payload: Payload, source: Source, faults: list[Fault]) -> Document:
    """By what it contains, since tools mislabel. A binary format must be declared: almost any bytes parse."""
    read = functools.partial(_whole_envelope, source=source, faults=faults)
    row = declared_format(payload.content_type, source)
    if row and row.is_binary and payload.data.strip():
        found = _text_in_place_of_binary(
            payload, read, faults, lambda each: source.envelopes.has_own_fields(each.fields)
        )
        return found or row.codec.read_envelope(payload, source, faults)
    find = functools.partial(noise.find_envelope, envelopes=source.envelopes)
    return _among_noise(as_utf8(payload, faults), read, find, faults)


def read_value(payload: Payload, source: Source, scope: Scope, faults: list[Fault]) -> Document:
    """A bare body. One that is declared as a format must be that; any other is read by what it contains."""
    row = declared_format(payload.content_type, source, payload.data)
    if row is JSON and payload.is_sound and payload.data.isascii():  # as most are
        return json.read_value(payload, scope, faults)
    by_content = functools.partial(_by_content, scope=scope, faults=faults)
    if row and row.is_binary and payload.data.strip():
        found = _text_in_place_of_binary(payload, by_content, faults, lambda _: True)
        return found or row.codec.read_value(payload, scope, faults)
    payload = as_utf8(payload, faults)
    if not first_character(payload.data):
        return Document("json", {RESULT: [] if row and row.is_by_line else NULL})
    if row is None or (row is TEXT and source.format is None and _XML_DECLARATION.match(payload.data)):
        return by_content(payload)

    def read(whole: Payload) -> Document:
        if row.opens_with and _HTML.match(whole.data):
            raise ToolResponseError(ToolReason.UNKNOWN_FORMAT, "the output is an HTML page")
        return row.codec.read_value(whole, scope, faults)

    return _among_noise(payload, read, _FINDERS.get(row.name, lambda _: None), faults)


def as_utf8(payload: Payload, faults: list[Fault]) -> Payload:
    if payload.is_sound and ";" not in payload.content_type:  # it is UTF-8, and no label says otherwise
        return payload
    data = to_utf8(payload.data, payload.content_type, faults)
    return payload if data is payload.data else structs.replace(payload, data=data, is_sound=False)


def _text_in_place_of_binary(
    payload: Payload, read: Read, faults: list[Fault], is_whole: Callable[[Document], bool]
) -> Document | None:
    """The tool may have changed format. Only a whole document shows that, since a valid message can begin with `{`."""
    if not _LOOKS_LIKE_TEXT.match(payload.data):
        return None
    before = len(faults)
    with contextlib.suppress(ToolResponseError, JsonError):
        if is_whole(document := read(as_utf8(structs.replace(payload, content_type=""), faults))):
            return document
    del faults[before:]
    return None


def _among_noise(payload: Payload, read: Read, find: Callable[[bytes], bytes | None], faults: list[Fault]) -> Document:
    before, data = len(faults), payload.data
    try:
        try:
            return read(payload)
        except JsonError as error:
            raise as_response_error(error) from None
    except ToolResponseError as error:
        found = find(data) if error.fault.reason in _COULD_BE_NOISE else None
        if found is None or len(found.strip()) == len(data.strip()):
            raise
    faults[before:] = [Fault(ToolReason.LOG_NOISE, f"{len(data) - len(found)} bytes around the payload were skipped")]
    return read(structs.replace(payload, data=found))


def _whole_envelope(payload: Payload, source: Source, faults: list[Fault], encodings: int = 0) -> Document:
    opener = first_character(payload.data)
    if not opener:
        raise ToolResponseError(ToolReason.EMPTY_PAYLOAD, "the tool wrote nothing")
    if opener != b"[" and (row := format_that_opens(opener)):
        return row.codec.read_envelope(payload, source, faults)
    value = json.value_in(payload.data, [])
    if value is None:
        raise ToolResponseError(
            ToolReason.UNKNOWN_FORMAT, "no line of the output starts a JSON or XML envelope" + NO_ENVELOPE
        )
    inner = exact.text_in(value) if opener == b'"' and encodings < MAX_ENCODINGS else ""
    if not inner.lstrip().startswith(("{", "<", '"')):
        message = "the output is JSON, but not an object with a status and a result" + NO_ENVELOPE
        raise ToolResponseError(ToolReason.MISSING_FIELD, message)
    faults.append(Fault(ToolReason.DOUBLE_ENCODED, "the envelope was inside a JSON string"))
    return _whole_envelope(Payload(exact.encode(inner)), source, faults, encodings + 1)


def _by_content(payload: Payload, scope: Scope, faults: list[Fault]) -> Document:
    """JSON as it is, XML that says it is as an object, and other text as a string. Broken JSON is an error."""
    data = payload.data
    opener = first_character(data)
    if _XML_DECLARATION.match(data) or (opener == b"<" and "xml" in payload.content_type.partition(";")[0]):
        return FORMATS["xml"].codec.read_value(payload, scope, faults)
    if opener == b"{" or payload.is_sound:
        return _among_noise(payload, lambda whole: JSON.codec.read_value(whole, scope, faults), noise.find_json, faults)
    if opener in (b"[", b"\x1b") and format_that_opens(flaws.without_colours(data[:256])) is JSON:
        with contextlib.suppress(JsonError):
            return JSON.codec.read_value(payload, scope, faults)
    value = json.value_in(data, faults)
    return text.as_string(data) if value is None else Document("json", {RESULT: value})
