"""The one rule for what is quick enough to do on the event loop. All else goes to a worker.

| Body                                                  | Up to   |
|-------------------------------------------------------|---------|
| anything, even if it needs every repair               | 16 KiB  |
| sound JSON that stays JSON, with changes to make      | 128 KiB |
| sound JSON that is only passed on, as in an envelope  | 1.5 MB  |

A contract's own code never is.
"""

from shims.http import reading
from shims.http.documents import Payload, Reader, Source
from shims.http.formats import JSON, first_character
from shims.json import JsonError, exact

SMALL_BYTES = 16 << 10
EDITED_JSON_BYTES = 128 << 10
PASSED_JSON_BYTES = 1_500_000

_ENVELOPE_FIELDS = 1000


def is_quick(payload: Payload, source: Source, reader: Reader) -> bool:
    """If it finds the payload sound it marks it so, which spares the translation that check."""
    lineage, size = source.lineage(payload.way.steps), len(payload.data)
    is_extended = source.envelopes.is_extended and source.framing != "none"
    runs_code = (lineage and lineage.converts_answers) or (is_extended and source.envelopes.result.runs_code)
    if runs_code or payload.later_pages:
        return False
    if size < SMALL_BYTES:
        return True
    chains = [lineage.result, lineage.error] if lineage else []
    chains += [source.envelopes.result] if is_extended else []
    is_edited = any(chain.reads_body for chain in chains) or bool(lineage and (lineage.links or lineage.pages))
    if size > (EDITED_JSON_BYTES if is_edited else PASSED_JSON_BYTES) or not _stays_json(source, reader):
        return False
    return not any(chain.has_schemas for chain in chains) and _mark_if_sound(payload, source)


def _stays_json(source: Source, reader: Reader) -> bool:
    """An envelope in XML or protobuf carries its result as JSON text."""
    if reader.format == JSON.name or JSON.name in reader.accepts:
        return True
    return source.framing != "none" and not reader.reads_elements and reader.version.message is None


def _mark_if_sound(payload: Payload, source: Source) -> bool:
    row = reading.declared_format(payload.content_type, source, payload.data)
    if first_character(payload.data) not in (b"{", b"[") or row not in (JSON, None):
        return False
    try:
        if source.framing == "expect":
            payload.members = exact.members(payload.data, most=_ENVELOPE_FIELDS)
        else:
            exact.check(payload.data)
    except JsonError:
        return False
    payload.is_sound = True
    return True
