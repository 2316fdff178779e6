"""Collecting a body within the limits, inflating it, and sending it on."""

import asyncio
import io
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from aiohttp import ClientError, StreamReader, web
from aiohttp.http import HttpProcessingError

from proxy.transport.budget import Hold
from proxy.transport.errors import Problem, TransportError

ENCODINGS = ("gzip", "x-gzip", "deflate", "identity")

# What aiohttp may read ahead of us, and so what a reader that has stalled costs. Its own default comes to 2 MiB.
READ_AHEAD_BYTES = 16 << 10
SLICE_BYTES = 1 << 20  # a larger write would be copied, and the copy would not be counted

AIOHTTP_ERRORS = (ClientError, HttpProcessingError, web.RequestPayloadError, OSError)

_STEP = 1 << 18


class Stream(Protocol):
    async def read_some(self) -> bytes | memoryview:
        """The next piece, which is empty at the end."""


def check_size(size: int, hold: Hold) -> None:
    if size > hold.budget.max_body:
        message = f"the body is larger than {hold.budget.max_body} bytes (QWEN_MAX_BODY_BYTES)"
        raise TransportError(hold.too_large, message)


def all_in(reader: StreamReader) -> bytes:
    """What is left of a body that has all come."""
    if 0 < reader.total_bytes <= READ_AHEAD_BYTES and not reader._cursor and len(reader._buffer) == 1:
        return reader._buffer.pop()  # so small a one has paused nothing, which aiohttp would take long to find out
    return reader.read_nowait()


class Body:
    """A body as it is collected. Each piece is kept before it is counted, so one that passes a limit is not lost."""

    __slots__ = ("_buffer", "hold", "size")

    def __init__(self, hold: Hold) -> None:
        self.hold, self.size = hold, 0
        self._buffer = io.BytesIO()  # it gives its bytes away without a copy, which a list or a bytearray cannot

    @property
    def content(self) -> bytes:
        return self._buffer.getvalue()

    def add(self, piece: bytes) -> None:
        if self.size:
            self._buffer.seek(self.size)
            self._buffer.write(piece)
        else:
            self._buffer = io.BytesIO(piece)
        self.size += len(piece)
        check_size(self.size, self.hold)
        self.hold.grow(len(piece))


class Incoming:
    """A body that comes over HTTP, from a caller or from an upstream."""

    __slots__ = ("_reader",)

    def __init__(self, reader: StreamReader) -> None:
        self._reader = reader

    @property
    def has_arrived(self) -> bool:
        """Whether the body has all come, so that reading it would not wait."""
        return self._reader.is_eof() and not self._reader.exception()

    async def read_some(self) -> bytes:
        """Whatever has come, which is empty at the end."""
        reader = self._reader
        if reader.exception() and (rest := reader._read_nowait(-1)):  # aiohttp would drop what came before a break
            return rest
        try:
            return await reader.readany()
        except AIOHTTP_ERRORS as error:
            raise self._explained(error) from None

    async def read(self, hold: Hold) -> bytes:
        """All of it, as it was sent: `inflated` undoes a Content-Encoding."""
        reader = self._reader
        if reader.is_eof() and not reader.exception():  # most bodies come in one piece with their headers
            whole = all_in(reader)
            check_size(len(whole), hold)
            hold.grow(len(whole))
            return whole
        return await self.read_into(Body(hold))

    async def read_into(self, body: Body) -> bytes:
        """For a caller that goes on after an error, and then finds in `body` what had come."""
        reader = self._reader
        if not reader.is_eof():
            reader.set_read_chunk_size(8 * READ_AHEAD_BYTES)  # or reading would pause and resume at every piece
        while not reader.at_eof() and (piece := await self.read_some()):
            body.add(piece)
            if not reader.is_eof():
                await body.hold.room()
        return body.content

    def _explained(self, error: Exception) -> Exception:
        raise NotImplementedError


