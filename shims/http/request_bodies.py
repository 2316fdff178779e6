"""A request's body as the root `input`, and the way to write it again."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from shims.contracts.changes import Change
from shims.contracts.fields import INPUT
from shims.contracts.migration import Losses
from shims.encoding import to_utf8
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http import brackets, forms, streams
from shims.http.documents import Scope
from shims.http.formats import (
    FORMATS,
    JSON,
    TEXT,
    Format,
    format_of,
    format_that_opens,
    has_unread_fields,
    json,
    media_type_of,
    xml_writing,
)
from shims.http.forms import FORM
from shims.json import MAX_WIDTH, JsonError, Raw, TooWideError, exact, flaws, repeats
from shims.json.editing import Value, closed
from shims.json.paths import RESULT

MULTIPART = "multipart/form-data"

_UNLABELLED = ("", TEXT.media_types[0], "application/octet-stream")  # what clients say when nobody tells them
_XML, _PROTOBUF = FORMATS["xml"], FORMATS["protobuf"]
_LIKE_A_FORM = re.compile(rb"[\w.%\[\]-]{1,200}=[!-~]*")


@dataclass(slots=True)
class Body:
    format: str
    value: Value
    write: Callable[[Value, Losses], bytes] | None = None  # as it came, where that takes more than its format
    untyped: bool = False
    is_by_line: bool = False  # `value` is the array of its lines
    json_fields: Collection[str] = ()  # of a multipart body: those that hold JSON, and were opened
    faults: list[Fault] = field(default_factory=list)
    losses: Losses = field(default_factory=set)  # what is in its bytes, and not in `value`


def holds_fields(content_type: str) -> bool | None:
    """None if only the body's start can tell, by `may_be_fields`."""
    media_type = media_type_of(content_type)
    if media_type in _UNLABELLED:
        return None
    return media_type in (FORM, MULTIPART) or format_of(media_type) is not None or is_closed(media_type)


def is_closed(content_type: str) -> bool:
    """Whether it has fields that no change can reach. A JSON Patch names them in its own way."""
    return media_type_of(content_type) == "application/json-patch+json" or has_unread_fields(content_type)


def may_be_fields(start: bytes) -> bool:
    """For a request whose media type says nothing."""
    return streams.may_be_json(start) or format_that_opens(start) is _XML or bool(_LIKE_A_FORM.fullmatch(start))


def read(
    data: bytes, content_type: str, scope: Scope, changes: Sequence[Change] = (), *, must_parse: bool
) -> Body | None:
    """None for an upload, say, of which a contract says nothing. Raises `ToolResponseError` and `JsonError`."""
    media_type, labelled, faults = media_type_of(content_type), format_of(content_type), list[Fault]()
    if media_type == MULTIPART:
        return _multipart(data, content_type, changes)
    if labelled is _PROTOBUF:
        from shims.http.formats import protobuf

        losses = Losses()
        return Body(_PROTOBUF.name, protobuf.read_input(data, scope, losses), losses=losses)
    # curl -d calls anything a form. Plain text or bytes that look like one may be a file to store.
    is_a_form = media_type == FORM or (not media_type and _is_a_form_to_change(data, changes))
    if is_a_form and format_that_opens(data) is None:
        form = forms.Form(data.decode(errors="surrogateescape"), changes, INPUT)
        return Body("form", form.value, lambda value, _: form.written(value).encode(errors="surrogateescape"), True)
    must_parse = must_parse or labelled not in (None, TEXT)
    try:
        text = to_utf8(data, content_type, faults)
        row = format_that_opens(text)
        if row is _XML and (must_parse or media_type in (*_UNLABELLED, FORM)):
            body = _xml(text, scope)
        elif row is JSON or must_parse:
            body = _json(text, is_by_line=bool(labelled and labelled.is_by_line))
        else:
            return None
    except (ToolResponseError, JsonError) as error:
        is_past_a_limit = (
            type(error) is not JsonError if isinstance(error, JsonError) else error.fault.reason is ToolReason.TOO_LARGE
        )
        if must_parse or is_past_a_limit:
            raise
        return None
    body.faults = faults
    return body


def with_keys_numbered(body: Body, named: Collection[object]) -> Body | None:
    """For JSON that has a key twice. Until it is written, each key that is not `named` has a number of its own."""
    write = body.write
    if write is None or body.untyped or (text := repeats.numbered(bytes(body.value), named)) is None:
        return None
    return replace(body, value=Raw(text), write=lambda value, losses: repeats.unnumbered(write(value, losses)))


def written_as(row: Format, value: Value, scope: Scope, losses: Losses) -> bytes:
    """Raises `ToolResponseError`."""
    if row is _PROTOBUF:
        from shims.http.formats import protobuf

        return protobuf.write_input(closed(value), scope, losses)
    return xml_writing.request(closed(value), losses) if row is _XML else bytes(closed(value))


def _is_a_form_to_change(data: bytes, changes: Sequence[Change]) -> bool:
    """Other text can look like a form too, so it has to have a field that a change names."""
    if not _LIKE_A_FORM.fullmatch(data):
        return False
    names = {name.partition("[")[0] for name in forms.Form(data.decode()).names}
    return any(map(brackets.Nesting(changes, INPUT).names, names))


def _json(text: bytes, *, is_by_line: bool) -> Body:
    """A bulk request is often JSON Lines under JSON's media type."""
    plain = flaws.with_stand_ins(text)
    restored = flaws.without_stand_ins if plain is not text and plain != text else bytes
    if not is_by_line:
        try:
            value = json.value(plain)
        except JsonError:
            if not exact.is_json(plain.strip().partition(b"\n")[0].decode(errors="replace")):
                raise
        else:
            return Body(JSON.name, value, lambda value, _: restored(bytes(closed(value))))
    if plain.count(b"\n") > MAX_WIDTH:
        raise TooWideError
    lines = [json.value(line) for line in plain.split(b"\n") if line.strip()]
    ending, after = b"\r\n" if b"\r\n" in text else b"\n", text[len(text.rstrip()) :]

    def write(value: Value, _: Losses) -> bytes:
        items = value if type(value) is list else exact.items(bytes(value))
        return restored(ending.join(bytes(closed(item)) for item in items)) + after

    return Body("jsonl", Raw(exact.dumps(lines)), write, is_by_line=True)


def _xml(text: bytes, scope: Scope) -> Body:
    from shims.http.formats import xml_editing, xml_elements

    document = (xml_editing if scope.stays_in_its_format else xml_elements).read_document(text, scope.xml_root, None)
    value = document.fields[RESULT]
    is_empty = type(value) is Raw and bytes(value).startswith(b'"') and not exact.text_in(value).strip()
    return Body(_XML.name, Raw(b"{}") if is_empty else value, document.edited, True, losses=document.losses)


def _multipart(data: bytes, content_type: str, changes: Sequence[Change]) -> Body:
    from shims.http import multipart

    parts, boundary = multipart.parts_in(data, content_type), multipart.boundary_of(content_type)
    opened = multipart.with_json(parts, changes)

    def write(value: Value, _: Losses) -> bytes:
        return multipart.joined(multipart.rewritten(parts, value, changes, opened), boundary)

    return Body("multipart", multipart.object_of(parts, changes, opened), write, untyped=True, json_fields=opened)
