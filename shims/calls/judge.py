"""The judge of one choice: text as it comes, and calls and finish reason at the end."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from shims.calls import checks, raw_reading
from shims.calls.call import End, Report, ToolCall
from shims.calls.comparing import outline, values_of
from shims.calls.constraints import Constraints
from shims.calls.ending import LENGTH, NATURAL, STOP, TOOL_CALLS, UNSTATED, Ending
from shims.calls.policy import Policy
from shims.calls.raw_reading import RawText, Reading
from shims.calls.reconciling import Correction, Reconciler
from shims.calls.text import TextFilter
from shims.faults import ModelReason
from shims.json import exact

MAX_CORRECTIONS = 16  # that are kept, to be explained


@dataclass(frozen=True, slots=True)
class Settlement:
    """What to send. A call that needs no change is the one that came."""

    calls: list[ToolCall]
    finish: str
    dead_end: ModelReason | None  # why an agent would have nothing to go on with
    has_read_raw: bool
    corrections: list[Correction]


class Judge:
    """Feed it through `text`, and end with `settle` or `abandon`."""

    __slots__ = ("_constraints", "_policy", "_report", "_tools", "text")

    def __init__(self, constraints: Constraints, policy: Policy, report: Report) -> None:
        self._constraints, self._tools, self._policy, self._report = constraints, constraints.tools, policy, report
        self.text = TextFilter(constraints, policy.think_tags, report)

    def abandon(self) -> None:
        """The reply broke off. Its text is let go, and any calls in that are dropped."""
        self.text.close(cut=True, has_calls=True, report=lambda reason, message: None)

    def settle(self, parsed: Sequence[ToolCall], ending: Ending, seed: str, raw: RawText | None = None) -> Settlement:
        """New ids are derived from `seed`, which names this choice of this reply."""
        cut = self._constraints.is_capped(ending.tokens) or ending.finish not in NATURAL
        stopped = cut or ending.is_doubtful  # by something other than the model, for all that is known
        finished = ending.finish is not None and not stopped

        calls = list(parsed)
        if cut and calls and not calls[-1].opaque:  # servers close a cut call's JSON themselves
            calls[-1] = replace(calls[-1], end=End.MISSING)
        calls = self._without_blanks(calls)
        has_parsed = _for_the_client(calls)
        text_faults: list[tuple[ModelReason, str]] = []
        found, reason = self.text.close(stopped, has_parsed, lambda *fault: text_faults.append(fault))
        reading, corrections = self._read(raw, ending, cut) if raw else None, list[Correction]()
        if reading:
            calls, found, corrections = self._reconcile(reading, parsed, calls, found)
        for fault in text_faults:  # where the server cut a value short, the markup in the text is only the rest of it
            if not (corrections and fault[0] is ModelReason.INVALID_MARKUP):
                self._report(*fault)
        calls = self._check(calls, finished)
        calls += self._recover(found, calls, finished, reason)
        self._check_choice(calls, cut)

        if any(call.end is End.MISSING for call in calls):
            calls, problem = self._until_cut_off(calls)
            finish = LENGTH if ending.finish in (*NATURAL, UNSTATED) else ending.finish
            dead_end = None if calls else problem
        else:
            finish = self._true_finish(ending, calls, cut)
            follows_from_repairs = not has_parsed if calls else bool(corrections)
            if finish != ending.finish and not follows_from_repairs:
                stated = ending.finish or "missing"
                self._report(ModelReason.FINISH_REASON, f"the finish reason is {stated}, and not {finish}")
            dead_end = None if calls else self._dead_end(ending, stopped, reading)
        return Settlement(self._identify(calls, seed), finish or STOP, dead_end, reading is not None, corrections)

    def _read(self, raw: RawText, ending: Ending, cut: bool) -> Reading | None:
        """None where the raw text may not be all of this reply, and nothing more."""
        is_counted_alike = raw.tokens is None or ending.tokens in (None, raw.tokens)
        if ending.is_doubtful or not is_counted_alike or not self._tools.invites_calls:
            return None
        rest = raw_reading.after_reasoning(raw.text, self.text.first_reasoning)
        if rest is None:
            return None
        follows_reasoning = self.text.first_reasoning.length > 0
        is_all_hidden = ending.hides_reasoning and not self.text.has_answer
        return raw_reading.read(
            rest, self._tools, cut, follows_reasoning=follows_reasoning, is_all_hidden=is_all_hidden
        )

    def _reconcile(
        self, reading: Reading, came: Sequence[ToolCall], calls: list[ToolCall], found: list[ToolCall]
    ) -> tuple[list[ToolCall], list[ToolCall], list[Correction]]:
        text = self.text
        if _for_the_client(calls) and reading.may_be_inside_a_call(text.content_bytes):
            return calls, found, []
        is_json = self._constraints.structured and text.has_answer  # then any markup is inside one of its strings
        is_example = text.has_example and any(raw.has_prose_after for raw in reading.calls)
        may_add = not (is_json or is_example or self._constraints.continues)  # the client's text may open a quotation
        reconciler = Reconciler(reading, self._tools, may_add=may_add)
        calls, found = reconciler.calls(calls, found)
        corrections = reconciler.corrections
        incomplete = {id(call.source) for call in came if call.end is End.MISSING}
        for call in calls:
            if id(call.source) in incomplete and call.end is not End.MISSING:
                corrections.append(Correction(call.name, "the server marked it as incomplete, but it is whole"))
        for correction in corrections:
            tool = self._tools.resolve(correction.name)
            self._report(ModelReason.MISPARSED_CALL, f"a call{f' to {tool:.64}' if tool else ''}: {correction.problem}")
        return calls, found, corrections[:MAX_CORRECTIONS]

    def _without_blanks(self, calls: list[ToolCall]) -> list[ToolCall]:
        kept = [call for call in calls if not call.is_blank]
        if len(kept) < len(calls):
            self._report(ModelReason.DELTA_SHAPE, "a call has no name and no arguments")
        return kept

    def _check(self, calls: list[ToolCall], finished: bool) -> list[ToolCall]:
        """Those after a cut-off one will be withheld, so nothing is said of them."""
        checked: list[ToolCall] = []
        for position, call in enumerate(calls):
            checked.append(checks.check(call, self._tools, finished, self._reporter(position, call)))
            if checked[-1].end is End.MISSING:
                break
        return checked + calls[len(checked) :]

    def _recover(
        self, found: list[ToolCall], parsed: list[ToolCall], finished: bool, reason: ModelReason
    ) -> list[ToolCall]:
        """The calls from markup that the server has not parsed too."""
        known = set(map(_identity, parsed)) if found else set()
        added: list[ToolCall] = []
        for n, call in enumerate(found, 1):
            report = self._reporter(len(parsed) + len(added), call)
            if not self._tools.parallel and (added or _for_the_client(parsed)):
                report(reason, "it is dropped from the text, since the request allows one call only")
                continue
            call = checks.check(call, self._tools, finished, report)
            if call.end is End.MISSING:
                return [*added, call, *found[n:]]
            report(reason, "the server left it in the text as markup")
            if not known or _identity(call) not in known:
                added.append(call)
        return added

    def _check_choice(self, calls: list[ToolCall], cut: bool) -> None:
        allowed = self._tools.allowed
        if self._tools.required and not calls and not cut:
            self._report(ModelReason.TOOL_CHOICE_VIOLATED, "the tool choice asks for a call, and there is none")
        for n, call in enumerate(calls):
            if allowed is not None and call.name not in allowed and not call.opaque and call.end is not End.MISSING:
                self._reporter(n, call)(ModelReason.TOOL_CHOICE_VIOLATED, "the tool choice does not allow it")

    def _until_cut_off(self, calls: list[ToolCall]) -> tuple[list[ToolCall], ModelReason]:
        """The calls before the first whose end is missing, and its rejection. Later ones may be text from inside it."""
        position, call = next((n, call) for n, call in enumerate(calls) if call.end is End.MISSING)
        rejection = checks.reject(call, self._tools) if self._policy.cut_call == "reject" else None
        fate = "rejected" if rejection else "withheld"
        later = ", and the calls after it are withheld" if position + 1 < len(calls) else ""
        reason = ModelReason.INVALID_MARKUP if call.holds_a_call else ModelReason.TRUNCATED_CALL
        why = "a value holds a whole call" if call.holds_a_call else "it is cut off"
        self._reporter(position, call)(reason, f"{why}, so it is {fate}{later}")
        return calls[:position] + ([rejection] if rejection else []), reason

    def _true_finish(self, ending: Ending, calls: list[ToolCall], cut: bool) -> str:
        finish, has_calls = ending.finish, _for_the_client(calls)
        if finish is None or (finish == TOOL_CALLS and not calls):
            return LENGTH if cut else TOOL_CALLS if has_calls else STOP
        named = self._tools.required and len(self._tools.allowed or ()) == 1  # then OpenAI itself says "stop"
        return TOOL_CALLS if finish == STOP and has_calls and not (named or ending.is_doubtful) else finish

    def _dead_end(self, ending: Ending, stopped: bool, reading: Reading | None) -> ModelReason | None:
        """Of a reply that has no call."""
        text, constraints = self.text, self._constraints
        if text.unreadable:
            return ModelReason.INVALID_MARKUP
        if stopped or ending.has_other_output or constraints.continues or text.has_example:
            return None
        if text.is_bare_call:
            self._report(ModelReason.INVALID_MARKUP, "the content is a call as bare JSON, which may be only an answer")
            return ModelReason.INVALID_MARKUP
        if reading and reading.has_lost_markup(text.content_bytes):
            self._report(ModelReason.SWALLOWED_CALL, "the server dropped markup, and no call can be made of that")
            return ModelReason.SWALLOWED_CALL
        lost = 0 if reading else ending.lost_tokens(text.content_bytes, text.reasoning_bytes)
        if lost and self._tools.invites_calls and constraints.choices == 1:
            self._report(ModelReason.SWALLOWED_CALL, f"there is no call, and {lost} or more tokens are not in the text")
            return ModelReason.SWALLOWED_CALL
        if not text.has_answer:
            self._report(ModelReason.EMPTY_REPLY, "it finished with no call and no content")
            return ModelReason.EMPTY_REPLY
        return None

    def _identify(self, calls: list[ToolCall], seed: str) -> list[ToolCall]:
        """Gives each call an id of its own."""
        used = set()
        for n, call in enumerate(calls):
            if not call.opaque and (not call.id or call.id in used):
                if call.source is not None:
                    self._reporter(n, call)(ModelReason.DELTA_SHAPE, "its id is missing or is another call's")
                digest = hashlib.blake2b(exact.encode(f"{seed} {n} {call.name} {call.arguments}"), digest_size=12)
                calls[n] = replace(call, id=digest.hexdigest()[:9] if call.short_id else f"call_{digest.hexdigest()}")
            used.add(call.id)
        return calls

    def _reporter(self, position: int, call: ToolCall) -> Report:
        def report(reason: ModelReason, message: str) -> None:
            tool = self._tools.resolve(call.name)  # any other name is the model's own text, which is not for logs
            self._report(reason, f"call {position}{f' to {tool:.64}' if tool else ''}: {message}")

        return report


def _for_the_client(calls: list[ToolCall]) -> bool:
    return any(not call.opaque for call in calls)


def _identity(call: ToolCall) -> Hashable:
    values = values_of(call.arguments)
    return call.name, call.arguments if values is None else outline(values)
