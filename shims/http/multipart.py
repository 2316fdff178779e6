"""`multipart/form-data` (RFC 7578). Each part is a node of the tree that the changes edit, so a file is never read."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from shims.contracts.changes import Change
from shims.contracts.fields import INPUT, Object
from shims.faults import ToolReason, ToolResponseError
from shims.http import brackets, checking, forms
from shims.http.documents import Payload
from shims.json import Raw, exact
from shims.json.editing import Value, closed, type_of

MAX_PARTS = 10_000

_DISPOSITION = b"content-disposition"
_PARAMETER = re.compile(rb'(;\s*)([\w*-]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^;]*)')
_IN_A_NAME = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A", "\\": "\\\\"})  # as browsers write them


class Part(brackets.Named):
    """`place` is its number among the parts that came."""

    def __init__(self, headers: tuple[tuple[bytes, bytes], ...], content: bytes = b"", place: int = MAX_PARTS) -> None:
        self.headers, self.content, self.place = headers, content, place

    def with_content(self, content: bytes) -> "Part":
        return Part(self.headers, content, self.place)

    @property
    def name(self) -> str:
        return self._options.get(b"name", b"").decode(errors="surrogateescape")

    @property
    def is_file(self) -> bool:
        return any(found[2].lower().startswith(b"filename") for found in _PARAMETER.finditer(self._disposition))

    def closed(self) -> Raw:
        text = f"(file {self.place})" if self.is_file else self.content.decode(errors="surrogateescape")
        return Raw(exact.dumps(text))

    def holding(self, value: Value) -> Value:
        texts = [text for _, text in forms.pairs_in({"": value})] if type(value) is Raw and not self.is_file else []
        is_one_text = len(texts) == 1 and not bytes(value).startswith(b"[")
        return self.with_content(texts[0].encode(errors="surrogateescape")) if is_one_text else value

    def named(self, name: str) -> "Part":
        if name == self.name:
            return self
        quoted = b'"%b"' % name.translate(_IN_A_NAME).encode(errors="surrogateescape")
        renamed = _PARAMETER.sub(
            lambda p: p[1] + b"name=" + quoted if p[2].lower() == b"name" else p[0], self._disposition
        )
        headers = ((key, renamed if key.lower() == _DISPOSITION else value) for key, value in self.headers)
        return Part(tuple(headers), self.content, self.place)

    def head(self, boundary: bytes) -> bytes:
        return b"--%b\r\n%b\r\n" % (boundary, b"".join(b"%b: %b\r\n" % header for header in self.headers))

    @property
    def _disposition(self) -> bytes:
        return next((value for key, value in self.headers if key.lower() == _DISPOSITION), b"")

    @property
    def _options(self) -> dict[bytes, bytes]:
        return parse_options_header(self._disposition)[1]


_NEW = Part(((b"Content-Disposition", b'form-data; name=""'),))


class Splitter:
    """Cuts a body as it comes: an empty `Part` where one begins, its content in pieces, and None at its end."""

    def __init__(self, content_type: str) -> None:
        self.boundary, self.has_ended = boundary_of(content_type), False
        self._found: list[Part | bytes | None] = []
        self._headers: list[list[bytes]] = []
        self._count = 0
        self._parser = MultipartParser(
            self.boundary,
            {
                "on_header_begin": lambda: self._headers.append([b"", b""]),
                "on_header_field": lambda data, start, end: self._add_to_header(0, data[start:end]),
                "on_header_value": lambda data, start, end: self._add_to_header(1, data[start:end]),
                "on_headers_finished": self._begin,
                "on_part_data": lambda data, start, end: self._found.append(bytes(data[start:end])),
                "on_part_end": lambda: self._found.append(None),
                "on_end": lambda: setattr(self, "has_ended", True),
            },
        )

    def feed(self, chunk: bytes) -> list[Part | bytes | None]:
        """An empty chunk is the body's end. Raises `ToolResponseError`."""
        try:
            self._parser.write(b"" if self.has_ended else chunk)
        except FormParserError:
            raise _malformed("is not well formed") from None
        if not chunk and not self.has_ended:
            raise _malformed("stops before its last boundary")
        found, self._found = self._found, []
        return found

    def _add_to_header(self, side: int, data: bytes) -> None:
        self._headers[-1][side] += data

    def _begin(self) -> None:
        if self._count == MAX_PARTS:
            raise _malformed(f"has more than {MAX_PARTS} parts")
        self._found.append(Part(tuple((key, value) for key, value in self._headers if key), place=self._count))
        self._headers, self._count = [], self._count + 1


