"""The formats. A new one is a module that fits `Codec`, and a row in `FORMATS`.

Each function of a codec raises `ToolResponseError` or `JsonError`, and never an error of the library behind it.
"""

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Protocol, cast

from shims.contracts.migration import Losses
from shims.faults import Fault
from shims.http.documents import Document, Envelope, Payload, Reader, Scope, Source
from shims.json import Raw


class Codec(Protocol):
    def read_value(self, payload: Payload, scope: Scope, faults: list[Fault]) -> Document:
        """A bare body, as the one field `result`."""


class TwoWayCodec(Codec, Protocol):
    """For a format that a reader can ask for."""

    def write_value(self, value: Raw, scope: Scope, losses: Losses) -> bytes: ...

    def read_envelope(self, payload: Payload, source: Source, faults: list[Fault]) -> Document: ...

    def write_envelope(self, envelope: Envelope, reader: Reader, losses: Losses) -> bytes: ...


@dataclass(frozen=True)
class Format:
    name: str
    media_types: tuple[str, ...]  # the first is written
    suffix: str | None = None  # of other media types that are of this format: RFC 6839
    opens_with: bytes = b""  # the first characters that show it; without any, it is read only where it is declared
    is_two_way: bool = True
    is_binary: bool = False  # it has no charset, and needs a contract's message to be read without an envelope
    is_by_line: bool = False  # each line is a value of its own
    needs_aliases: bool = False  # old pods read this format by default, so a new payload must carry the old names

    def __reduce__(self) -> tuple[Callable[[str], "Format | None"], tuple[str]]:
        """A worker gets its own row, since a codec cannot be pickled."""
        return format_of, (self.media_types[0],)

    @cached_property
    def codec(self) -> TwoWayCodec:
        """Imported on first use, so that a script that only prints JSON starts fast. See `is_two_way`."""
        return cast(TwoWayCodec, importlib.import_module(f"{__name__}.{self.name}"))


_OF_AWS = ("application/x-amz-json-1.0", "application/x-amz-json-1.1")
_BY_LINE = ("application/x-ndjson", "application/jsonl", "application/ndjson", "application/jsonlines")
FORMATS = {
    row.name: row
    for row in (
        Format(
            "json",
            ("application/json", "text/json", "application/x-json", *_OF_AWS),
            "+json",
            b"{[",
            needs_aliases=True,
        ),
        Format("xml", ("application/xml", "text/xml"), "+xml", b"<"),
        Format("protobuf", ("application/x-protobuf", "application/protobuf"), is_binary=True),
        Format("jsonl", _BY_LINE, is_two_way=False, is_by_line=True),
        Format("text", ("text/plain",), is_two_way=False),
    )
}
JSON, TEXT = FORMATS["json"], FORMATS["text"]
READER_FORMATS = tuple(name for name, row in FORMATS.items() if row.is_two_way)

_BY_MEDIA_TYPE = {media_type: row for row in FORMATS.values() for media_type in row.media_types}
_BY_OPENER = {bytes([opener]): row for row in FORMATS.values() for opener in row.opens_with}
_FOR_PEOPLE = ("image/", "application/xhtml+")
_UNREAD = re.compile(r"\s*(?:multipart/related|[\w.+/-]*[/+.-](?:yaml|msgpack|cbor|json-seq))\s*(?:;|$)", re.IGNORECASE)
_FIRST_CHARACTER = re.compile(rb"\s*+(.?)", re.DOTALL)


def media_type_of(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


@lru_cache(64)
def format_of(content_type: str, *, suffixes: bool = True) -> Format | None:
    media_type = media_type_of(content_type)
    if media_type in _BY_MEDIA_TYPE or not suffixes or media_type.startswith(_FOR_PEOPLE):
        return _BY_MEDIA_TYPE.get(media_type)
    return next((row for row in FORMATS.values() if row.suffix and media_type.endswith(row.suffix)), None)


def has_unread_fields(content_type: str) -> bool:
    """Whether it is a format for data, and not one of `FORMATS`."""
    return bool(_UNREAD.match(content_type))


def first_character(text: bytes) -> bytes:
    return _FIRST_CHARACTER.match(text)[1]  # type: ignore[index]


def format_that_opens(text: bytes) -> Format | None:
    return _BY_OPENER.get(first_character(text))
