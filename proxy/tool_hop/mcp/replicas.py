"""Asks a replica for its list, and knows which lists are live, and whether one connection leads to several."""

import asyncio
import random
from collections import deque
from time import monotonic
from typing import NamedTuple

from cachetools import LRUCache

from proxy.tool_hop.mcp.history import MAX_CALLERS, MAX_REMEMBERED_BYTES, History, weight
from proxy.tool_hop.mcp.link import Identity, Link, NoAnswerError, own_headers, own_id
from proxy.tool_hop.mcp.replies import Reply
from proxy.tool_hop.tool import Tool
from proxy.transport.headers import Headers
from shims.mcp import lists, messages
from shims.mcp.catalog import catalog_of
from shims.mcp.lists import MAX_LIST_BYTES, Page, ToolList
from shims.mcp.sight import Sight

LIST_SECONDS = 30
MAX_PAGES = 1000
FORGOTTEN_AFTER = 100  # lists without it
QUIET_SECONDS = 5  # a list that has not been seen for so long is looked for, if it holds up a call
LISTS_IN_A_ROLLOUT = 6  # on a new connection. Between two replicas, a random balancer passes once in 32 times
LISTS_TO_BE_SURE = 16  # before a call that only the listed version reads rightly, once in `QUIET_SECONDS`
LATEST_LISTS = 4


class Asker(NamedTuple):
    """A client's request, as far as a list is asked for in its name."""

    headers: Headers
    introduction: bytes
    identity: Identity


class _Sighting(NamedTuple):
    number: int  # of the lists until then
    time: float


