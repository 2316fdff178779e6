"""Holds fields to the schema that is nearest to their version."""

from dataclasses import dataclass, replace

from msgspec import structs

from shims.contracts import engine
from shims.contracts.chain import Chain, Part
from shims.contracts.fields import Fields, Node
from shims.contracts.migration import Losses, Migration, Rules
from shims.faults import ToolReason, ToolResponseError
from shims.json import Raw
from shims.json.editing import Value, closed

MAX_VALIDATED_BYTES = 8 << 20  # the validator takes about seven times the text


@dataclass(frozen=True, slots=True)
class Retyped:
    """Fields whose values a schema has given other types. They are in that schema's version."""

    rank: int
    fields: Fields
    losses: Losses  # of the way there
    converted: str  # how they failed the schema before, unless they simply had no types


def conform(chain: Chain, fields: Fields, rank: int, rules: Rules, *, converts: bool = True) -> Retyped | None:
    """None if `fields`, which have had no edit, pass as they are. Raises `ToolResponseError`."""
    anchor = chain.nearest_with_schema(rank) if chain.has_schemas else None
    if anchor is None or chain.parts[rank].field not in fields.roots:
        return None
    part, view = chain.parts[anchor], fields.as_they_came()
    is_document = isinstance(view.roots[chain.parts[rank].field], Node)  # it is edited in place, and gets no types
    migration = Migration(structs.replace(rules, is_request=False))
    for change in chain.between(rank, anchor):  # whether a value may be lost is decided on the way to the reader
        engine.apply(replace(change, lossy=True), view, migration)
    if migration.failure:
        raise migration.failure
    if part.field not in view.roots:
        return None
    untyped = part.field in fields.untyped
    text, why = checked(part, view.roots[part.field], chain.names[anchor], untyped=untyped, converts=converts)
    if is_document or not (untyped or why):
        return None
    if migration.losses:
        engine.migrate(chain.between(rank, anchor), fields.as_they_came(), Migration(rules))
    return Retyped(anchor, Fields({**view.roots, part.field: text}, view.untyped, view.target), migration.losses, why)


def checked(part: Part, value: Value, version: str, *, untyped: bool, converts: bool) -> tuple[Raw, str]:
    """The value with the schema's types, and how it failed without them. Raises `ToolResponseError`."""
    from shims.shapes import conversion

    assert part.schema
    text = bytes(closed(value))
    if len(text) > MAX_VALIDATED_BYTES:
        raise ToolResponseError(ToolReason.TOO_LARGE, f"a schema can check at most {MAX_VALIDATED_BYTES} bytes")
    if untyped:
        text = conversion.typed(text, part.schema.shape)
    if (violation := part.schema.violation(text)) is None:
        return Raw(text), ""
    why = f"{part.field} fails the schema of {version} {violation}"
    converted = converts and conversion.convert_result(text, part.schema)
    if not converted or not part.schema.accepts(converted):
        raise ToolResponseError(ToolReason.SCHEMA_VIOLATION, why)
    return Raw(converted), why
