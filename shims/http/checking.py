"""Looks at an answer that goes to its caller whatever it holds: whether it parses, and what shape it has."""

from typing import Any

from shims.faults import Fault, ToolResponseError
from shims.http import reading, results, streams
from shims.http.documents import Payload, Reader, Source
from shims.http.formats import FORMATS, JSON, Format
from shims.json import JsonError, Raw, exact, flaws
from shims.json.editing import closed
from shims.json.paths import RESULT


def fault_in(payload: Payload, row: Format) -> Fault | None:
    """`row` is JSON, JSON Lines or XML. `NaN`, values in a row and a limit of the sidecar's are no faults."""
    try:
        data = reading.as_utf8(payload, []).data
        if row.name != "xml":
            _values_in(data)
        elif data.strip():
            from shims.http.formats import xml_parsing

            xml_parsing.check(data)
    except (ToolResponseError, JsonError) as error:
        fault = (reading.as_response_error(error) if isinstance(error, JsonError) else error).fault
        return None if fault.reason in reading.LIMITS else fault
    return None


def is_sound(payload: Payload) -> bool:
    """Whether it is one JSON value, which is quick to tell. If so it is marked."""
    try:
        exact.check(payload.data)
    except JsonError:
        return False
    payload.is_sound = True
    return True


def shapes_in(payload: Payload, name: str, source: Source, reader: Reader) -> tuple[list[Any], bool]:
    """The pruned result that a reader got in the format `name`, or that of each value, and whether it has no types.

    Raises `ToolResponseError` and `JsonError`.
    """
    from shims.shapes.learning import pruned
    from shims.shapes.learning.places import some_of

    written, row = Source(source.envelopes, name), FORMATS[name]
    if source.framing != "none":
        document = reading.read_envelope(payload, written, [])
        found = [value for key, value in document.fields.items() if key == reader.version.layout.result]
    elif row is JSON or row.is_by_line:
        data = reading.as_utf8(payload, []).data
        return list(map(pruned, some_of([Raw(data.strip())] if payload.is_sound else _values_in(data)))), False
    else:
        document = reading.read_value(payload, written, results.scope_of(payload, source, reader.rank), [])
        found = [document.fields[RESULT]]
    return [pruned(closed(result)) for result in found], document.untyped


def _values_in(data: bytes) -> list[Raw]:
    """Raises `JsonError`."""
    try:
        exact.check(data)
    except JsonError as error:
        if type(error) is not JsonError:
            raise
        plain = flaws.with_stand_ins(data)
        values = [frame.strip() for frame in streams.frames_in(plain, streams.Values()) if not frame.isspace()]
        if not all(is_sound(Payload(value)) for value in values):
            raise
        return list(map(Raw, values))
    return [Raw(data.strip())]
