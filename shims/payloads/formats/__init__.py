"""The formats. A new one is a module that fits `Codec`, and a row in `FORMATS`."""

import importlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Protocol

from shims.faults import Fault
from shims.payloads.contracts.changes import Losses
from shims.payloads.contracts.paths import Fields
from shims.payloads.contracts.versions import Version
from shims.payloads.envelope import Document, Envelope, Reader, Source


class Codec(Protocol):
    """Each function raises `ToolResponseError` or `JsonError`, and never an error of the library behind it."""

    def read(self, data: bytes, source: Source, faults: list[Fault]) -> Document: ...

    def write(self, envelope: Envelope, reader: Reader, losses: Losses) -> bytes: ...

    def read_input(self, data: bytes, version: Version, losses: Losses) -> Fields: ...

    def write_input(self, fields: Fields, version: Version, losses: Losses) -> bytes: ...


@dataclass(frozen=True)
class Format:
    name: str
    media_types: tuple[str, ...]  # the first is written
    needs_aliases: bool = False  # old pods read this format by default, so a new payload must carry the old names

    @cached_property
    def codec(self) -> Codec:
        """Imported on first use, so that a script that only prints JSON starts fast."""
        codec: Codec = importlib.import_module(f"{__name__}.{self.name}")
        return codec


FORMATS = {
    row.name: row
    for row in (
        Format("json", ("application/json",), needs_aliases=True),
        Format("xml", ("application/xml", "text/xml")),
        Format("protobuf", ("application/x-protobuf", "application/protobuf")),
    )
}

_BY_MEDIA_TYPE = {media_type: row.name for row in FORMATS.values() for media_type in row.media_types}


@lru_cache(64)
def format_of(content_type: str) -> str | None:
    return _BY_MEDIA_TYPE.get(content_type.partition(";")[0].strip().lower())
