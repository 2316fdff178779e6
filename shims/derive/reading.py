"""Tells what a file is, and reads it as a description. Each function raises `ValueError`, which names the file."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from shims.contracts.fields import INPUT
from shims.contracts.routes import Pattern
from shims.derive import openapi
from shims.derive.description import Description, Operation, Payloads
from shims.derive.findings import Finding, note, unexplained
from shims.derive.outline import Field, Outline
from shims.derive.schemas import Document, DocumentError
from shims.encoding import text_of, to_utf8
from shims.faults import ToolResponseError
from shims.http.formats import xml_elements
from shims.json import JsonError, Raw, exact, paths
from shims.json.editing import closed
from shims.json.paths import RESULT
from shims.shapes import openapi as schema_files
from shims.shapes.files import SchemaFiles
from shims.shapes.learning.report import FieldReport, Report
from shims.shapes.nodes import follow, map_at

# What a hint means when it is left out: the MCP specification's `ToolAnnotations`.
_HINTS = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}
_MARK_ON_A_LINE = re.compile("^\ufeff", re.MULTILINE)
_OPENAPI_IN_YAML = re.compile(r"""^["']?(?:openapi|swagger)["']?\s*:""", re.MULTILINE)
_YAML_SUFFIXES = (".yaml", ".yml")


def describe(data: bytes, name: str, pointer: str | None = None) -> Description:
    """With a `pointer`, the file is a document, and the schema at that place is meant."""
    with _blamed(name):
        if data.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n").startswith(b"<"):
            return _of_xml(data, name)
        text = text_of(data)
        if not text.replace("\ufeff", "").strip():
            raise ValueError("it is empty")
        is_json = text.lstrip().startswith(("{", "["))
        if name.lower().endswith(_YAML_SUFFIXES) or (not is_json and _OPENAPI_IN_YAML.search(text)):
            return _of_document(data, schema_files.parse(data, ".yaml", refuses_repeats=True), name, pointer)
        if pointer is not None:
            return _of_document(data, schema_files.parse(data, name), name, pointer)
        values = _json_values(text)
        keys = _members(values[0]).keys()
        if not values[1:] and ("$schema" in keys or ({"openapi", "swagger"} & keys and {"info", "paths"} & keys)):
            return _of_document(data, json.loads(bytes(values[0])), name, None)
        return _of_tool_list(values, name) or _of_payloads(values, name)


def describe_shapes(data: bytes, name: str) -> tuple[Description, Description]:
    """Both versions, from what `GET /internal/shapes/NAME` gave."""
    with _blamed(name):
        try:
            report = msgspec.json.decode(text_of(data), type=Report)
        except msgspec.DecodeError as error:
            raise ValueError(f"it is not what GET /internal/shapes/NAME gives: {error}") from None
        old, new = [], []
        for route in report.routes:
            key = route.route if report.is_mcp else Pattern.parse(route.route)
            old.append(Operation(key, result=_outline(route.before) if route.after else None))
            new.append(Operation(key, result=_outline(route.after) if route.after else None))
    gone = (each.route for each in report.drift if each.kind == "status")
    remarks = [unexplained(f"{route} is gone, going by its statuses") for route in gone]
    reformatted = (each.route for each in report.drift if each.kind == "retyped" and not each.path)
    remarks += [unexplained(f"{route} answers in another format; READER_FORMAT may mend it") for route in reformatted]
    if not any(route.after for route in report.routes):
        remarks.append(note(f"no answer of the tool {report.tool} has changed shape"))
    elif report.contract:
        remarks.append(note("if the sidecar's contract has changes, keep them, and add these as a further version"))
    return Description("learned shapes", name, old), Description("learned shapes", name, new, remarks)


@contextlib.contextmanager
def _blamed(name: str) -> Iterator[None]:
    try:
        yield
    except DocumentError:
        raise
    except ToolResponseError as error:
        raise ValueError(f"{name}: {error.message}") from None
    except (ValueError, JsonError) as error:
        raise ValueError(f"{name}: {error}") from None
    except RecursionError:
        raise ValueError(f"{name}: it is nested too deeply") from None


def _of_document(data: bytes, root: Any, name: str, pointer: str | None) -> Description:
    place = (pointer or "").strip("/")
    if not place and schema_files.release_of(root):
        return openapi.describe(root, name)
    if not isinstance(root, dict):
        raise ValueError("it is neither an OpenAPI document nor a schema")
    schema_files.extract(root, name, place, is_request=False)  # it says why, if no schema is there
    given, remarks = name if pointer is None else f"{name}#{pointer}", list[Finding]()
    result = Document(root, name, remarks).type_of(follow(f"/{place}", root) if place else root)
    described = Description("a schema", given, [Operation(result={RESULT: result})], remarks)
    try:
        SchemaFiles(lambda _: data).schema(given, is_request=False)
    except ValueError as error:
        remarks.append(note(f"{given} cannot be a result_schema: {error}"))
        return replace(described, can_be_named=False)
    return described


def _of_xml(data: bytes, name: str) -> Description:
    result = xml_elements.read_document(to_utf8(data, "", []), None, []).fields[RESULT]
    return Description("payloads", name, [Operation(result=Payloads([closed(result)], is_xml=True))])


def _of_tool_list(values: list[Raw], name: str) -> Description | None:
    """As `snapshot` prints it, or as the pages of `tools/list` came."""
    tools: list[Any] = []
    for value in values:
        page = json.loads(bytes(value))
        page = page.get("result") if isinstance(page, dict) and "jsonrpc" in page else page
        if not isinstance(page, dict) or not isinstance(page.get("tools"), list):
            return None
        tools += page["tools"]
    if not any(isinstance(tool, dict) and "inputSchema" in tool for tool in tools):
        return None
    for number, tool in enumerate(tools, 1):
        if not isinstance(tool, dict) or not isinstance(tool.get("name"), str):
            raise ValueError(f"tool {number} has no name")
    remarks: list[Finding] = []
    operations = [_tool(tool, f"{name}: the tool {tool['name']}", remarks) for tool in tools]
    return Description("a list of MCP tools", name, operations, remarks)


def _tool(tool: dict[str, Any], where: str, remarks: list[Finding]) -> Operation:
    arguments, result = {"type": "object"} | map_at(tool, "inputSchema"), map_at(tool, "outputSchema")
    stated = {hint: value for hint, value in map_at(tool, "annotations").items() if isinstance(value, bool)}
    return Operation(
        tool["name"],
        {INPUT: Document(arguments, where, remarks).type_of(arguments)},
        {RESULT: Document(result, where, remarks).type_of(result)} if result else None,
        description=str(tool.get("description") or ""),
        hints={hint: stated.get(hint, unstated) for hint, unstated in _HINTS.items()},
    )


def _of_payloads(values: list[Raw], name: str) -> Description:
    """Under an envelope, a contract's `result` is the envelope's."""
    results = []
    for fields in map(_members, values):
        if not ({"schema_version", RESULT} <= fields.keys() and {"status", "state"} & fields.keys()):
            results = values
            break
        results.append(fields[RESULT])
    return Description("payloads", name, [Operation(result=Payloads(results))])


def _outline(shape: dict[str, FieldReport]) -> Outline:
    fields = {paths.parse(path): field for path, field in shape.items()}
    if (RESULT,) not in fields or any(path[:-1] not in fields for path in fields if path != (RESULT,)):
        raise ValueError("a shape has a path without its parent")
    return Outline(
        {
            path: Field(frozenset(each.types), each.required or None, is_opaque=each.opaque)
            for path, each in fields.items()
        }
    )


def _json_values(text: str) -> list[Raw]:
    """One value, or several in a row, as JSON Lines and jq have them. Joined files keep their byte-order marks."""
    data = exact.encode(_MARK_ON_A_LINE.sub("", text.replace("\r\n", "\n").replace("\r", "\n")))
    masked, values = exact.mask_surrogates(data), []
    start = len(data) - len(data.lstrip())
    while start < len(data):
        end = exact.end_of(masked, start) or len(data)
        try:
            exact.check(value := data[start:end].rstrip())
            exact.loads(value, unique_keys=True)  # which of two values a repeated key has would be a guess
        except JsonError as error:
            raise ValueError(_where(data, start, end, error)) from None
        values.append(Raw(value))
        start = end
    return values


def _where(data: bytes, start: int, end: int, error: JsonError) -> str:
    line = data.count(b"\n", 0, start) + 1
    try:
        json.loads(data[start:end].rstrip(), parse_int=str)
    except json.JSONDecodeError as broken:  # this parser counts lines
        return f"it is not JSON: line {line + broken.lineno - 1}, column {broken.colno}: {broken.msg}"
    return f"in the value that begins on line {line}: {error}"


def _members(value: Raw) -> dict[str, Raw]:
    return exact.members(bytes(value), is_checked=True) if bytes(value).startswith(b"{") else {}
