"""What one tool's lists have declared: for the guard, for the defaults that clients count on, and for drift."""

import asyncio
import contextlib

import msgspec
from cachetools import LRUCache

from proxy.lifecycle.state import State
from proxy.tool_hop.mcp.link import Identity
from proxy.tool_hop.tool import Tool
from shims.contracts.fields import INPUT
from shims.json import exact, paths
from shims.mcp import guard, lists
from shims.mcp.catalog import catalog_of
from shims.mcp.lists import Page, ToolList

MAX_REMEMBERED_BYTES = 32 << 20  # of lists here, and again of the lists that are live, and of pages
MAX_CALLERS = 30_000
MAX_SHOWN = 16  # different lists, to one caller
SAVE_SECONDS = 0.2  # the pages of a list are saved together

_ANYONE = 0


def weight(listed: ToolList) -> int:
    return min(1024 + listed.size, MAX_REMEMBERED_BYTES)


class History:
    """Lists are kept once, by their signatures, however many callers have had them."""

    def __init__(self, tool: Tool, state: State) -> None:
        self._tool, self._state, self._file = tool, state, f"mcp-{tool.name}.json"
        self.earlier = _restored(state.read(self._file))
        self._saving: asyncio.TimerHandle | None = None
        self._lists = LRUCache[int, ToolList](MAX_REMEMBERED_BYTES, weight)
        self._shown = LRUCache[int, tuple[int, ...]](MAX_CALLERS)  # by each part of an identity, the latest first
        self._unfinished = LRUCache[tuple[int, str], ToolList](MAX_REMEMBERED_BYTES, weight)  # by session and cursor
        self._latest = LRUCache[int, int](MAX_CALLERS)  # by client
        self._known = LRUCache[tuple[int, int], bool](MAX_CALLERS)  # by client and signature

    def learn(self, page: Page) -> None:
        learned = guard.learned(self.earlier, page.listed.tools.values())
        if learned is not self.earlier:
            self.earlier = learned
            self._saving = self._saving or asyncio.get_running_loop().call_later(SAVE_SECONDS, self._save)

    def relayed(self, page: Page, cursor: str | None, who: Identity) -> ToolList | None:
        """Takes in a page that a client was given. Returns its list, if that is now whole."""
        self.learn(page)
        listed, is_whole, continued = page.listed, page.next_cursor is None, None
        if cursor is not None:
            if (before := self._unfinished.pop((who.session, cursor), None)) is None:
                return None
            continued = before.signature
            listed, is_whole = (before, True) if page.repeats(before) else (before.followed_by(listed), is_whole)
        if page.next_cursor is not None and not is_whole:
            self._unfinished[who.session, page.next_cursor] = listed
        self._lists[listed.signature] = listed
        for key in set(who):
            is_one_client = who.has_session and key == who.session
            others = (each for each in self._shown.get(key, ()) if each not in (listed.signature, continued))
            self._shown[key] = (listed.signature, *others)[: 1 if is_one_client else MAX_SHOWN]
        return listed if is_whole else None

    def shown_to(self, who: Identity) -> list[ToolList]:
        """The lists that this caller may go by. Outside a session, it may be several clients that look alike.

        A list that went to other credentials is none of them, since its defaults may be theirs alone.
        """
        for key in who if self._shown else ():
            if key in self._shown:
                return [self._lists[each] for each in self._shown[key] if each in self._lists]
        return []

    def watch(self, listed: ToolList, who: Identity) -> None:
        """Counts a whole list as drift if it is new, and has lost or changed something since this client's last."""
        signature, tool = listed.signature, self._tool
        if tool.watcher is None or (last := self._latest.get(who.client)) == signature:
            return
        before = None if last is None else self._lists.get(last)
        is_new = (who.client, signature) not in self._known and (_ANYONE, signature) not in self._known
        self._lists[signature], self._latest[who.client], self._known[who.client, signature] = listed, signature, True
        if before and is_new and not self._is_a_snapshot(listed):
            self._announce(next(lists.differences(before, listed), None), signature)

    def _announce(self, difference: lists.Difference | None, signature: int) -> None:
        if difference is None:
            return
        self._known[_ANYONE, signature] = True
        name = difference.path[-1] if difference.path else difference.tool
        field = {"field": name} if isinstance(name, str) and name.isascii() and name.isidentifier() else {}
        self._tool.series.shape_changes["list"].inc()
        self._tool.log.write(
            "warning", "shape_changed", tool=self._tool.name, kind="list", what=difference.what, **field
        )

    def _is_a_snapshot(self, listed: ToolList) -> bool:
        """A release that the contract describes is no drift."""
        file = self._tool.terms.source.contract_file
        return file is not None and any(each.signature == listed.signature for each in catalog_of(file).lists)

    def _save(self) -> None:
        self._saving = None
        names = {name: [paths.show((INPUT, *path)) for path in each] for name, each in self.earlier.items()}
        self._state.write(self._file, exact.dumps(names))


def _restored(saved: bytes | None) -> guard.Earlier:
    with contextlib.suppress(ValueError):  # it is only a cache
        names = msgspec.convert(exact.loads(saved or b"{}"), dict[str, list[str]])
        return {name: frozenset(filter(None, (paths.parse(text)[1:] for text in each))) for name, each in names.items()}
    return {}