def boundary_of(content_type: str) -> bytes:
    if not (boundary := parse_options_header(content_type.encode(errors="replace"))[1].get(b"boundary")):
        raise _malformed("names no boundary in its Content-Type")
    return boundary


def parts_in(data: bytes, content_type: str) -> list[Part]:
    """Raises `ToolResponseError`."""
    splitter, parts, pieces = Splitter(content_type), list[Part](), list[bytes]()
    for found in (*splitter.feed(data), *splitter.feed(b"")):
        if isinstance(found, Part):
            parts.append(found)
        elif found is None:
            parts[-1], pieces = parts[-1].with_content(b"".join(pieces)), []
        else:
            pieces.append(found)
    return parts


def object_of(parts: list[Part], changes: Sequence[Change], opened: dict[str, list[Part]]) -> Object:
    """`opened` is from `with_json`. Raises `ToolResponseError`."""
    nesting = brackets.Nesting(changes, INPUT)
    return nesting.tree_of((part.name, Raw(part.content.strip()) if part.name in opened else part) for part in parts)


def rewritten(parts: list[Part], value: Value, changes: Sequence[Change], opened: dict[str, list[Part]]) -> list[Part]:
    """The parts for what `object_of` has become. They keep their order. Raises `ToolResponseError`."""
    nesting = brackets.Nesting(changes, INPUT)
    if opened:
        value = {name: _as_json(name, member, opened) for name, member in forms.members_of(value).items()}
    is_nested = any(map(nesting.is_nested, (part.name for part in parts)))
    members = forms.flattened(value) if is_nested else forms.members_of(value).items()
    found = sorted(_parts_of(members), key=lambda part: part.place)
    if {part.place for part in parts if part.is_file} - {part.place for part in found}:
        raise ToolResponseError(ToolReason.VALUE_LOST, "a file would be lost")
    return found


def joined(parts: list[Part], boundary: bytes, *, is_whole: bool = True) -> bytes:
    if any(b"\r\n--" + boundary in b"\r\n" + part.content for part in parts if not part.is_file):
        raise _malformed("would have its boundary inside a value")
    pieces = (piece for part in parts for piece in (part.head(boundary), part.content, b"\r\n"))
    return b"".join([*pieces, b"--%b--\r\n" % boundary if is_whole else b""])


def added_to(sent: list[Part], parts: list[Part]) -> list[Part] | None:
    """Those of `parts` that have not been sent, or None if one that has been sent is no longer among them."""
    left, added = Counter((part.headers, part.content) for part in sent), []
    for part in parts:
        if left[part.headers, part.content]:
            left[part.headers, part.content] -= 1
        else:
            added.append(part)
    return None if left.total() else added


def with_json(parts: list[Part], changes: Sequence[Change]) -> dict[str, list[Part]]:
    """The fields that a change looks into, and that hold JSON: OpenAPI sends an object so."""
    nesting, fields = brackets.Nesting(changes, INPUT), dict[str, list[Part]]()
    names = {part.name for part in parts if part.content.lstrip().startswith((b"{", b"["))}
    for part in parts if names else ():
        if part.name in names and nesting.looks_into(part.name):
            fields.setdefault(part.name, []).append(part)
    return {
        name: group
        for name, group in fields.items()
        if all(not part.is_file and checking.is_sound(Payload(part.content)) for part in group)
    }


def _as_json(name: str, member: Value, opened: dict[str, list[Part]]) -> Value:
    """The parts for what has come out of one of `opened`, under its own name or another."""
    if type_of(member) not in ("object", "array"):
        return member
    if name not in opened and (_holds_a_part(member) or not bytes(closed(member)).lstrip(b"[ \t\r\n").startswith(b"{")):
        return member  # repeated fields, or names with brackets, can hold it
    came = opened.get(name) or next(iter(opened.values()))
    values = member if came[1:] and type(member) is list else [member]
    pairs = zip(itertools.chain(came, itertools.repeat(came[-1])), map(bytes, map(closed, values)), strict=False)
    return [part if text == part.content.strip() else part.with_content(text) for part, text in pairs]


def _holds_a_part(value: Value) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_a_part, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Part)


def _parts_of(members: Iterable[tuple[str, Value]]) -> Iterator[Part]:
    for name, member in members:
        for item in member if type(member) is list and member else [member]:
            if isinstance(item, Part):
                yield item.named(name)
            else:
                for _, text in forms.pairs_in({name: item}):
                    yield _NEW.with_content(text.encode(errors="surrogateescape")).named(name)


def _malformed(how: str) -> ToolResponseError:
    return ToolResponseError(ToolReason.BAD_REQUEST, f"the multipart body {how}")
