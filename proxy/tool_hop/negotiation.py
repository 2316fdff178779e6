"""Which format and versions a caller reads."""

import contextlib
import functools
from dataclasses import replace

import mimeparse
from multidict import MultiMapping, istr

from proxy.settings import ToolSettings
from proxy.tool_hop.terms import Terms
from proxy.transport.headers import OUTPUT_FORMAT, SCHEMA_VERSION
from shims.http.documents import Reader
from shims.http.formats import FORMATS, READER_FORMATS, format_of

READER_VERSION = istr("X-Qwen-Reader-Version")
NEGOTIATED_BY = f"Accept, {OUTPUT_FORMAT}, {SCHEMA_VERSION}, {READER_VERSION}"

Negotiated = tuple[Reader, str | None]


def reader_for(headers: MultiMapping[str], terms: Terms, tool: ToolSettings) -> Negotiated:
    """The reader, and what was wrong with the headers. Even then the reader is the best one to tell it to."""
    reader, problem = _versions(headers, terms)
    if OUTPUT_FORMAT in headers and headers[OUTPUT_FORMAT].strip():
        return _named_format(headers, reader, terms, problem)
    if terms.source.framing != "none":
        return _for_an_envelope(_accept(headers), reader), problem
    if terms.source.contract_file or tool.reader_format or tool.output_format:
        return _for_a_bare_body(_accept(headers), reader, terms), problem
    return reader, problem


def _for_an_envelope(accept: str, reader: Reader) -> Reader:
    """By q-value. Among equals the pod's own format wins, and then the first. Wildcards state no preference."""
    qualities = _qualities(accept, suffixes=False)
    name = max(qualities, key=lambda name: (qualities[name], name == reader.format), default=reader.format)
    return reader if name == reader.format else replace(reader, format=name)


def _for_a_bare_body(accept: str, reader: Reader, terms: Terms) -> Reader:
    """An unchanged caller's `Accept` converts nothing that it would have taken from the tool."""
    if not accept or "*/*" in accept or "application/*" in accept:
        return reader
    qualities, contract = _qualities(accept, suffixes=True), terms.source.contract
    has_message = contract is not None and contract.versions[reader.rank].own.result.reader_message is not None
    writable = [name for name in qualities if has_message or not FORMATS[name].is_binary]
    return (
        replace(reader, format=max(writable, key=qualities.__getitem__), accepts=frozenset(qualities))
        if writable
        else reader
    )


def _versions(headers: MultiMapping[str], terms: Terms) -> Negotiated:
    reader, envelopes, contract, problem = terms.reader, terms.source.envelopes, terms.source.contract, None
    if asked := headers.get(SCHEMA_VERSION, "").strip():
        if version := envelopes.find(asked):
            reader = reader if version is reader.version else replace(reader, version=version)
        else:
            problem = f"{SCHEMA_VERSION} names no version; allowed: {', '.join(v.name for v in envelopes.versions)}"
    if contract and (asked := headers.get(READER_VERSION, "").strip()):
        if own := contract.find(asked):
            reader = replace(reader, rank=own.rank)
        else:
            problem = f"{READER_VERSION} names no version; allowed: {', '.join(terms.versions)}"
    return reader, problem


def _named_format(headers: MultiMapping[str], reader: Reader, terms: Terms, problem: str | None) -> Negotiated:
    name = headers[OUTPUT_FORMAT].strip().lower()
    if name not in READER_FORMATS:
        return reader, f"{OUTPUT_FORMAT} names no format; allowed: {', '.join(READER_FORMATS)}"
    return replace(reader, format=name, accepts=frozenset([name] if terms.source.framing == "none" else [])), problem


def _accept(headers: MultiMapping[str]) -> str:
    return ",".join(headers.getall("Accept", ()))[:1024]


@functools.lru_cache(256)
def _qualities(accept: str, *, suffixes: bool) -> dict[str, float]:
    """The formats that `accept` allows by name, with their q-values."""
    qualities: dict[str, float] = {}
    for offer in accept.split(","):
        if (row := format_of(offer, suffixes=suffixes)) and row.is_two_way:
            with contextlib.suppress(ValueError):
                quality = float(mimeparse.parse_media_range(offer.lower())[2]["q"])
                qualities[row.name] = max(qualities.get(row.name, 0), quality)
    return {name: quality for name, quality in qualities.items() if quality > 0}