class Replicas:
    def __init__(self, tool: Tool, history: History, seconds: float) -> None:
        self._tool, self._history, self._seconds = tool, history, min(LIST_SECONDS, seconds / 2)
        self._pages = LRUCache[bytes, tuple[Page, int]](MAX_REMEMBERED_BYTES, lambda kept: kept[1])  # by their text
        self._last_page: tuple[bytes, Page | None] = b"", None  # comparing a text is quicker than hashing it
        self._lists_seen = 0
        self._sure_until = 0.0
        self._live: dict[ToolList, _Sighting] = {}  # the one that was seen longest ago comes first
        self._latest = deque[ToolList](maxlen=LATEST_LISTS)
        self._seen_by = LRUCache[tuple[int, int], bool](MAX_CALLERS)  # by session and list
        self._on_connection = LRUCache[tuple[int, int], int](MAX_CALLERS)  # the last list, by connection and session
        # Whether lists have differed on one connection: outside a session, and in one. A session's go to its owner.
        self._have_differed = [False, False]

    async def ask(self, link: Link, asker: Asker) -> ToolList:
        """Before a call. A new connection is asked again, to see whether it keeps to one replica.

        Raises `NoAnswerError`.
        """
        listed, is_compared = await self.ask_once(link, asker)
        who = asker.identity
        if who.has_session or not link.is_pinned or self._tool.settings.balancer == "connection":
            return listed
        if self._have_differed[False]:
            # With two replicas in turn, one list for each call would send every call to the same one.
            more = random.getrandbits(1) if len(self._live) > 1 else 0
        else:
            more = 0 if is_compared else LISTS_IN_A_ROLLOUT - 1 if self._others(listed, who) else 1
        for _ in range(more):
            listed, _ = await self.ask_once(link, asker)
            if self._have_differed[False]:
                break
        return listed

    async def ask_once(self, link: Link, asker: Asker) -> tuple[ToolList, bool]:
        """The whole list, and what `saw` says of it. Raises `NoAnswerError`."""
        try:
            async with asyncio.timeout(self._seconds):
                listed = await self._every_page(link, own_headers(asker.headers, messages.LIST), asker.introduction)
        except TimeoutError:
            raise NoAnswerError from None
        return listed, self.saw(listed, link.connection, asker.identity)

    async def look_for(self, others: list[ToolList], link: Link, asker: Asker) -> ToolList | None:
        """Asks until `others` are forgotten, and returns the last list. None as soon as one of them is still there.

        Without this, a quiet pod would refuse calls for hours after a rollout had ended.
        """
        sightings = [self._live[each] for each in others if each in self._live]
        if not sightings or monotonic() - sightings[-1].time < QUIET_SECONDS:
            return None
        for _ in range(FORGOTTEN_AFTER):
            listed, _ = await self.ask_once(link, asker)
            if listed in others:
                return None
            if self._live.keys().isdisjoint(others):
                return listed
        return None

    def is_unsure(self, link: Link, who: Identity) -> bool:
        """Whether a balancer may be hiding a version that the last few lists have missed."""
        is_balanced = link.connection is not None and not who.has_session and self._tool.settings.balancer == "any"
        return is_balanced and link.is_pinned and monotonic() >= self._sure_until

    async def make_sure(self, listed: ToolList, link: Link, asker: Asker) -> ToolList:
        """Asks until a list differs from `listed`, or many have not. Returns the last. Raises `NoAnswerError`."""
        try:
            for _ in range(LISTS_TO_BE_SURE):
                if (other := (await self.ask_once(link, asker))[0]) != listed:
                    return other
        except Exception:  # a tool that limits its requests is not pressed again at once
            self._sure_until = monotonic() + QUIET_SECONDS
            raise
        self._sure_until = monotonic() + QUIET_SECONDS
        return listed

    def sight(self, listed: ToolList | None, link: Link, who: Identity) -> Sight:
        sight = Sight(listed, (), (), link.is_pinned, self._history.earlier, self._history.shown_to(who))
        has_differed = self._have_differed[who.has_session] and link.connection is not None
        if listed is None or not link.is_pinned or has_differed:
            sight.others = self._others(listed, who)
            sight.latest = [each for each in sight.others if each in self._latest]
        return sight

    def saw(self, listed: ToolList, connection: int | None, who: Identity) -> bool:
        """Whether it is sure, or has been compared with the list before it, that one replica answers there."""
        self._history.watch(listed, who)
        self._keep_live(listed)
        self._seen_by[who.session, hash(listed)] = True
        if connection is None or self._tool.settings.balancer == "connection":
            return True
        before = self._on_connection.get((connection, who.session))
        if before != hash(listed):
            self._on_connection[connection, who.session] = hash(listed)
            self._have_differed[who.has_session] |= before is not None
        return before is not None

    def list_changed(self) -> None:
        """After a replica has said that its list changed, a different one is no sign of another replica."""
        self._on_connection.clear()

    def _keep_live(self, listed: ToolList) -> None:
        live = self._live
        self._lists_seen += 1
        self._latest.append(listed)
        is_new = live.pop(listed, None) is None
        live[listed] = _Sighting(self._lists_seen, monotonic())
        while len(live) > 1:
            oldest = next(iter(live))
            is_full = is_new and sum(map(weight, live)) > MAX_REMEMBERED_BYTES
            if self._lists_seen - live[oldest].number < FORGOTTEN_AFTER and not is_full:
                return
            del live[oldest]

    def _others(self, listed: ToolList | None, who: Identity) -> list[ToolList]:
        """Another caller's list may differ by its credentials alone, so it counts only if it is a snapshot."""
        file = self._tool.terms.source.contract_file
        snapshots = catalog_of(file).lists if file else ()
        others = (each for each in self._live if each is not listed and each != listed)
        return [each for each in others if (who.session, hash(each)) in self._seen_by or each in snapshots]

    async def _every_page(self, link: Link, given: Headers, introduction: bytes) -> ToolList:
        page = await self._page(link, given, introduction, None)
        listed, cursors = page.listed, set[str]()
        while (cursor := page.next_cursor) is not None:
            if cursor in cursors or len(cursors) + 1 == MAX_PAGES or listed.size > MAX_LIST_BYTES:
                raise NoAnswerError
            cursors.add(cursor)
            try:
                page = await self._page(link, given, introduction, cursor)
            except NoAnswerError as error:
                if cursor or not _refuses_cursor(error):
                    raise
                break  # the server meant its empty cursor as the end, and says that it is none
            if not cursor and page.repeats(listed):
                break
            listed = listed.followed_by(page.listed)
        return listed

    async def _page(self, link: Link, given: Headers, introduction: bytes, cursor: str | None) -> Page:
        id = own_id()
        response = await link.ask(given, messages.list_request(id, introduction, cursor), id)
        text = response.replace(id, b"0", 1)
        if self._last_page[0] == text and self._last_page[1]:
            return self._last_page[1]
        page = self._pages[text][0] if text in self._pages else None
        if page is None:
            if (page := await self._tool.run(lists.page_in, text, size=len(text))) is None:
                raise NoAnswerError(text)
            self._pages[text] = page, min(1024 + len(text) + page.listed.size, MAX_REMEMBERED_BYTES)
            self._history.learn(page)
        self._last_page = text, page
        return page


def _refuses_cursor(error: NoAnswerError) -> bool:
    """Unlike a 429, say, after which there may be more pages."""
    said = error.cause.body if isinstance(error.cause, Reply) else error.cause
    return isinstance(said, bytes) and (b"%d" % messages.INVALID_PARAMS in said or b"cursor" in said.lower())
