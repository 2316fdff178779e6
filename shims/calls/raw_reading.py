"""Reads the calls in a reply's raw text, and notes where each stands: in reasoning, in quotes, or before prose."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from shims.calls import checks, standing
from shims.calls.call import End, ToolCall
from shims.calls.dialects import OPENERS, Dialect
from shims.calls.dialects.markup import Markup
from shims.calls.recovery import is_prose, second_reading, until_cut
from shims.calls.scanner import Piece, Scanner, StrayTag, text_of
from shims.calls.standing import Places
from shims.calls.text import Digest
from shims.calls.think import THINK_CLOSERS, THINK_OPENERS, first_closer
from shims.calls.tool_set import ToolSet
from shims.json import JsonError

SPARE_BYTES = 16  # by which content may fall short of the raw answer, with no call missing from it

_HEADER = re.compile(r"<\|start\|>assistant|<\|channel\|>")  # Harmony has these in every message, call or not
_OPENS_A_VALUE = re.compile(r"[{(]")
_MENTIONED_TOOL = re.compile(r"""(?<=[ `"'])<function=([^<>\n]{1,256}+)>(?=[`"'.,]| \w)""")
_AROUND_A_MENTION = ("``", '""', "''", "  ", " .", " ,")  # the characters before and after a tag


@dataclass(frozen=True, slots=True)
class RawText:
    """What the model wrote, before the server's parser took it apart."""

    text: str
    tokens: int | None = None  # how many ids it was made from


@dataclass(frozen=True, slots=True, eq=False)
class RawCall:
    call: ToolCall  # its arguments are a JSON object, unless its end is missing
    dialect: Dialect
    is_quoted: bool
    has_prose_after: bool
    is_in_reasoning: bool  # the tag that ends reasoning comes later
    is_draft: bool  # see `Places` for this and the next two
    is_afterthought: bool
    is_example: bool
    is_unclosed: bool = False  # the model stopped right after its last value

    @property
    def may_be_meant(self) -> bool:
        return not (self.is_draft or self.is_afterthought or self.is_example)

    @property
    def may_run_on(self) -> bool:
        """Whether its end is only assumed, and a value holds the tag that could have been its true end."""
        value_end = self.dialect.value_end
        return self.call.end is End.ASSUMED and bool(value_end) and value_end in self.call.arguments


@dataclass(frozen=True)
class Reading:
    text: str
    calls: list[RawCall]
    unread: str  # markup that cannot be read, or has two readings
    lead: str  # the answer's text before its first markup
    answer_bytes: int  # of all that follows the reasoning
    has_markup: bool  # in the answer, readable or not; drafts and examples do not count
    has_reasoning: bool  # if not, a tag that ends reasoning may be a stray one

    def has_lost_markup(self, content_bytes: int) -> bool:
        """Whether the answer has markup, and the content that the server gave is too short to hold it."""
        return self.has_markup and self.answer_bytes - content_bytes > SPARE_BYTES

    def may_be_inside_a_call(self, content_bytes: int) -> bool:
        """Whether the server took the lead for the start of a call, in a dialect that is not known here."""
        return bool(_OPENS_A_VALUE.search(self.lead)) and _size(self.lead) > content_bytes

    @cached_property
    def mentioned_tools(self) -> set[str]:
        """Those whose opening tag is only a word of a sentence. vLLM makes a call with no arguments of that."""
        return set() if self.unread else set(_MENTIONED_TOOL.findall(self.text))


def after_reasoning(text: str, reasoning: Digest) -> str | None:
    """What follows the reasoning that the server gave; None if `text` does not begin with that."""
    text = text.lstrip()
    opener = THINK_OPENERS.match(text)
    for start in (text, text[opener.end() :].lstrip()) if opener else (text,):
        if reasoning.begins(start):
            return start[reasoning.length :]
    return None


def read(text: str, tools: ToolSet, cut: bool, *, follows_reasoning: bool, is_all_hidden: bool) -> Reading:
    """`follows_reasoning` says that the server gave what came before `text` as reasoning.

    `is_all_hidden` says that it hides reasoning, and gave no answer.
    """
    is_opened = bool(THINK_OPENERS.match(text.lstrip()))
    pieces, is_unclosed = _pieces(text, tools, cut)
    if (follows_reasoning or is_opened) and not cut and (end := _end_of_abandoned_draft(pieces)):
        pieces, is_unclosed = _pieces(text[end:], tools, cut)
        pieces = Scanner(tools, is_raw=True).read_all(text[:end], cut=True) + pieces
    reasoning, answer = _split_at_end_of_reasoning(pieces)
    lead = "".join(map(text_of, takewhile(lambda piece: not isinstance(piece, Markup), answer)))
    is_opened |= cut and is_all_hidden and is_prose(lead)  # by the prompt
    # Some parsers end the reasoning at the first call. Other text before that may hold an end tag that is unknown here.
    is_unended = not reasoning and (is_opened or (follows_reasoning and not lead.strip()))
    pieces_in_order, places = reasoning + answer, standing.places(reasoning, answer, is_unended=is_unended)

    calls, unread = _calls(pieces_in_order, places, tools)
    if calls and is_unclosed:
        calls[-1] = replace(calls[-1], call=replace(calls[-1].call, end=End.ASSUMED), is_unclosed=True)
    if calls and cut and places.ends_in_reasoning:  # the model's next words could have taken the call back
        calls[-1] = replace(calls[-1], call=replace(calls[-1].call, arguments="", end=End.MISSING))
    if second_reading([piece for piece in pieces if not (isinstance(piece, Markup) and piece.ambiguous)]):
        calls, unread = [], text

    unmeant = places.drafts | places.examples
    kept = (piece for at, piece in enumerate(answer, len(reasoning)) if at not in unmeant)
    tagged = (piece for piece in kept if isinstance(piece, Markup | StrayTag))
    has_markup = any(reasoning or not _runs_past_reasoning(piece) for piece in tagged)
    has_markup = has_markup or _has_opener(_HEADER.sub("", lead))
    # Reasoning that the server hides shows as words on both sides of a call.
    is_hidden = bool(reasoning) and is_prose(reasoning[0]) and (is_prose(reasoning[-1]) or is_prose(lead))
    has_reasoning = follows_reasoning or is_opened or is_hidden or bool(places.afterthoughts)
    return Reading(text, calls, unread, lead, _size("".join(map(text_of, answer))), has_markup, has_reasoning)


def _pieces(text: str, tools: ToolSet, cut: bool) -> tuple[list[Piece], bool]:
    """The pieces, and whether the last call has been closed here."""
    pieces = Scanner(tools, is_raw=True).read_all(text, cut)
    markups = [(at, piece) for at, piece in enumerate(pieces) if isinstance(piece, Markup)]
    if not markups:
        return pieces, False
    at, last = markups[-1]
    if cut:
        return pieces[:at] + until_cut(pieces[at:]), False
    value_end, closers = last.dialect.value_end, last.dialect.closers
    if value_end and last.calls and last.calls[-1].end is End.MISSING and text.rstrip().endswith(value_end):
        closed = Scanner(tools, is_raw=True).read_all(
            last.text + "".join(closers[closers.index(value_end) + 1 :]), cut
        )[0]
        if isinstance(closed, Markup) and closed.calls and closed.calls[-1].end is not End.MISSING:
            return [*pieces[:at], replace(closed, is_quoted=last.is_quoted)], True
    return pieces, False


def _end_of_abandoned_draft(pieces: list[Piece]) -> int:
    """Where the reasoning ends, if that is inside a draft whose open value runs on into the answer's call; else 0."""
    last = pieces[-1] if pieces else ""
    if not (isinstance(last, Markup) and last.ambiguous) or last.nested or _split_at_end_of_reasoning(pieces)[0]:
        return 0
    closer = first_closer(last.text)
    if closer is None or not OPENERS.search(last.text, closer.end()):
        return 0
    return sum(len(text_of(piece)) for piece in pieces[:-1]) + closer.start()


def _split_at_end_of_reasoning(pieces: list[Piece]) -> tuple[list[Piece], list[Piece]]:
    """At the first tag that ends reasoning and is not inside markup or inline code. The tag itself is left out."""
    for at, piece in enumerate(pieces):
        if isinstance(piece, str) and (closer := first_closer(piece)):
            return [*pieces[:at], piece[: closer.start()]], [piece[closer.end() :], *pieces[at + 1 :]]
    return [], pieces


def _calls(pieces: list[Piece], places: Places, tools: ToolSet) -> tuple[list[RawCall], str]:
    """The calls, and the markup that gives none."""
    calls: list[RawCall] = []
    unread: list[str] = []
    for at, piece in enumerate(pieces):
        if not isinstance(piece, Markup):
            continue
        mended = _mended(piece, tools)
        if piece.flaw or not mended:
            unread.append(piece.text)
        calls += [
            RawCall(
                call,
                piece.dialect,
                is_quoted=piece.is_quoted,
                has_prose_after=at < places.last_words,
                is_in_reasoning=at < places.answer or (not places.answer and _runs_past_reasoning(piece)),
                is_draft=at in places.drafts,
                is_afterthought=at in places.afterthoughts,
                is_example=at in places.examples,
            )
            for call in mended
        ]
    return calls, "".join(unread)


def _has_opener(text: str) -> bool:
    """Whether a call's opening tag is in `text`, other than as a word of a sentence or in inline code."""
    at = 0
    while tag := OPENERS.search(text, at):
        at = tag.end()
        if text[tag.start() - 1 : tag.start()] + text[at : at + 1] not in _AROUND_A_MENTION:
            return True
    return False


def _runs_past_reasoning(markup: Markup | StrayTag) -> bool:
    """A draft that the model never ends runs on through the tag that ends its reasoning."""
    if isinstance(markup, StrayTag):
        return False
    is_endless = bool(markup.nested) or any(call.end is End.MISSING for call in markup.calls)
    return is_endless and bool(THINK_CLOSERS.search(markup.text))


def _mended(markup: Markup, tools: ToolSet) -> list[ToolCall]:
    """Its calls, with their arguments as JSON objects; none if that cannot be done."""
    try:
        return [
            call if call.end is End.MISSING else replace(call, arguments=checks.mend(call, tools))
            for call in markup.calls or markup.nested
        ]
    except JsonError:
        return []


def _size(text: str) -> int:
    return len(text.strip().encode(errors="surrogatepass"))
