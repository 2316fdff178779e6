"""Reads a contract file, and the files that it names."""

import contextlib
import functools
import hashlib
import pickle
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import cachetools
import msgspec

from shims.contracts import entries, older
from shims.contracts.chain import Message, Part
from shims.contracts.changes import Change, Presence, Rename, Status, with_paths
from shims.contracts.code import Converter
from shims.contracts.consistency import Ledger
from shims.contracts.entries import ENVELOPE, Entry, Table
from shims.contracts.fields import ERROR, INPUT, QUERY, REQUEST_ROOTS
from shims.contracts.lineage import Lineages
from shims.contracts.model import Contract, Operation, Pages, Refusal, Version
from shims.contracts.routes import Pattern
from shims.encoding import text_of
from shims.json.paths import RESULT, Path, show, up_to_last_each, within

if TYPE_CHECKING:  # it loads jsonschema-rs
    from shims.shapes import Schema
    from shims.shapes.files import SchemaFiles

ReadFile = Callable[[str], bytes]

_HEADER = re.compile(rf"header\s*:\s*({entries.TOKEN})", re.IGNORECASE)
_BEFORE_ANY_HANDLER = (405, 415, 501)  # a server gives these statuses without running the call


class ProtobufEntry(Entry):
    descriptor_set: str
    message: str | None = None
    input_message: str | None = None
    side: Literal["both", "tool", "reader"] = "both"


class PagesEntry(Entry):
    items: str
    send: str
    next: str | None = None
    total: str | None = None


class OperationEntry(Entry, kw_only=True):
    changes: list[Table] = []
    result_schema: str | None = None
    input_schema: str | None = None
    protobuf: ProtobufEntry | None = None
    samples: list[str] = []
    links: list[str] = []


class RouteEntry(OperationEntry):
    match: str | list[str]
    was: str | None = None
    inherit: bool = True
    pages: PagesEntry | None = None


class ToolEntry(Entry):
    name: str
    was: str | None = None
    fixed: Table = msgspec.field(default_factory=dict, name="with")
    changes: list[Table] = []
    removed: bool = False


class VersionEntry(OperationEntry):
    name: str
    also_named: list[str] = []
    strict: bool = False
    accepts: list[str] = []
    route: list[Table] = []
    tools: str | None = None
    tool: list[ToolEntry] = []


class RefusalEntry(Entry):
    status: int
    body: str | None = None


class ContractEntry(Entry):
    format: int
    envelope: bool = False
    version: list[Table] = []
    refusals: list[int | RefusalEntry] = []
    version_from: str | None = None
    xml_root: str | None = None


class ContractError(ValueError):
    """The message names the file and the entry."""


@dataclass(slots=True)
class Sources:
    """All that a contract is made from, so that a worker can make it again without reading or extracting anything."""

    name: str
    data: bytes
    allows_code: bool
    named: dict[str, bytes] = field(default_factory=dict)  # the files that it names, but for those of its schemas
    documents: dict[str, bytes] = field(default_factory=dict)  # those
    schemas: dict[tuple[str, bool], "Schema"] = field(default_factory=dict)  # by reference, and whether of a request


@dataclass(frozen=True, eq=False)
class ContractFile:
    """The versions of a contract of the envelope are added to the built-in ones, so their ranks here mean nothing."""

    sources: Sources
    contract: Contract
    lineages: Lineages
    warnings: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.sources.name

    @property
    def named(self) -> dict[str, bytes]:
        """The files that it names."""
        return self.sources.named | self.sources.documents

    @functools.cached_property
    def digest(self) -> str:
        """Of its bytes, and those of the files that it names."""
        hashes = (hashlib.sha256(data).digest() for data in (self.sources.data, *self.named.values()))
        return hashlib.sha256(b"".join(hashes)).hexdigest()[:12]

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickled, (self.name, self.digest, self._pickled)

    @functools.cached_property
    def _pickled(self) -> bytes:
        """Without the documents that the schemas came from, which can be hundreds of times their size."""
        return pickle.dumps(replace(self.sources, documents={}))


@cachetools.cached(cachetools.LRUCache(64), key=lambda name, digest, pickled: (name, digest))
def _unpickled(name: str, digest: str, pickled: bytes) -> ContractFile:
    return _Reader(pickle.loads(pickled), _no_files).file()


def _no_files(name: str) -> bytes:
    raise ValueError(f"{name} cannot be read, because this contract is not in a file")


