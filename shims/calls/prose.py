"""Leads a choice's text through the readers that may hold or change it, and keeps account of the result."""

from dataclasses import dataclass

from shims.calls.call import Call, Lane, Report
from shims.calls.document import Document
from shims.calls.offer import Offer
from shims.calls.policy import ThinkTags
from shims.calls.recovery import Content, Reasoning
from shims.calls.think import Span, ThinkSplitter
from shims.faults import ModelReason


@dataclass(frozen=True, slots=True)
class Text:
    """What to send in place of the text that came. `moved` is reasoning that came as content."""

    reasoning: str
    moved: str
    content: str


class Prose:
    def __init__(self, offer: Offer, think_tags: ThinkTags, report: Report) -> None:
        self._report = report
        self._moves = think_tags != "keep"
        self._think = ThinkSplitter(opened=think_tags == "open")
        self._document = Document(report) if offer.structured else None
        self._reasoning, self._thought, self._content = Reasoning(offer), Reasoning(offer), Content(offer)
        self._has_thought = self._has_answer = False
        self._reasoning_in: list[str] = []
        self._content_in: list[str] = []
        self._reasoning_out: list[str] = []
        self._moved_out: list[str] = []
        self._content_out: list[str] = []
        self._thought_out = self._moved_out if self._moves else self._content_out
        self._behind_thought: list[str] = []

    @property
    def holding(self) -> bool:
        readers = self._reasoning.holding or self._thought.holding or self._content.holding
        return readers or bool(self._think.held or (self._document and self._document.held))

    def lane(self, is_reasoning: bool) -> Lane | None:
        """What takes plain text in place of `feed` and `take`, until the next `feed`. Nothing may be held."""
        if is_reasoning:
            return None if self._think.opened else self._reasoning.lane()
        if self._has_answer:
            return None if self._document else self._content.lane()
        return self._thought.lane() if not self._moves and self._think.within(Span.THOUGHT) else None

    def feed(self, reasoning: str, content: str) -> None:
        if reasoning:
            self._think.opened = False  # the server has taken the reasoning out already
            self._reasoning_in.append(reasoning)
            self._reasoning_out.append(self._reasoning.feed(reasoning))
        if content:
            self._content_in.append(content)
            for span, text in self._think.split(content):
                self._route(span, text)

    def take(self) -> Text | None:
        """What to send for the text fed since the last time; None if that is the same text."""
        lists = self._reasoning_in, self._content_in, self._reasoning_out, self._moved_out, self._content_out
        if not any(lists):
            return None
        reasoning_in, content_in, reasoning, moved, content = map("".join, lists)
        for pieces in lists:
            pieces.clear()
        return None if (reasoning_in, content_in) == (reasoning, content) else Text(reasoning, moved, content)

    def close(self, cut: bool, has_calls: bool, report: Report) -> tuple[list[Call], ModelReason]:
        """Lets go of all text. Returns the calls that were in it, and the reason to give for them."""
        for span, text in self._think.split("", ended=True):
            self._route(span, text)
        if not self._has_answer:
            return self._end_reasoning(recover=not (cut or has_calls)), ModelReason.CALL_IN_REASONING
        text, calls = self._content.close(cut, report)
        self._content_out.append(self._document.trim(text) + self._document.close() if self._document else text)
        return calls, ModelReason.MARKUP_IN_CONTENT

    def _route(self, span: Span, text: str) -> None:
        if span is Span.ANSWER:
            self._answer(text)
            return
        if self._moves and not self._has_thought:
            self._report(ModelReason.THINK_IN_CONTENT, "the content opens with reasoning")
        self._has_thought = True
        if span is Span.THOUGHT:
            self._thought_out.append(self._thought.feed(text))
        elif not self._moves:
            self._send(text)

    def _answer(self, text: str) -> None:
        if not self._has_answer and not text.isspace():
            self._has_answer = True
            self._end_reasoning(recover=False)
        if self._document:
            inside, rest = self._document.split(text)
            self._send(inside + self._document.trim(self._content.feed(rest)))
        else:
            self._send(self._content.feed(text))

    def _send(self, content: str) -> None:
        (self._behind_thought if self._thought.holding else self._content_out).append(content)

    def _end_reasoning(self, recover: bool) -> list[Call]:
        thought, later = self._thought.close(recover)
        reasoning, earlier = self._reasoning.close(recover and not later and not self._has_thought)
        self._reasoning_out.append(reasoning)
        self._thought_out.append(thought)
        self._content_out += self._behind_thought
        self._behind_thought.clear()
        return earlier or later
