"""A tool's own body on its way to a reader, with no envelope. With nothing to change, it keeps every byte."""

import functools
import re
from dataclasses import replace

from msgspec import structs

from shims.contracts import engine
from shims.contracts.changes import Presence, Status
from shims.contracts.detection import Reading
from shims.contracts.fields import ERROR, Fields
from shims.contracts.migration import Migration, Rules
from shims.encoding import CHARSET
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http import checking, reading, results, streams
from shims.http.by_value import ByValue
from shims.http.documents import Document, Payload, Reader, Scope, Source, Translation, dropped
from shims.http.formats import (
    FORMATS,
    JSON,
    TEXT,
    Format,
    format_of,
    format_that_opens,
    has_unread_fields,
    media_type_of,
)
from shims.http.forms import FORM
from shims.http.streams import EVENTS, Framing
from shims.json import JsonError, RepeatedKeyError, flaws, repeats
from shims.json.editing import closed
from shims.json.paths import RESULT, up_to_last_key

NO_VERSION = "none"

_HTML = "text/html"
# PHP calls any answer HTML unless it is told otherwise, and APIs that once served JSONP call theirs a script.
_MAY_BE_JSON = (_HTML, "application/javascript", "application/x-javascript", "text/javascript")
_FILES = ("application/octet-stream", "binary/octet-stream", "*/*")  # a download keeps its bytes, whatever it holds
_OPENS_XML = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:(\?xml\s)|[A-Za-z_][\w.:-]*[\s/>])")
_HTML_TAG = re.compile(rb"<(?:html|svg)[\s>]", re.IGNORECASE)
_SCRIPT_GUARD = re.compile(rb"\)\]\}',?\r?\n")  # Gerrit and Angular put it before JSON, and their clients cut it off
_ESCAPED_LETTER = re.compile(rb"\\u00(?:[4-7]|3[0-9]|2[0dDeE])|_x[0-9A-Fa-f]{4}")


def is_asked(head: Payload, source: Source, reader: Reader) -> bool:
    """Whether anything is asked of an answer, by its route, status and media type. It needs none of its data."""
    media_type, is_versioned = media_type_of(head.content_type), _is_versioned(head, source)
    if not (is_versioned or source.format or len(reader.accepts) < len(FORMATS)) or (head.failed and not is_versioned):
        return False
    row = reading.declared_format(head.content_type, source)
    if is_versioned and row is JSON:  # as most are
        return True
    may_be_json = row is TEXT or media_type in _MAY_BE_JSON
    if media_type == EVENTS or (may_be_json and not source.format):
        return is_versioned
    if row is None or row is TEXT:
        return row is None and not media_type
    if row.is_binary:
        return any(part.tool_message for part in results.scope_of(head, source, None).chain.parts if source.contract)
    return is_versioned or bool(source.format) or _wanted(row, head, reader) is not row


def fault_if_unread(head: Payload, source: Source) -> Fault | None:
    """For a successful answer that goes to its reader unread: whether the contract had work to do in it.

    `head` has the start of the data, if that has been seen.
    """
    lineage = source.lineage(head.way.steps)
    if lineage is None or head.failed:
        return None
    if lineage.reads_results and (has_unread_fields(head.content_type) or _is_mislabelled(head)):
        return Fault(ToolReason.UNKNOWN_FORMAT, "it was relayed, since no contract can change its media type")
    if media_type_of(head.content_type) == _HTML and lineage.result.has_schemas:  # a login page, say
        return Fault(ToolReason.UNKNOWN_FORMAT, "it was relayed, though it is HTML and its route has a schema")
    return None


def may_be_text(content_type: str) -> bool:
    """Whether it is read only if it `starts_like_fields`."""
    return media_type_of(content_type) in ("", TEXT.media_types[0], *_MAY_BE_JSON)


def is_a_file(head: Payload) -> bool:
    """Then only its start can tell `fault_if_unread` whether it has fields."""
    media_type = media_type_of(head.content_type)
    return media_type in _FILES or (media_type.startswith("application/vnd.") and format_of(media_type) is None)


def starts_like_fields(start: bytes, content_type: str) -> bool:
    """For an answer that `may_be_anything`: whether it has to be read."""
    return streams.may_be_json(start) or (not content_type and format_that_opens(start) is FORMATS["xml"])