def parse(name: str, data: bytes, read: ReadFile = _no_files, *, allows_code: bool = False) -> ContractFile:
    """`read` gives the files that this one names. Raises `ContractError`."""
    with blame(name):
        parsed = _Reader(Sources(name, data, allows_code), read).file()
        _check_chains(parsed)
        return parsed


@contextlib.contextmanager
def blame(where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise ContractError(f"{where}: {error}") from error


class _Reader:
    def __init__(self, sources: Sources, read: ReadFile) -> None:
        self._sources, self._read = sources, read
        self._is_of_envelopes = False

    def file(self) -> ContractFile:
        written = tomllib.loads(text_of(self._sources.data), parse_float=entries.exact_float)
        is_older = written.get("format") != 3
        document, warnings = older.upgraded(written)
        entry = msgspec.convert(document, ContractEntry)
        self._is_of_envelopes = entry.envelope
        if not entry.version and not entry.envelope:
            raise ValueError('there is no version; begin each with [[version]] and name = "1"')
        if entry.envelope and (entry.refusals or entry.version_from or entry.xml_root):
            raise ValueError("refusals, version_from and xml_root are for a tool's own versions, not the envelope's")
        with blame("refusals"):
            refusals = tuple(map(_refusal, entry.refusals))
        with blame("version_from"):
            header, path = _version_source(entry.version_from)
        xml_root = entry.xml_root and entry.xml_root.strip()
        contract = Contract(self._versions(entry.version), refusals, header, path, xml_root, entry.envelope)
        slips = [f"route {route}: {slip}" for _, route in contract.patterns for slip in entries.slips_in(route)]
        if slips and not is_older:  # a file of an older format has always loaded with them
            raise ValueError(slips[0])
        named = tuple(f"{self._sources.name}: {each}" for each in (*warnings, *slips, *_unproven(refusals)))
        return ContractFile(self._sources, contract, Lineages(contract), named)

    def _versions(self, tables: list[Table]) -> list[Version]:
        listed, ranks = [], dict[str, int]()
        for rank, table in enumerate(tables):
            with blame(f"version {table.get('name', f'number {rank + 1}')}"):
                listed.append(entry := msgspec.convert(table, VersionEntry))
                for name in map(str.strip, (entry.name, *entry.also_named)):
                    if not name or not name.isprintable():
                        raise ValueError("a version needs a name that a header can hold")
                    if ranks.setdefault(name, rank) != rank:
                        raise ValueError(f"{name} is declared twice")
        versions = []
        for rank, entry in enumerate(listed):
            with blame(f"version {entry.name}"):
                versions.append(self._version(entry, rank, ranks))
        return versions

    def _version(self, entry: VersionEntry, rank: int, ranks: dict[str, int]) -> Version:
        name, routes, tools = entry.name.strip(), [], []
        if self._is_of_envelopes and (entry.route or entry.tool or entry.tools or entry.accepts or entry.links):
            raise ValueError("a version of the envelope has only changes, schemas, protobuf, samples and also_named")
        if unknown := [each for each in entry.accepts if each.strip() not in ranks]:
            raise ValueError(f"accepts names {unknown[0]}, which is no version; allowed: {', '.join(ranks)}")
        for number, table in enumerate(entry.route, 1):
            with blame(f"route {table.get('match', f'number {number}')}"):
                routes.append(self._route(msgspec.convert(table, RouteEntry), name, number))
        for tool in entry.tool:
            with blame(f"tool {tool.name}"):
                tools.append(self._tool(tool))
        version = Version(
            name,
            rank,
            self._operation(entry, name),
            tuple(routes),
            tuple(tools),
            tuple(other.strip() for other in entry.also_named),
            entry.strict,
            frozenset(ranks[each.strip()] for each in entry.accepts),
            None if entry.tools is None else (entry.tools.strip(), text_of(self._bytes(entry.tools)).encode()),
        )
        if rank == 0 and not self._is_of_envelopes:
            _require_no_changes(version)
        return version

    def _route(self, entry: RouteEntry, version: str, number: int) -> Operation:
        keys = [Pattern.parse(text) for text in ([entry.match] if isinstance(entry.match, str) else entry.match)]
        was = None if entry.was is None else Pattern.parse(entry.was)
        if not keys or (was and keys[1:]):
            raise ValueError("match is one route, or a list of them where there is no `was`")
        if was:  # a method on one side alone is meant for both
            was, keys = (
                replace(was, method=was.method or keys[0].method),
                [replace(keys[0], method=keys[0].method or was.method)],
            )
            if not (was.can_become(keys[0]) or keys[0].can_become(was)):
                raise ValueError(f"{was} cannot become it, nor the reverse; give the same {{names}} to both")
        with blame("pages"):
            pages = _pages(entry.pages) if entry.pages else None
            if pages and any(key.method not in ("", "GET") for key in keys):
                raise ValueError("only the pages of a GET can be fetched")
        operation = self._operation(entry, version, f" of route {number}")
        return replace(operation, keys=tuple(keys), was=was, inherits=entry.inherit, pages=pages)

    def _tool(self, entry: ToolEntry) -> Operation:
        if entry.removed and (entry.was or entry.fixed or entry.changes):
            raise ValueError("a tool that is removed has only its name")
        operation, ledger = self._changes(entry.changes, ""), Ledger()
        for change in (*operation.result.changes, *operation.request.changes):
            with blame(change.label):
                ledger.record(change)
        fixed = {name: entries.json_of(value) for name, value in entry.fixed.items()}
        was = entry.was and entry.was.strip()
        return replace(operation, keys=(entry.name.strip(),), was=was, fixed=fixed, is_removed=entry.removed)

    def _operation(self, entry: OperationEntry, version: str, owner: str = "") -> Operation:
        operation = self._changes(entry.changes, owner)
        result = replace(operation.result, schema=self._schema(entry.result_schema, is_request=False))
        request = replace(operation.request, schema=self._schema(entry.input_schema, is_request=True))
        if protobuf := entry.protobuf:
            with blame("protobuf"):
                if not (protobuf.message or protobuf.input_message):
                    raise ValueError("name a message, an input_message or both")
                result = self._with_message(result, protobuf, protobuf.message, version)
                request = self._with_message(request, protobuf, protobuf.input_message, version)
        with blame("links"):
            links = tuple(_path_from(text, RESULT) for text in entry.links)
        samples = tuple((name.strip(), self._bytes(name)) for name in entry.samples)
        return replace(operation, request=request, result=result, links=links, samples=samples)

    def _changes(self, tables: list[Table], owner: str) -> Operation:
        """An operation that has only changes. `owner` makes their labels unique in their version."""
        request, result, error = list[Change](), list[Change](), list[Change]()
        for number, table in enumerate(tables, 1):
            with blame(f"change {number} ({entries.summary(table)})"):
                change = entries.change_of(table, self._converter, is_of_envelopes=self._is_of_envelopes)
            change = replace(change, label=f"change {number}{owner} ({entries.summary(table)})")
            if change.path[0] in REQUEST_ROOTS:
                request.append(change)
            elif self._is_of_envelopes:
                result.append(with_paths(change, lambda path: path[1:] if path[0] == ENVELOPE else path))
            else:
                result += [change] if change.path[0] != ERROR else []
                error += [change] if change.path[0] == ERROR or isinstance(change, Status) else []
        _check_kept(request)
        parts = Part(tuple(request), field=INPUT), Part(tuple(result)), Part(tuple(error), field=ERROR)
        return Operation((), None, *parts)

    def _converter(self, reference: str) -> Converter:
        file, _, name = map(str.strip, reference.rpartition(":"))
        if not file or not name.isidentifier():
            raise ValueError('with names a file and a class in it, as in "steps.py:Rows"')
        if not self._sources.allows_code:
            raise ValueError("convert runs the contract's own Python, which needs QWEN_CONTRACT_CODE=true")
        converter = Converter(file, self._bytes(file), name)
        converter.check()
        return converter

    def _schema(self, reference: str | None, *, is_request: bool) -> "Schema | None":
        schemas = self._sources.schemas
        if reference is not None and (reference, is_request) not in schemas:
            with blame(f"schema {reference}"):
                schemas[reference, is_request] = self._schema_files.schema(reference, is_request=is_request)
        return None if reference is None else schemas[reference, is_request]

    @functools.cached_property
    def _schema_files(self) -> "SchemaFiles":
        from shims.shapes.files import SchemaFiles

        return SchemaFiles(lambda name: self._sources.documents.setdefault(name, self._read(name)))

    def _with_message(self, part: Part, entry: ProtobufEntry, name: str | None, version: str) -> Part:
        if name is None:
            return part
        message = Message(self._bytes(entry.descriptor_set), name.strip(), f"{self._sources.name}: version {version}")
        return replace(
            part,
            tool_message=None if entry.side == "reader" else message,
            reader_message=None if entry.side == "tool" else message,
        )

    def _bytes(self, name: str) -> bytes:
        named = self._sources.named
        if (name := name.strip()) not in named:
            named[name] = self._read(name)
        return named[name]


def require_earlier_version(rank: int) -> None:
    if rank == 0:
        raise ValueError("the first version has no changes; list them under the version that they lead to")


def _require_no_changes(first: Version) -> None:
    for operation in (first.own, *first.routes, *first.tools):
        for change in (*operation.result.changes, *operation.error.changes, *operation.request.changes):
            with blame(change.label):
                require_earlier_version(0)
        if operation.was or operation.pages or operation.fixed:
            with blame(str(operation)):
                require_earlier_version(0)


def _check_chains(file: ContractFile) -> None:
    """Those of the envelope are checked when they have been added to the built-in ones."""
    for pattern, lineage in () if file.contract.is_of_envelopes else file.lineages.examples():
        if len({each.pages for listed in lineage.operations for each in listed if each.pages}) > 1:
            with blame(f"route {pattern}"):
                raise ValueError("it is paged in two ways, and only a change from no pages to pages can be carried")
        for chain in (lineage.result, lineage.error, lineage.request):
            ledger = Ledger()
            for name, part in zip(chain.names, chain.parts, strict=True):
                for change in part.changes:
                    with blame(f"version {name}{f', for {pattern}' if pattern else ''}: {change.label}"):
                        ledger.record(change)


def _check_kept(changes: list[Change]) -> None:
    """One name cannot hold two values, so a changed value can be kept only under a name of its own."""
    names = [path for each in changes if isinstance(each, Rename) and each.keep for path in each.paths]
    for change in changes:
        is_of_a_value = change.keep and not isinstance(change, Rename | Presence)
        if is_of_a_value and not any(within(change.path, name) for name in names):
            raise ValueError(f"{change.label}: keep needs a rename of the same field with keep, to hold both values")


def _pages(entry: PagesEntry) -> Pages:
    if (entry.next is None) == (entry.total is None):
        raise ValueError("give next for a cursor, or total for an offset")
    items, next_, total = (
        None if each is None else _path_from(each, RESULT) for each in (entry.items, entry.next, entry.total)
    )
    send = entries.path_of(entry.send)
    entries.check_path(send)
    if send[0] not in REQUEST_ROOTS or send[0] == INPUT:
        raise ValueError(f"send is a parameter or a header, as in {QUERY}.offset")
    assert items
    if any(up_to_last_each(path) for path in (items, send, next_ or total or ())):
        raise ValueError("each path leads to one value, with no [] or *")
    return Pages(items, send, next_, total)


def _path_from(text: str, root: str) -> Path:
    path = entries.path_of(text)
    if path[0] != root:
        raise ValueError(f"a path starts at {root} here, as in {root}.{show(path)}")
    return path


def _refusal(entry: int | RefusalEntry) -> Refusal:
    entry = RefusalEntry(entry) if isinstance(entry, int) else entry
    if not 300 <= entry.status <= 599:
        raise ValueError(f"{entry.status} is no status that refuses a call; allowed: 300 to 599")
    if entry.status in (502, 504) and entry.body is None:
        raise ValueError(f"a balancer also answers {entry.status} for a call that did run; give the body's pattern too")
    try:
        return Refusal(entry.status, None if entry.body is None else re.compile(entry.body))
    except re.error as error:
        raise ValueError(f"{entry.body!r} is not a regular expression: {error}") from None


def _unproven(refusals: tuple[Refusal, ...]) -> Iterator[str]:
    for status in (each.status for each in refusals if each.body is None and each.status not in _BEFORE_ANY_HANDLER):
        yield (
            f"refusals: a call that runs and then answers {status} would be sent again, many times; write "
            f'{{ status = {status}, body = "..." }} with text that only a refusal has'
        )


def _version_source(text: str | None) -> tuple[str | None, Path | None]:
    """A header's name, or a path."""
    if text is None:
        return None, None
    if header := _HEADER.fullmatch(text.strip()):
        return header[1], None
    path = entries.path_of(text)
    if path[0] != RESULT or len(path) == 1:
        raise ValueError("write header:NAME, or a path such as result.apiVersion")
    return None, path