class Parcel:
    """Bytes to send once. When they have gone they are let go, and so is `hold`, though the answer may take minutes."""

    __slots__ = ("_hold", "_rest", "size")

    def __init__(self, data: bytes, hold: Hold | None = None) -> None:
        self._rest, self._hold, self.size = memoryview(data), hold, len(data)

    async def read_some(self) -> bytes | memoryview:
        if not self._rest:
            self.drop()
            return b""
        piece, self._rest = self._rest[:SLICE_BYTES], self._rest[SLICE_BYTES:]
        return piece

    def unwrapped(self) -> bytes:
        """All of it at once, in place of `read_some`."""
        data = bytes(self._rest)
        self.drop()
        return data

    def drop(self) -> None:
        self._rest = memoryview(b"")
        if self._hold:
            self._hold.release()
        self._hold = None


class Resumed:
    """A stream whose start has been read. That is let go once it has gone, and so is `hold`."""

    def __init__(self, start: bytes, rest: Stream, hold: Hold | None = None) -> None:
        self._start, self._rest = Parcel(start, hold), rest

    async def read_some(self) -> bytes | memoryview:
        return await self._start.read_some() or await self._rest.read_some()


@dataclass(frozen=True, slots=True)
class Offer:
    """A stream whose sender has said `Expect: 100-continue`, so that its receiver decides whether it is to come."""

    stream: Stream
    accept: Callable[[], None]
    is_open: Callable[[], bool]  # it is not accepted, and none of it has come

    async def read_some(self) -> bytes | memoryview:
        return await self.stream.read_some()


class Inflater:
    """aiohttp's own has no limit, and accepts a body that stops midway."""

    def __init__(self, encoding: str, problem: Problem) -> None:
        if encoding not in ENCODINGS:
            raise TransportError(problem, f"the Content-Encoding is not one of {', '.join(ENCODINGS)}")
        self._is_gzip, self._problem = encoding != "deflate", problem
        self._zlib: zlib._Decompress | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Pieces of bounded size, so that the caller can stop a body that inflates a thousandfold."""
        piece = b""
        while data or len(piece) == _STEP:
            if self._zlib is None or self._zlib.eof:  # gzip may have several members
                if not data:
                    return
                has_header = self._is_gzip or data[0] & 0x0F == 8  # some servers send deflate without one
                self._zlib = zlib.decompressobj(32 + zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
            try:
                piece = self._zlib.decompress(data, _STEP)
            except zlib.error:
                raise TransportError(self._problem, "the compressed body is corrupt") from None
            data = self._zlib.unused_data or self._zlib.unconsumed_tail
            yield piece

    def finish(self) -> None:
        if self._zlib and not self._zlib.eof:
            raise TransportError(self._problem, "the compressed body stops midway")


def inflater_for(encoding: str | None, problem: Problem = Problem.ANSWER_ENCODING) -> Inflater | None:
    name = (encoding or "").strip().lower()
    return Inflater(name, problem) if name not in ("", "identity") else None


def start_of(data: bytes, encoding: str | None, enough: int = SLICE_BYTES) -> bytes:
    """What the start of a body holds, inflated until there is `enough`. Raises `TransportError`."""
    if (inflater := inflater_for(encoding)) is None:
        return data
    start = bytearray()
    for piece in inflater.feed(data[: 2 * enough]):
        start += piece
        if len(start) >= enough:
            break
    return bytes(start)


async def inflated(data: bytes, encoding: str | None, hold: Hold) -> bytes:
    """`data` itself if it is not compressed."""
    inflater = inflater_for(encoding, hold.bad_encoding) if encoding else None
    if inflater is None:
        return data
    body = Body(hold)
    for at in range(0, len(data), 1 << 14):  # zlib copies whatever it has not yet consumed
        for piece in inflater.feed(data[at : at + (1 << 14)]):
            body.add(piece)
            if len(piece) == _STEP:
                await asyncio.sleep(0)
                await hold.room()
        await asyncio.sleep(0)
        await hold.room()
    inflater.finish()
    return body.content