def for_no_content(head: Payload, source: Source, reader: Reader, writer: int) -> Translation | None:
    """For a 204 whose reader's version answers with a body: the defaults of its fields, if the contract gives any."""
    lineage = source.lineage(head.way.steps)
    assert lineage
    fields = Fields({RESULT: {}})
    changes = lineage.result.between(writer, reader.rank)
    engine.migrate(
        (each for each in changes if all(path[1:] for path in each.paths)),
        fields,
        Migration(Rules(asked=head.way.asked)),
    )
    if not fields.roots[RESULT]:
        return None
    row, losses = (
        _wanted(FORMATS[source.format or ("xml" if lineage.contract.xml_root else "json")], head, reader),
        set[str](),
    )
    row = row if row.is_two_way else JSON
    body = row.codec.write_value(closed(fields.roots[RESULT]), results.scope_of(head, source, reader.rank), losses)
    return Translation(
        body, row.media_types[0], row.name, lineage.contract.names[writer], (*dropped(losses),), row.name
    )


def framing_of(head: Payload, source: Source, reader: Reader) -> Framing | None:
    """How to cut an answer that may be a stream of values, and can be translated as it comes."""
    row = reading.declared_format(head.content_type, source)
    if head.failed or media_type_of(head.content_type) == EVENTS:
        return None if head.failed else streams.Events()
    if row and row.is_by_line:
        return streams.Lines()
    is_json = row in (JSON, TEXT, None) and _wanted(JSON, head, reader) is JSON
    return streams.Values(may_be_text=row is not JSON) if is_json else None


def must_parse(head: Payload, source: Source, reader: Reader) -> bool:
    """Whether a format is asked for, so that a body that cannot be read is no use to the reader."""
    row = reading.declared_format(head.content_type, source) or JSON
    return not (head.failed or may_be_anything(head, source)) and bool(
        source.format or _wanted(row, head, reader) is not row
    )


def may_be_anything(head: Payload, source: Source) -> bool:
    """Whether its media type promises no JSON or XML, so that it is no fault if it holds none."""
    return media_type_of(head.content_type) == EVENTS or reading.declared_format(head.content_type, source) in (
        TEXT,
        None,
    )


def translate(payload: Payload, source: Source, reader: Reader) -> Translation:
    """Where no format is asked for, a body that does not parse is given as it came, with its fault."""
    if not payload.data or payload.data.isspace():
        return _as_it_came(payload)
    row = reading.declared_format(payload.content_type, source, payload.data)
    has_events = media_type_of(payload.content_type) == EVENTS
    if has_events or (row and row.is_by_line):
        framing = streams.Events() if has_events else streams.Lines()
        return translate_frames(streams.frames_in(reading.as_utf8(payload, []).data, framing), payload, source, reader)
    if row is None or row is TEXT:
        row = _format_by_content(payload, is_undeclared=not payload.content_type) if source.format != "text" else None
        if row is None:
            return _as_it_came(payload)
    try:
        return _translated(payload, row, source, reader)
    except (ToolResponseError, JsonError) as error:
        if isinstance(error, RepeatedKeyError) and (done := _with_repeated_keys(payload, row, source, reader)):
            return done
        failure = reading.as_response_error(error) if isinstance(error, JsonError) else error
        is_untouched = failure.fault.reason in reading.LIMITS and _names_no_change(payload, row, source, reader)
        if payload.failed or is_untouched:  # the tool's own error says more than ours would
            return _as_it_came(payload)
        raise failure from None


def translate_frames(frames: list[bytes], head: Payload, source: Source, reader: Reader) -> Translation:
    """Some frames of a stream. Each value is a `result` of its own."""
    is_lenient, row = may_be_anything(head, source), reading.declared_format(head.content_type, source)
    source = replace(source, format=None if is_lenient else source.format and "json")
    values = ByValue(
        structs.replace(head, content_type=(TEXT if is_lenient else JSON).media_types[0], is_sound=False),
        functools.partial(translate, source=source, reader=replace(reader, accepts=frozenset(FORMATS))),
        results.writers_of(head, source),
        has_events=media_type_of(head.content_type) == EVENTS,
    )
    written, done = values.translated(frames), values.done
    body = b"".join(written)
    faults = tuple(dict.fromkeys(fault for each in done for fault in each.faults))
    read = [each for each in done if each.format]
    name = (row.name if row and row.is_by_line else JSON.name) if read else ""
    whole = structs.replace(read[0] if read else _as_it_came(head), source_format=name, format=name, faults=faults)
    whole.frames, whole.possible = written, values.possible
    whole.body, whole.content_type = head.data if body == b"".join(frames) and head.data else body, head.content_type
    if whole.body is not head.data and head.data:
        whole.content_type = _in_utf8(head.content_type)
    return whole


