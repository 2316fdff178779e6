"""Tells which markup in a reply's raw text the model only thought about or showed, by the text around it."""

import re
from dataclasses import dataclass

from shims.calls.dialects import OPENERS
from shims.calls.dialects.markup import Markup
from shims.calls.recovery import is_prose
from shims.calls.scanner import Piece, text_of
from shims.calls.think import ThoughtTracker

_FENCE_LINE = re.compile(r"(?:```|~~~)[`~]*+\w*+")
_LETTER = re.compile(r"\w")
_END_OF_CODE = re.compile(r"\A[^`\n]*+`|^[ \t]*+(?:```|~~~)", re.M)
_SENTENCE_BREAK = re.compile("[\n\r.!?…。！？]")
_FULL_STOP = re.compile(r"[\s.,;:!…。，；：！]*+")  # a closing quote or a question mark does show an example
_ANOTHER_TURN = re.compile(r"^(?:<\|im_end\|>)?(?:<\|im_start\|>(?:user|tool|system)|<tool_response>)", re.M)


@dataclass(frozen=True, slots=True)
class Places:
    """Positions among the pieces of the reasoning and then of the answer."""

    answer: int  # where it begins
    last_words: int
    drafts: set[int]  # in reasoning, and the model went on to words or to a call in its answer
    afterthoughts: set[int]  # in reasoning that the model opened after its answer had begun
    examples: set[int]  # in code, a block quote, the middle of a sentence, or a turn that the model made up
    ends_in_reasoning: bool  # the last markup is in unended or later reasoning, and no words follow it


def places(reasoning: list[Piece], answer: list[Piece], *, is_unended: bool) -> Places:
    """`is_unended` says that no tag has ended the first reasoning, so that `answer` begins inside it."""
    start, pieces = len(reasoning), reasoning + answer
    markups = {at: piece for at, piece in enumerate(pieces) if isinstance(piece, Markup)}
    later = {start + at for at in _thoughts(answer, is_open=is_unended)}
    thoughts = {at for at in markups if at < start or at in later}
    last_words = max((at for at, piece in enumerate(pieces) if _is_words(piece)), default=-1)
    last_call = max((at for at, markup in markups.items() if not (at in thoughts or markup.is_quoted)), default=-1)
    drafts = {at for at in thoughts if at < max(last_words, last_call)}
    examples = {start + at for at in _examples(answer)}
    ends_in_reasoning = max(markups, default=-1) in later - drafts
    return Places(start, last_words, drafts, set() if is_unended else later, examples, ends_in_reasoning)


def _is_words(piece: Piece) -> bool:
    """Prose, and not the start of an opener, where the reply was cut as its next call began."""
    return is_prose(piece) and text_of(piece).strip() not in OPENERS.prefixes


def _thoughts(pieces: list[Piece], *, is_open: bool) -> set[int]:
    """The places of the markup that is inside reasoning. `is_open` says that the pieces begin there."""
    tracker, found = ThoughtTracker(is_open), set()
    for at, piece in enumerate(pieces):
        if not isinstance(piece, Markup):
            tracker.add(piece)
        elif tracker.is_open:
            found.add(at)
            tracker.add_markup(piece.text)
    return found


def _examples(answer: list[Piece]) -> set[int]:
    """Code counts only if it is closed, since a real call may follow an indent or a stray backtick."""
    words = {at: text_of(piece) for at, piece in enumerate(answer) if _is_words(piece)}
    if not any(is_prose(rest := _FENCE_LINE.sub("", text)) and _LETTER.search(rest) for text in words.values()):
        return set()  # some models put real calls in a code fence, or commas between them, and say nothing else
    found = _after_another_turn(answer)
    is_code_closed = False  # by the next words
    for at in reversed(range(len(answer))):
        before, markup, after = words.get(at - 1, ""), answer[at], words.get(at + 1, "")
        is_code_closed = bool(_END_OF_CODE.search(after)) if after else is_code_closed
        if isinstance(markup, Markup):
            is_shown = markup.is_quoted and (is_code_closed or _is_block_quote(before, after))
            leads_to_a_call = at + 2 < len(answer) and at + 2 not in found and _is_a_step(before, after)
            ends_the_reply = at + 2 == len(answer) and _FULL_STOP.fullmatch(after)
            if is_shown or (_is_mid_sentence(before, after) and not (leads_to_a_call or ends_the_reply)):
                found.add(at)
    return found


def _after_another_turn(answer: list[Piece]) -> set[int]:
    """A model may go on after its call, make up the result, and act on that."""
    markups = [at for at, piece in enumerate(answer) if isinstance(piece, Markup)]
    for at in range(markups[0], markups[-1]) if markups else ():
        if isinstance(text := answer[at], str) and _ANOTHER_TURN.search(text):
            return {place for place in markups if place > at}
    return set()


def _is_block_quote(before: str, after: str) -> bool:
    """Whether the call's line starts with `>`, and words follow the call."""
    return bool(after) and before.rpartition("\n")[2].lstrip().startswith(">")


def _is_a_step(before: str, after: str) -> bool:
    """For a call that a meant one follows: whether it is written as that is, which must not then run without it.

    True in `Back up: CALL first.` and `I run CALL. Then I run `, and not in `It says CALL, which I refuse.`
    """
    if not _SENTENCE_BREAK.search(after):
        return True
    is_presented = before.rstrip().endswith((":", "：")) or _has_begun_a_sentence(after)
    return is_presented and not after.startswith(tuple(",，\"'”’`"))


def _has_begun_a_sentence(before: str) -> bool:
    before = before.rstrip(" \t")
    return bool(before) and not _SENTENCE_BREAK.match(before[-1])


def _is_mid_sentence(before: str, after: str) -> bool:
    """True around the call in `It says CALL, so I stop.`, and not in `Looking. CALL Done.`"""
    after = after.lstrip(" \t")
    return _has_begun_a_sentence(before) and bool(after) and not (after[0].isspace() or after[0].isupper())
