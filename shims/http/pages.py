"""A list that has become paged: what each page says of the next, and which answers are the whole list."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec import structs

from shims.contracts.model import Pages
from shims.faults import ToolReason, ToolResponseError
from shims.http import reading, results
from shims.http.documents import Payload, Source
from shims.json import JsonError, Raw
from shims.json.editing import closed, type_of
from shims.json.paths import Each, show

MAX_PAGES = 1000
MAX_RESTARTS = 3  # of a list that changes while its pages are fetched


@dataclass(frozen=True, slots=True)
class Page:
    possible: Collection[int]  # the versions that it may be of
    items: tuple[bytes, ...]  # a digest of each
    following: Raw | None  # the cursor or the offset of the next page, if there is one
    total: int | None
    is_first: bool  # it was asked for in an older form, which has no cursor or offset


def page_in(payload: Payload, source: Source) -> Page | None:
    """For a successful answer, under a lineage that has pages. None if it holds no list, or cannot be read."""
    lineage = source.lineage(payload.way.steps)
    assert lineage and lineage.pages
    rank, pages = lineage.pages
    try:
        scope = results.scope_of(payload, source, source.writer, stays_in_its_format=True)
        found = results.in_version(reading.read_value(payload, source, scope, []), payload, source, rank)
        types = set(map(type_of, found.fields.values(pages.items)))
        items = found.fields.values((*pages.items, Each.ITEM))
        marks = [each for each in found.fields.values(pages.next or pages.total or ()) if type_of(each) != "null"]
    except (JsonError, ToolResponseError):
        return None
    if not (found.fields.untyped or (types and types <= {"array", "null"})):
        return None
    is_first = max(payload.way.writers, default=rank) < rank
    mark, offset = results.name_in(marks[0]).strip() if marks else "", 0 if is_first else payload.way.offset
    total = int(mark) if pages.total and mark.isascii() and mark.isdigit() and len(mark) < 20 else None
    if pages.next:
        following, is_older = closed(marks[0]) if mark else None, False
    else:
        following = Raw(b"%d" % (offset + len(items))) if total and offset + len(items) < total else None
        is_older = not mark or (offset > 0 and 0 < (total or 0) <= len(items))  # it has ignored the offset
    # Where no change shows the version, the page itself does.
    shown = [each for each in found.possible if (each < rank if is_older else each >= rank or following is None)]
    possible = shown or found.possible
    digests = tuple(hashlib.blake2b(closed(item), digest_size=12).digest() for item in items)
    return Page(possible, digests, following if max(possible) >= rank else None, total, is_first)


@dataclass(slots=True)
class Collector:
    """The pages of one call, for a reader who knows of none. Its methods raise `ToolResponseError`."""

    rank: int  # of the first version that has pages
    pages: Pages
    max_bytes: int
    _payloads: list[Payload] = field(default_factory=list)
    _items: list[bytes] = field(default_factory=list)
    _cursors: set[bytes] = field(default_factory=set)
    _last: Page | None = None
    _bytes: int = 0
    _restarts: int = 0

    def add(self, payload: Payload, page: Page) -> Raw | None:
        """Returns what to send for the next page, or None if the list is whole."""
        if self._is_whole(page):
            self._payloads = [payload]
            return None
        if page.is_first and self._last:
            self._start_again()
        elif self._has_shifted(page):
            start = self._payloads[0].way.offset
            self._start_again()
            return Raw(b"%d" % start)
        self._payloads.append(payload)
        self._items += page.items
        self._bytes += len(payload.data)
        self._check_limits(page)
        if problem := self._problem_with(page):
            raise ToolResponseError(ToolReason.VALUE_LOST, f"the pages of the list cannot be joined: {problem}")
        self._last = page
        self._cursors.add(bytes(page.following or b""))
        return page.following

    @property
    def whole(self) -> Payload:
        return structs.replace(self._payloads[0], later_pages=tuple(self._payloads[1:]))

    def _is_whole(self, page: Page) -> bool:
        """An older replica gives the whole list, whatever it is asked."""
        if page.following is not None:
            return False
        if max(page.possible) < self.rank or (page.total is not None and page.total == len(page.items)):
            return True
        if self.pages.total:
            return page.total is None and not page.items and self._last is None  # Go leaves a total of 0 out
        starts_over = bool(self._items) and list(page.items[: len(self._items)]) == self._items
        return page.is_first or (min(page.possible) < self.rank and starts_over)

    def _has_shifted(self, page: Page) -> bool:
        """Whether items before this offset may have come or gone, so that one would be missed or repeated."""
        if self._last is None or self._last.total is None or page.total is None:
            return False
        has_grown_before = page.total > self._last.total and not set(page.items).isdisjoint(self._items)
        return page.total < self._last.total or has_grown_before

    def _start_again(self) -> None:
        self._payloads, self._items, self._cursors, self._last, self._bytes = [], [], set(), None, 0
        self._restarts += 1
        if self._restarts > MAX_RESTARTS:
            raise ToolResponseError(ToolReason.VALUE_LOST, "the list kept changing while its pages were fetched")

    def _check_limits(self, page: Page) -> None:
        if self._bytes > self.max_bytes:
            message = f"the pages of the list have more than {self.max_bytes} bytes (QWEN_MAX_BODY_BYTES)"
            raise ToolResponseError(ToolReason.TOO_LARGE, message)
        if page.following is not None and len(self._payloads) >= MAX_PAGES:
            raise ToolResponseError(ToolReason.TOO_LARGE, f"the list has more than {MAX_PAGES} pages")

    def _problem_with(self, page: Page) -> str | None:
        is_ignored = f"does the tool take {show(self.pages.send)}?"
        if self.pages.total is None:
            is_a_circle = page.following is not None and bytes(page.following) in self._cursors
            return f"a cursor came twice; {is_ignored}" if is_a_circle else None
        if page.total is None:
            return f"a page has no whole number at {show(self.pages.total)}"
        if page.following is not None and not page.items:
            return "a page is empty, though the total is not reached"
        if self._last and page.items == self._last.items and len(set(page.items)) > 1:
            return f"a page came twice; {is_ignored}"
        if page.items and self._payloads[0].way.offset + len(self._items) > page.total and self._last:
            return f"they have more items than their total; {is_ignored}"
        return None