def _translated(payload: Payload, written: Format, source: Source, reader: Reader) -> Translation:
    wanted, faults = _wanted(written, payload, reader), list[Fault]()
    scope = results.scope_of(payload, source, source.writer, stays_in_its_format=wanted is written)
    labelled = payload if format_of(payload.content_type) is written else _labelled(payload, written)
    is_unsound_json = written is JSON and wanted is JSON and not (payload.is_sound or checking.is_sound(labelled))
    if is_unsound_json:
        if not source.format and (guard := _SCRIPT_GUARD.match(payload.data)):
            return _behind(guard[0], payload, source, reader)
        if frames := _values_in_a_row(payload.data):
            return translate_frames(frames, payload, source, reader)
    try:
        document = reading.read_value(labelled, source, scope, faults)
    except (ToolResponseError, JsonError) as error:
        failure = reading.as_response_error(error) if isinstance(error, JsonError) else error
        if must_parse(payload, source, reader) or failure.fault.reason in reading.LIMITS or written.is_binary:
            raise failure from None
        is_cut = (
            payload.data.lstrip().startswith(b"{") and not payload.content_type and streams.may_be_json(payload.data)
        )
        return _as_it_came(payload, *[failure.fault] if is_cut or not may_be_anything(payload, source) else [])
    repairs = faults and [fault for fault in faults if fault.reason is not ToolReason.ENCODING]
    if repairs and payload.content_type and may_be_anything(payload, source):
        return _as_it_came(payload)
    written = FORMATS[document.format]
    wanted = _wanted(written, payload, reader)
    document.stays_in_its_format = scope.stays_in_its_format
    found = results.for_reader(document, payload, source, reader) if source.contract else None
    version = source.contract.names[found.written] if source.contract and found else NO_VERSION
    translation = Translation(payload.data, payload.content_type, written.name, version, (), wanted.name)
    translation.is_success = not payload.failed
    if found:
        translation.status, translation.possible = results.status_in(found), found.possible
    needs_repair = repairs or (faults and not _declares_its_encoding(payload, written))
    if wanted is not written or _is_changed(document, found, reader) or (needs_repair and source.format):
        body, losses = _written(document, found, wanted, payload, Scope(scope.chain, reader.rank, scope.xml_root))
        if repairs and source.format == wanted.name == "xml" and checking.fault_in(Payload(body), wanted):
            raise ToolResponseError(ToolReason.VALUE_LOST, "a text has a control character, which XML cannot hold")
        faults += results.faults_of(found) if found else []
        translation.body, translation.faults = body, (*faults, *dropped(losses))
        translation.content_type = _content_type(payload.content_type, written, wanted)
    elif repairs:
        reason = ToolReason.INVALID_JSON if written is JSON else ToolReason.INVALID_XML
        translation.faults = (Fault(reason, f"it was relayed, though it does not parse: {repairs[0].message}"),)
    elif found and found.is_in_doubt:
        translation.faults = tuple(results.faults_of(found))
    return translation


def _with_repeated_keys(payload: Payload, row: Format, source: Source, reader: Reader) -> Translation | None:
    """Readers differ on which of the two counts. So both stay, unless the contract has to look at that key."""
    lineage = source.lineage(payload.way.steps)
    if lineage is None or lineage.pages or not (payload.is_sound and _wanted(row, payload, reader) is JSON):
        return None
    keys = results.chain_of(lineage, payload).keys
    paths = [lineage.contract.version_path or (), *(path for _, path in lineage.links)]
    if keys is None or (data := repeats.numbered(payload.data, keys.union(*paths))) is None:
        return None
    try:
        done = _translated(structs.replace(payload, data=data), row, source, reader)
    except RepeatedKeyError:
        return None
    done.body = repeats.unnumbered(done.body)
    return done


def _behind(guard: bytes, payload: Payload, source: Source, reader: Reader) -> Translation:
    rest = payload.data.removeprefix(guard)
    if _SCRIPT_GUARD.match(rest):
        return _as_it_came(payload, Fault(ToolReason.INVALID_JSON, "it was relayed, though it does not parse"))
    done = translate(structs.replace(payload, data=rest), source, reader)
    done.body = guard + done.body
    return done


def _is_mislabelled(head: Payload) -> bool:
    """Whether it has fields under a media type that is not read for them."""
    media_type, start = media_type_of(head.content_type), head.data[:1024]
    if is_a_file(head) and start.strip() and streams.may_be_json(start):
        return True
    xml = _OPENS_XML.match(start) if media_type in (*_FILES, _HTML, TEXT.media_types[0]) else None
    return media_type == FORM or bool(xml and (xml[1] or media_type != _HTML) and not _HTML_TAG.search(start))


