"""What Responses and Messages share: a reply that is a list of items, each streamed as a run of events.

Once anything changes, items may come and go, so every later event is rewritten with the numbers that the client knows.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar

from shims.apis import sse
from shims.apis.adapter import Adapter, Broken, Faults, in_pieces, limit_calls
from shims.apis.wire import Json
from shims.calls import Call, Judge, Offer, Policy
from shims.faults import ModelReason


class Kind(Enum):
    TEXT = auto()
    REASONING = auto()
    CALL = auto()
    OTHER = auto()


@dataclass(slots=True, eq=False)
class Item:
    kind: Kind
    body: Json  # as the server last gave it
    position: int = 0  # in the server's order
    arguments: list[str] = field(default_factory=list)  # as they were streamed
    texts: dict[int, list[str]] = field(default_factory=dict)  # what is sent for each part that has had text
    call: Call | None = None  # what is sent for a call
    thought: "Item | None" = None  # holds the reasoning that is moved out of it
    blank: bool = True  # there is nothing in it to show
    shown: bool = False  # the client knows of it, as `index`
    index: int | None = None
    closed: bool = False
    waiting: list["Entry"] = field(default_factory=list)

    def text(self, part: int = 0) -> str:
        return "".join(self.texts.get(part, ()))


@dataclass(slots=True)
class Entry:
    """A queued event. One with no bytes only carries text that came without deltas."""

    event: bytes
    item: Item | None = None
    text: str = ""
    part: int = 0
    moved: str = ""


class ItemAdapter(Adapter):
    edits_reasoning: ClassVar[bool] = True

    def __init__(self, offer: Offer, policy: Policy, faults: Faults, salt: int) -> None:
        super().__init__(offer, policy, faults, salt)
        self.items: list[Item] = []
        self.finish: str | None = None
        self.tokens: int | None = None
        self.ending: list[bytes] = []  # the events that say how the reply finished
        self.rewriting = False
        self._judge = Judge(offer, policy, faults.report)
        self._queue: list[Entry] = []
        self._kept_bytes = self._shown = 0
        self._has_calls = False
        self._unheard = False  # the last item is text that may yet turn out to be all markup or reasoning
        self._thought: Item | None = None  # open at the client

    @abstractmethod
    def route(self, event: bytes, data: Json) -> Entry | None:
        """Which item an event is about, and its text. None for one that says how the reply finished."""

    @abstractmethod
    def parsed(self, item: Item) -> Call | None:
        """The call that an item is, if it is one."""

    @abstractmethod
    def revised(self, item: Item) -> Json:
        """The item in full, as it is to be sent. `body` is empty if the item is new."""

    @abstractmethod
    def patched(self, data: Json, entry: Entry, item: Item) -> Json | None:
        """One of the server's events for an item, with the text that is to be sent; None if it is then empty."""

    @abstractmethod
    def opening(self, item: Item) -> list[Json]: ...

    @abstractmethod
    def delta(self, item: Item, text: str) -> Json: ...

    @abstractmethod
    def closing(self, item: Item) -> list[Json]: ...

    @abstractmethod
    def write(self, data: Json, item: Item | None = None) -> bytes:
        """An event of a rewritten stream, with its numbers."""

    @abstractmethod
    def last_events(self, note: Json) -> list[Json]:
        """`ending`, made true."""

    @abstractmethod
    def error_event(self, broken: Broken) -> Json: ...

    def released(self) -> None:
        """Learns that every event so far, short of `ending`, has gone out as it came."""

    def add_item(self, kind: Kind, body: Json, index: int | None) -> Item:
        limit_calls(len(self.items))
        if index not in (None, len(self.items)):
            self.misshapen("indices do not count up from 0")
        self.items.append(item := Item(kind, body, len(self.items), index=index))
        self._has_calls |= kind is Kind.CALL
        self._unheard = kind is Kind.TEXT
        return item

    def misshapen(self, flaw: str) -> None:
        self.faults.report(ModelReason.DELTA_SHAPE, flaw)
        self.rewriting = True

    def enqueue(self, entry: Entry) -> None:
        item, text = entry.item, entry.text
        if item and item.kind is Kind.CALL:
            item.arguments.append(text)
            entry.text = ""
        elif item and text:
            item.texts.setdefault(entry.part, [])
            self._judge.prose.feed(*_as_prose(item, text))
            self._unheard = self._unheard and text.isspace()
        self._queue.append(entry)

    def _passes(self, entry: Entry) -> bool:
        """Takes one more piece of an item's text, if that plainly goes out as it came."""
        item, text = entry.item, entry.text
        if self.rewriting or self.holding or not (item and text and item.shown):
            return False
        if passes := self._judge.prose.passes(*_as_prose(item, text)):
            self._keep(item, text, entry.part)
        return passes

    @property
    def holding(self) -> bool:
        return bool(self._queue or self.ending)

    @property
    def complete(self) -> bool:
        return self.over or self.finish is not None

    def read(self, event: bytes, data: Json) -> bytes:
        entry = self.route(event, data)
        if entry and self._passes(entry):
            self.released()
            return event
        if entry:
            self.enqueue(entry)
        else:
            self.ending.append(event)
        self.held_bytes += len(event)
        if self._has_calls or self.ending or self._unheard or self._judge.prose.holding:
            return b""
        return self._release()

    def settle(self) -> None:
        parsed = [call for item in self.items if (call := self.parsed(item))]
        calls, finish = self._judge.settle(parsed, self.finish, self.tokens, self.seed)
        self.rewriting |= calls != parsed or finish != self.finish
        self.finish = finish
        for call in calls:
            if call.source is None:
                self.items.append(item := Item(Kind.CALL, {}, len(self.items)))
                self._queue.append(Entry(b"", item))
            (call.source or item).call = call

    def revised_items(self) -> list[Json] | None:
        """The items of a whole reply that has been enqueued; None if they are to stay as they came."""
        self.settle()
        self._take_text()
        return self.output() if self.rewriting else None

    def output(self) -> list[Json]:
        items = (each for item in self.items for each in (item.thought, item) if each and self._stays(each))
        return [self.revised(item) for item in items]

    def conclude(self, note: Json, done: bytes) -> bytes:
        sent = self._release(last=True)
        if not (self.rewriting or note):
            return b"".join([sent, *self.ending, done])
        return b"".join([sent, *map(self.write, self.last_events(note)), done])

    def fail(self, broken: Broken, note: Json) -> bytes:
        self._judge.abandon()
        for item in self.items:
            item.call = None
        self.rewriting |= self._has_calls
        return self._release() + self.write(self.error_event(broken) | note)

    def _take_text(self) -> list[Entry]:
        """Empties the queue. Where the judge changed text, the first entry that had any gets all of it."""
        entries, self._queue = self._queue, []
        spoken = [(entry, entry.item) for entry in entries if entry.item and entry.text]
        if text := self._judge.prose.take():
            self.rewriting = True
            content, moved, reasoning = text.content, text.moved, text.reasoning
            for entry, item in spoken:
                if item.kind is Kind.TEXT:
                    entry.text, entry.moved, content, moved = content, moved, "", ""
                elif self.edits_reasoning:
                    entry.text, reasoning = reasoning, ""
        for entry, item in spoken:
            self._keep(item, entry.text, entry.part)
            if entry.moved:
                item.thought = item.thought or Item(Kind.REASONING, {}, item.position)
                self._keep(item.thought, entry.moved, 0)
        self.held_bytes = self._kept_bytes
        return entries

    def _keep(self, item: Item, text: str, part: int) -> None:
        """Later events may repeat the text in full."""
        item.texts.setdefault(part, []).append(text)
        item.blank = item.blank and not text.strip()
        self.held_bytes = self._kept_bytes = self._kept_bytes + len(text)

    def _stays(self, item: Item) -> bool:
        if item.kind is Kind.CALL:
            return item.call is not None
        return item.kind is not Kind.TEXT or item.shown or not item.blank

    def _release(self, last: bool = False) -> bytes:
        entries = self._take_text()
        if self.rewriting:
            if last:  # servers may interleave items, but a repaired stream has them one after another
                entries.sort(key=lambda entry: entry.item.position if entry.item else -1)
            return b"".join([*self._rewrite(entries), *(self._close_thought() if last else ())])
        for entry in entries:
            if entry.item and not entry.item.shown:
                entry.item.shown, self._shown = True, self._shown + 1
        self.released()
        return b"".join([entry.event for entry in entries])

    def _rewrite(self, entries: list[Entry]) -> Iterator[bytes]:
        moved = {entry.item: entry.moved for entry in entries if entry.moved}
        for entry in entries:
            item = entry.item
            if item is None:
                yield self.write(data) if "type" in (data := sse.json_of(entry.event)) else entry.event
                continue
            if item.thought and item in moved:
                yield from self._think(item.thought, moved.pop(item))
            if item.kind is not Kind.CALL:
                yield from self._pass_on(entry, item)
            elif item.call and not item.shown:
                yield from self._show(item)
                pieces = [self.delta(item, piece) for piece in in_pieces(item.call.arguments)]
                yield from (self.write(data, item) for data in (*self.opening(item), *pieces, *self.closing(item)))

    def _pass_on(self, entry: Entry, item: Item) -> Iterator[bytes]:
        """A text item's events wait until it has something to show, and are dropped if it never has."""
        if entry.event and self.patched(sse.json_of(entry.event), entry, item):
            item.waiting.append(entry)
        if item.waiting and self._stays(item):
            yield from self._show(item)
            patched = (self.patched(sse.json_of(entry.event), entry, item) for entry in item.waiting)
            yield from (self.write(data, item) for data in patched if data)
            item.waiting.clear()

    def _think(self, thought: Item, text: str) -> Iterator[bytes]:
        if not thought.shown:
            yield from self._show(thought)
            yield from (self.write(data, thought) for data in self.opening(thought))
            self._thought = thought
        yield self.write(self.delta(thought, text), thought)

    def _close_thought(self) -> Iterator[bytes]:
        if thought := self._thought:
            self._thought = None
            yield from (self.write(data, thought) for data in self.closing(thought))

    def _show(self, item: Item) -> Iterator[bytes]:
        if not item.shown:
            yield from self._close_thought()
            item.shown, item.index, self._shown = True, self._shown, self._shown + 1


def _as_prose(item: Item, text: str) -> tuple[str, str]:
    return ("", text) if item.kind is Kind.TEXT else (text, "")
