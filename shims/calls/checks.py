"""Checks one call against the offer, and repairs what has one reading."""

import json
from dataclasses import replace

from shims import jsontext
from shims.calls import syntax
from shims.calls.call import Call, End, Report
from shims.calls.conversion import convert
from shims.calls.dialects import ANY_TAG
from shims.calls.offer import Offer
from shims.faults import ModelReason
from shims.jsontext import JsonError
from shims.schemas import Schema

REJECTION = json.dumps(
    {"_error": "This call was cut off before its end and was not run. Send it again in smaller parts."}
)


def check(call: Call, offer: Offer, finished: bool, report: Report) -> Call:
    """The call to send, which is `call` itself if nothing changes. One that is cut off comes back marked so."""
    if call.opaque or call.end is End.MISSING:
        return call
    tool = offer.resolve(call.name)
    arguments, error = call.arguments, None
    if not syntax.is_object(arguments):
        try:
            arguments = mend(call, offer, finished)
        except JsonError as caught:
            if caught.cut:
                return replace(call, end=End.MISSING)
            error = caught
    if tool is None:
        report(ModelReason.UNKNOWN_TOOL, "the request offers no tool of that name")
        return call
    if tool != call.name:
        report(ModelReason.TOOL_NAME, "the name differs from the offered one by letter case or outer whitespace")
    if error:
        report(ModelReason.INVALID_ARGUMENTS, f"the arguments cannot be read: {error}")
    else:
        if call.mended or arguments != call.arguments:
            report(ModelReason.ARGUMENT_SYNTAX, "the arguments were not one JSON object, but had one reading")
        arguments = _check_values(arguments, offer.schema(tool), report)
    return call if (tool, arguments) == (call.name, call.arguments) else replace(call, name=tool, arguments=arguments)


def mend(call: Call, offer: Offer, finished: bool = True) -> str:
    """The call's arguments as one JSON object. Raises `JsonError`."""
    try:
        return syntax.mend(call.arguments)
    except JsonError as error:
        schema = _schema(call, offer) if error.cut and finished else None
        if schema and (closed := syntax.close(call.arguments, schema.shape.properties)):
            return closed
        raise


def reject(call: Call, offer: Offer) -> Call | None:
    """A cut-off call with arguments that the client is certain to refuse, if there are such."""
    schema = _schema(call, offer)
    if schema is None or schema.violation(REJECTION.encode()) is None:
        return None
    return replace(call, name=offer.resolve(call.name) or call.name, arguments=REJECTION)


def _schema(call: Call, offer: Offer) -> Schema | None:
    tool = offer.resolve(call.name)
    return schema if tool is not None and isinstance(schema := offer.schema(tool), Schema) else None


def _check_values(arguments: str, schema: Schema | str, report: Report) -> str:
    data = syntax.encode(arguments)
    if _has_markup_in_a_key(data, schema):
        report(ModelReason.MARKUP_IN_ARGUMENTS, "a key of the arguments holds a tag of call markup")
    elif isinstance(schema, str):
        report(ModelReason.BAD_TOOL_SCHEMA, f"the tool's schema does not compile, so the call is unchecked: {schema}")
    elif violation := schema.violation(data):
        if converted := convert(data, schema):
            report(
                ModelReason.ARGUMENT_TYPE, f"a value was converted to the type that its schema asks for, {violation}"
            )
            return converted.decode()
        report(ModelReason.SCHEMA_VIOLATION, f"the arguments fail the tool's schema {violation}")
    return arguments


def _has_markup_in_a_key(arguments: bytes, schema: Schema | str) -> bool:
    if b"<" not in arguments and b"\\u003" not in arguments:
        return False
    try:
        keys = [key for key in jsontext.members(arguments) if ANY_TAG.search(key)]
    except JsonError:  # a repeated key, which is the tool's to judge
        return False
    return bool(keys) and (isinstance(schema, str) or not set(keys) <= set(schema.shape.properties))
