"""Holds a result or an input to its schema, in whichever version the schema was written for."""

from collections.abc import Callable

from shims.faults import ToolReason, ToolResponseError
from shims.payloads.contracts.changes import Losses
from shims.payloads.contracts.paths import Fields
from shims.payloads.contracts.versions import Chain, Version

MAX_VALIDATED_BYTES = 8 << 20  # the validator takes about seven times the text


def conform(
    fields: Fields, version: Version, chain: Chain, name_in: Callable[[Version], str], untyped: bool, losses: Losses
) -> Version:
    """Returns the version that `fields` is in afterwards: values from XML get their types in the schema's own."""
    nearest = chain.schema_near(version)
    if nearest is None:
        return version
    anchor, schema = nearest
    view, name = fields if untyped else dict(fields), name_in(anchor)
    chain.migrate(view, version, anchor, losses if untyped else set())
    if len(view[name]) > MAX_VALIDATED_BYTES:
        raise ToolResponseError(ToolReason.TOO_LARGE, f"a schema can check at most {MAX_VALIDATED_BYTES} bytes")
    if untyped:
        from shims.payloads.formats.xml_types import typed

        view[name] = typed(view[name], schema.shape)
    if violation := schema.violation(bytes(view[name])):
        raise ToolResponseError(ToolReason.SCHEMA_VIOLATION, f"{name} fails the schema of {anchor.name} {violation}")
    return anchor if untyped else version