def _is_changed(document: Document, found: Reading | None, reader: Reader) -> bool:
    if found is None:
        return False
    has_another_message = document.rank is not None and (not document.plain or found.written != reader.rank)
    return has_another_message or not found.changed.isdisjoint((RESULT, ERROR))


def _written(
    document: Document, found: Reading | None, wanted: Format, payload: Payload, scope: Scope
) -> tuple[bytes, set[str]]:
    value = found.fields.roots[ERROR if payload.failed else RESULT] if found else document.fields[RESULT]
    losses = document.losses | (found.losses if found else set())
    if document.edited and wanted.name == document.format:
        return document.edited(value, losses), losses
    body = wanted.codec.write_value(closed(value), scope, losses)
    has_stand_ins = wanted is JSON and not payload.is_sound and flaws.STANDS_FOR_NON_FINITE not in payload.data
    return flaws.without_stand_ins(body) if has_stand_ins and flaws.STANDS_FOR_NON_FINITE in body else body, losses


def _is_versioned(head: Payload, source: Source) -> bool:
    """Whether the contract has anything to do in the body."""
    lineage = source.lineage(head.way.steps)
    return lineage is not None and (lineage.error.reads_body if head.failed else lineage.reads_results)


def _names_no_change(payload: Payload, row: Format, source: Source, reader: Reader) -> bool:
    """For a body that is too wide or too deep to be looked into: whether its text shows that it needs no change."""
    lineage = source.lineage(payload.way.steps)
    if _wanted(row, payload, reader) is not row or row.is_binary or 0 in payload.data[:4]:
        return False
    if lineage is None:
        return True
    chain = lineage.result
    if chain.has_schemas or lineage.links or lineage.pages or _ESCAPED_LETTER.search(payload.data):
        return False
    changes = (change for end in (0, len(chain.parts) - 1) for change in chain.between(end, reader.rank))
    needed = (
        each.base if isinstance(each, Presence) and each.adds else each.path
        for each in changes
        if not isinstance(each, Status)
    )
    keys = [up_to_last_key(path)[1:][-1:] for path in (*needed, *filter(None, [lineage.contract.version_path]))]
    return all(
        key
        and re.fullmatch(r"@?[\w.-]+", str(key[0]), re.ASCII)
        and str(key[0]).lstrip("@").encode() not in payload.data
        for key in keys
    )


def _format_by_content(payload: Payload, *, is_undeclared: bool) -> Format | None:
    """Plain text may be a JSON object or array. A script's output, which has no media type, may be XML too."""
    start = payload.data[:256].removeprefix(b"\xef\xbb\xbf")
    row = format_that_opens(start)
    if not is_undeclared:
        return row if row is JSON else None
    return row or (JSON if start.startswith((b"\x1b", b"\xff\xfe", b"\xfe\xff")) else None)


def _labelled(payload: Payload, row: Format) -> Payload:
    charset = CHARSET.search(payload.content_type)
    return structs.replace(payload, content_type=row.media_types[0] + (charset[0] if charset else ""))


def _wanted(written: Format, payload: Payload, reader: Reader) -> Format:
    return written if written.name in reader.accepts or written.is_by_line or payload.failed else FORMATS[reader.format]


def _values_in_a_row(data: bytes) -> list[bytes] | None:
    if not streams.has_a_value(data):
        return None
    frames = streams.frames_in(data, streams.Values())
    values = [frame for frame in frames if not frame.isspace()]
    return (
        frames
        if values[1:] and all(checking.is_sound(Payload(flaws.with_stand_ins(each))) for each in values)
        else None
    )


def _declares_its_encoding(payload: Payload, written: Format) -> bool:
    """Then a caller that reads it today has no need of UTF-8. XML always does, by a declaration or a mark."""
    charset = CHARSET.search(payload.content_type)
    return written is not JSON or (charset is not None and "utf-8" not in charset[2].lower())


def _content_type(given: str, written: Format, wanted: Format) -> str:
    if not given or wanted is not written or (format_of(given) or written) not in (written, TEXT):
        return wanted.media_types[0]
    return _in_utf8(given)


def _in_utf8(content_type: str) -> str:
    if ";" not in content_type:
        return content_type
    return CHARSET.sub(
        lambda charset: charset[0] if "utf-8" in charset[2].lower() else f"{charset[1]}utf-8", content_type
    )


def _as_it_came(payload: Payload, *faults: Fault) -> Translation:
    faults = () if payload.failed else faults
    return Translation(payload.data, payload.content_type, "", NO_VERSION, faults, is_success=not payload.failed)
