"""Migrates the fields of a multipart request as it comes, without holding its files.

Before each file, and at the end, all the parts so far are planned as one request in which each file is only its number.
What that adds to the parts that have gone is sent. If it would take one of them back, the upload is broken off, so the
tool never gets a whole request that is wrong.
"""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec import structs

from proxy.tool_hop.flow import Flow
from proxy.tool_hop.messages import Request
from proxy.transport.bodies import Stream
from shims.faults import ToolReason, ToolResponseError
from shims.http import requests
from shims.http.requests import Options, Sending

if TYPE_CHECKING:
    from shims.http.multipart import Part

MAX_TEXT_BYTES = 1 << 20  # of the parts that are no files, with the headers of all
MAX_PLANNED_FILES = 100  # files of one name that follow each other count as one
ROOM_BYTES = 16 << 10  # by which the parts after the first file may grow
PAUSE_SECONDS = 5

Plan = Callable[[bytes | None, Options | None], Awaitable[Sending]]


async def planned(flow: Flow, body: Stream, plan: Plan) -> tuple[list[tuple[Request, frozenset[int]]], Sending]:
    """The one form in which the upload is sent, which is chosen by the parts up to its first file."""
    upload = _Upload(flow, body, plan)
    while upload.chosen is None:
        await upload.advance()
    form, ranks, sending = upload.chosen
    request = flow.request.in_form(
        structs.replace(form, body=b""), flow.terms.router.needs(flow.lineage, flow.reader).header_names
    )
    request.body = upload
    # Many servers take no upload of unknown length. So the length has room to spare, which line ends after the last
    # boundary fill: RFC 2046 section 5.1.1 has a reader ignore them.
    if flow.request.length:
        upload.left = flow.request.length + upload.growth + ROOM_BYTES
        request.headers["Content-Length"] = str(upload.left)
    return [(request, ranks)], sending


class _Upload:
    def __init__(self, flow: Flow, body: Stream, plan: Plan) -> None:
        from shims.http import multipart  # only a pod that gets such an upload pays for loading its parser

        self._multipart, self._flow, self._body, self._plan = multipart, flow, body, plan
        self._content_type = flow.request.headers["Content-Type"]
        self._splitter = multipart.Splitter(self._content_type)
        self._parts: list[Part] = []  # as they came
        self._sent: list[Part] = []
        self._text: list[bytes] | None = None  # of the part that is coming, unless that is a file
        self._text_bytes = self._files = 0
        self._name_of_last_file = ""  # as it was sent
        self._ready = deque[bytes]()
        self._has_ended = False
        self.chosen: tuple[requests.Request, frozenset[int], Sending] | None = None
        self.growth = 0  # of the parts up to the first file
        self.left: int | None = None  # of the length that the tool was told

    async def read_some(self) -> bytes:
        while not self._ready and not self._has_ended:
            await self.advance()
        piece = self._ready.popleft() if self._ready else b""
        if self.left is None:
            return piece
        if not piece:
            piece = (b"\r\n" * (min(self.left, 64 << 10) // 2 + 1))[: min(self.left, 64 << 10)]
        self.left -= len(piece)
        if self.left < 0:
            raise _refusal(f"the fields after its first file grow by more than {ROOM_BYTES} bytes")
        return piece

    async def advance(self) -> None:
        chunk = bytes(await self._body.read_some())
        for found in self._splitter.feed(chunk):
            if isinstance(found, bytes):
                self._count(len(found) if self._text is not None else 0)
                (self._ready if self._text is None else self._text).extend(filter(None, [found]))
            elif found is not None:
                await self._begin(found)
            elif self._text is None:
                self._ready.append(b"\r\n")
            else:
                self._parts[-1] = self._parts[-1].with_content(b"".join(self._text))
        if not chunk:
            self._ready.append(self._multipart.joined(await self._added(is_partial=False), self._splitter.boundary))
            self._has_ended = True

    async def _begin(self, part: "Part") -> None:
        self._count(len(part.head(b"")))
        self._text = None if part.is_file else []
        self._parts.append(part.with_content(b"%d" % part.place) if part.is_file else part)
        if not part.is_file:
            return
        before = self._parts[-2] if self._parts[1:] else None
        if before and before.is_file and before.name == part.name:  # the last plan, at the end, checks this too
            self._sent.append(self._parts[-1].named(self._name_of_last_file))
            self._ready.append(self._sent[-1].head(self._splitter.boundary))
            return
        self._files += 1
        if self._files > MAX_PLANNED_FILES:
            message = f"the upload has more than {MAX_PLANNED_FILES} fields with files"
            raise ToolResponseError(ToolReason.REQUEST_TOO_LARGE, message)
        added = await self._added(is_partial=True)
        files, boundary = [each for each in added if each.is_file], self._splitter.boundary
        if [each.content for each in files] != [self._parts[-1].content]:
            raise _refusal("a file that is too large to hold cannot be sent under two names")
        texts = self._multipart.joined([each for each in added if not each.is_file], boundary, is_whole=False)
        self._ready.append(texts + files[0].head(boundary))
        self._name_of_last_file = files[0].name

    async def _added(self, *, is_partial: bool) -> list["Part"]:
        """What the parts so far add to those that have been sent."""
        came = self._multipart.joined(self._parts, self._splitter.boundary)
        rank = None
        if self.chosen and self.chosen[2].are_tried:  # the rest has to be in the version that the start was in
            rank = min(self.chosen[1], key=lambda each: abs(each - self._flow.reader.rank), default=None)
        sending = await self._plan(came, Options(rank=rank, is_partial=is_partial))
        form, ranks = sending.preferred(self._flow.tool.preference.ranks)
        if self.chosen is None:
            if (
                not sending.are_tried
                and self._flow.terms.router.needs(self._flow.lineage, self._flow.reader).may_be_refused
            ):
                sending.are_tried = len(ranks) > 1  # a later field may tell the versions apart, so one is settled now
                ranks = ranks.intersection(self._flow.tool.preference.ranks) or ranks
            self.chosen, self.growth = (form, ranks, sending), len(form.body or came) - len(came)
        parts = self._multipart.parts_in(form.body or came, self._content_type)
        added = self._multipart.added_to(self._sent, parts)
        if added is None or structs.replace(form, body=None) != structs.replace(self.chosen[0], body=None):
            raise _refusal("a field after a file changes what has been sent; put the fields before the files")
        self._sent += added
        return added

    def _count(self, size: int) -> None:
        self._text_bytes += size
        if self._text_bytes > MAX_TEXT_BYTES:
            message = f"the text fields of an upload that is not held have more than {MAX_TEXT_BYTES} bytes"
            raise ToolResponseError(ToolReason.REQUEST_TOO_LARGE, message)


def _refusal(why: str) -> ToolResponseError:
    return ToolResponseError(ToolReason.BAD_REQUEST, f"the upload cannot be given to the tool: {why}")
