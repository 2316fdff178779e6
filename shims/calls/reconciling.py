"""Sets the calls that the server parsed right by the calls in the raw text.

Servers often read odd markup rightly, so the raw text does not simply win. A call changes only where the raw text has
one clean reading, and the server's is not that one.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from shims.calls.call import End, ToolCall
from shims.calls.comparing import keeps_the_meaning, outline, values_of
from shims.calls.dialects import OPENERS, Dialect
from shims.calls.raw_reading import RawCall, Reading
from shims.calls.tool import OfferedTool
from shims.calls.tool_set import ToolSet
from shims.json import exact
from shims.shapes import Shape

EXCERPT_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Correction:
    """One difference between the server's calls and the model's. The values are for `audit`, and never for a log."""

    name: str
    problem: str
    key: str = ""
    parsed: str = ""  # as JSON, around the first difference; empty where there is no such value
    raw: str = ""


class Reconciler:
    """`corrections` says what `calls` has changed, apart from marking a call whose end is missing."""

    def __init__(self, reading: Reading, tools: ToolSet, *, may_add: bool) -> None:
        self.corrections: list[Correction] = []
        self._reading, self._tools, self._may_add = reading, tools, may_add
        self._places = {raw: place for place, raw in enumerate(reading.calls)}

    def calls(self, parsed: list[ToolCall], found: list[ToolCall]) -> tuple[list[ToolCall], list[ToolCall]]:
        """What is to stand for the calls that the server `parsed`, and for those `found` in the text that it left."""
        partners, places = self._in_order(self._pair(parsed)), self._places
        placed: list[tuple[int, ToolCall]] = []
        place, has_unexplained = -1, False
        hosts = "\n".join(raw.call.arguments for raw in self._reading.calls if OPENERS.search(raw.call.arguments))
        for n, call in enumerate(parsed):
            if raw := partners.get(n):
                place = max(place, places[raw])  # the parsed calls keep their order
                if raw.is_draft and self._reading.has_reasoning:
                    self._note(call, "the server made a call of a draft in the reasoning", parsed=call.arguments)
                elif raw.is_example:
                    self._note(call, "the server made a call of an example in the text", parsed=call.arguments)
                else:
                    placed.append((place, self._corrected(call, raw)))
            elif hosts and not (call.opaque or self._reading.unread) and _quoted(call.name.strip()) in hosts:
                self._note(call, "the server made a call of text inside another call's value", parsed=call.arguments)
            elif call.has_no_arguments and call.name in self._reading.mentioned_tools:
                self._note(call, "the server made a call of a tag that the text only mentions")
            else:
                placed.append((place, call))
                has_unexplained |= not call.opaque
        if self._may_add and not has_unexplained:  # else what is added could be that call again
            missed = self._missed(set(partners.values()), found, has_calls=any(not call.opaque for _, call in placed))
            placed += [(places[raw], _as_added(raw)) for raw in missed]
        if found and (partners or self.corrections) and not self._reading.unread:  # the rest is part of some value
            true = {self._identity(raw.call) for raw in self._reading.calls if raw.may_be_meant}
            found = [call for call in found if self._identity(call) in true]
        return [call for _, call in sorted(placed, key=lambda each: each[0])], found

    # Pairing.

    def _pair(self, parsed: list[ToolCall]) -> dict[int, RawCall]:
        """The raw call of each parsed one that has any, by its position."""
        left = {n: call for n, call in enumerate(parsed) if not call.opaque}
        partners = _matched(
            left, [raw for raw in self._reading.calls if raw.call.end is not End.MISSING], self._identity
        )
        left, taken = {n: call for n, call in left.items() if n not in partners}, set(partners.values())
        # Where markup that cannot be read names the tool, the parsed call may have come from that.
        unsure = {name for name in set(map(self._name, left.values())) if name in self._reading.unread}
        free = [raw for raw in self._reading.calls if raw not in taken]
        partners |= _matched(
            left, [r for r in free if r.call.holds_a_call or self._name(r.call) not in unsure], self._name
        )
        # A call whose end is missing may lack its name too, or the server may have made up one.
        last = free[-1] if free and free[-1].call.end is End.MISSING else None
        later = [n for n in left if n > max(partners, default=-1)]
        if last and later and last not in partners.values() and (last.call.holds_a_call or not self._reading.unread):
            partners[later[0] if last.call.holds_a_call else later[-1]] = last
        return partners

    def _in_order(self, partners: dict[int, RawCall]) -> dict[int, RawCall]:
        """Of two like calls, the server's first may look most like the model's second. It is still the first."""
        meant = {n: raw for n, raw in sorted(partners.items()) if _is_whole_and_meant(raw)}
        if all(self._places[one] < self._places[other] for one, other in pairwise(meant.values())):
            return partners
        for likeness in (self._meaning, self._name):
            later = filter(_is_whole_and_meant, self._reading.calls)
            keys = {n: likeness(raw.call) for n, raw in meant.items()}
            found = {n: raw for n in meant if (raw := next((r for r in later if likeness(r.call) == keys[n]), None))}
            if len(found) == len(meant):
                return partners | found
        return partners

    def _name(self, call: ToolCall) -> str:
        return self._tools.resolve(call.name) or call.name.strip()

    def _identity(self, call: ToolCall) -> Hashable:
        is_whole = exact.is_object(call.arguments)
        return self._name(call), exact.canonical(exact.encode(call.arguments)) if is_whole else call.arguments

    # Correcting a pair.

    def _corrected(self, call: ToolCall, raw: RawCall) -> ToolCall:
        if raw.call.end is End.MISSING:
            name = raw.call.name if raw.call.holds_a_call else call.name
            return replace(call, name=name, end=End.MISSING, holds_a_call=raw.call.holds_a_call)
        if raw.may_run_on:
            return call
        call = replace(call, end=End.SEEN)
        parsed, true = values_of(call.arguments.strip() or "{}"), values_of(raw.call.arguments) or {}
        if parsed is None:
            self._note(call, "the server's arguments are no JSON object", "", call.arguments, raw.call.arguments)
            return replace(call, arguments=raw.call.arguments)
        if exact.dumps(parsed) == exact.dumps(true):
            return call
        tool = self._tools.get(call.name)
        shape = tool.shape if tool else Shape()
        if _is_unwrapped(parsed, true, shape):
            return call
        true = {_as_parsed(key, parsed): value for key, value in true.items()}
        common = true.keys() & parsed.keys()
        right = {key for key in common if keeps_the_meaning(parsed[key], true[key], shape.member(key))}
        right |= {key for key in common - right if self._lacks_only_layout(parsed[key], true[key], raw.dialect)}
        if any(self._has_more(parsed[key], true[key]) for key in common - right):
            return call
        right |= _rightly_trimmed(parsed, true, right, tool) if tool else set()
        unindented = {key for key in common if _has_lost_its_indent(parsed[key], true[key])}
        if right & unindented:  # an edit's old and new text must both keep their indent, or both lose it
            right |= unindented
        wrong = [key for key in true | parsed if key not in right]
        for key in wrong:
            before, after = (exact.dumps(values[key]).decode() if key in values else "" for values in (parsed, true))
            self._note(call, "the server's value is not the one that the model wrote", key, before, after)
        merged = {key: parsed[key] if key in right else value for key, value in true.items()}
        return replace(call, arguments=exact.dumps(merged).decode()) if wrong else call

    def _lacks_only_layout(self, parsed: Any, raw: Any, dialect: Dialect) -> bool:
        """Whether the values differ only in white space, and the model put spaces between the value and a tag.

        A template puts only a line break there, so these spaces are the model's own layout, and may be no content.
        """
        if not (dialect.framed and isinstance(parsed, str) and isinstance(raw, str) and parsed.split() == raw.split()):
            return False
        before_tags = self._reading.text.split(dialect.value_end)[:-1]
        return any(text.endswith((" ", "\t")) and text.rstrip().endswith(parsed.strip()) for text in before_tags)

    def _has_more(self, parsed: Any, raw: Any) -> bool:
        """A parser adds no text. So then it is the raw text that has lost some, as when a tokenizer tidies `ls .`."""
        are_strings = isinstance(parsed, str) and isinstance(raw, str)
        return are_strings and len(parsed) > len(raw) and parsed not in self._reading.text

    # Adding.

    def _missed(self, paired: set[RawCall], found: list[ToolCall], *, has_calls: bool) -> list[RawCall]:
        """The raw calls to add. Where the text that the server left holds them all, they are recovered from that."""
        missed = [raw for raw in self._reading.calls if raw not in paired and self._is_addable(raw)]
        missed = self._without_restated(missed, paired)
        if not self._tools.parallel:
            missed = [] if has_calls else missed[:1]
        leaked = set(map(self._identity, found))
        lost = [raw for raw in missed if self._identity(_as_added(raw)) not in leaked]
        for raw in lost:
            if _as_added(raw).end is not End.MISSING:
                self._note(raw.call, "the server's parser missed it", raw=raw.call.arguments)
        return missed if lost else []

    def _without_restated(self, missed: list[RawCall], paired: set[RawCall]) -> list[RawCall]:
        """A call that is written again in another dialect is still one call."""
        if len({raw.dialect for raw in (*missed, *paired)}) < 2:
            return missed
        made = [raw for raw in self._reading.calls if raw in paired and raw.may_be_meant]
        dialects = {self._meaning(raw.call): raw.dialect for raw in made}
        return [raw for raw in missed if dialects.setdefault(self._meaning(raw.call), raw.dialect) is raw.dialect]

    def _meaning(self, call: ToolCall) -> Hashable:
        return self._name(call), outline(values_of(call.arguments))

    def _is_addable(self, raw: RawCall) -> bool:
        if raw.is_quoted or raw.has_prose_after or not raw.may_be_meant:
            return False
        if _as_added(raw).end is End.MISSING:
            return not raw.is_in_reasoning
        name, allowed = self._tools.resolve(raw.call.name), self._tools.allowed
        return name is not None and (allowed is None or name in allowed)

    def _note(self, call: ToolCall, problem: str, key: str = "", parsed: str = "", raw: str = "") -> None:
        first_difference = bisect_left(range(len(raw)), True, key=lambda at: parsed[: at + 1] != raw[: at + 1])
        start = max(first_difference - EXCERPT_CHARACTERS // 4, 0)
        excerpts = _excerpt(parsed, start), _excerpt(raw, start)
        self.corrections.append(Correction(call.name, problem, _excerpt(key, 0), *excerpts))


def _rightly_trimmed(parsed: dict[str, Any], raw: dict[str, Any], right: set[str], tool: OfferedTool) -> set[str]:
    """The keys whose values pass the schema as the server trimmed them, and fail it with their padding."""
    trimmed = {key for key in raw.keys() - right if isinstance(raw[key], str) and parsed.get(key) == raw[key].strip()}
    unpadded = raw | {key: parsed[key] for key in right | trimmed}
    if not (trimmed and tool.accepts(exact.dumps(unpadded))):
        return set()
    return {key for key in trimmed if not tool.accepts(exact.dumps(unpadded | {key: raw[key]}))}


def _has_lost_its_indent(parsed: Any, raw: Any) -> bool:
    return isinstance(raw, str) and raw.startswith((" ", "\t")) and parsed == raw.strip()


def _is_whole_and_meant(raw: RawCall) -> bool:
    return raw.may_be_meant and raw.call.end is not End.MISSING


def _as_added(raw: RawCall) -> ToolCall:
    """A call that is not closed counts as whole only if the server has parsed it."""
    return replace(raw.call, arguments="", end=End.MISSING) if raw.is_unclosed else raw.call


def _matched(calls: dict[int, ToolCall], raws: list[RawCall], by: Callable[[ToolCall], Hashable]) -> dict[int, RawCall]:
    """Pairs, in their order, the calls and the raw calls that `by` gives the same key."""
    positions, candidates = defaultdict[Hashable, list[int]](list), defaultdict[Hashable, list[RawCall]](list)
    for n, call in calls.items():
        positions[by(call)].append(n)
    for raw in raws if calls else ():
        candidates[by(raw.call)].append(raw)
    partners: dict[int, RawCall] = {}
    for key, group in positions.items():
        partners |= zip(group, _likeliest(candidates[key], [calls[n] for n in group]), strict=False)
    return partners


def _likeliest(raws: list[RawCall], calls: list[ToolCall]) -> list[RawCall]:
    """As many of `raws` as there are `calls`: those that no prose follows, and then those whose values begin alike."""
    if len(raws) <= len(calls):
        return raws
    known = {start for call in calls for start in _starts(call)}
    ranked = sorted(raws, key=lambda raw: (not raw.may_be_meant, raw.has_prose_after, -len(_starts(raw.call) & known)))
    chosen = set(ranked[: len(calls)])
    return [raw for raw in raws if raw in chosen]


def _starts(call: ToolCall) -> set[tuple[str, bytes]]:
    return {(key, exact.dumps(value)[:16]) for key, value in (values_of(call.arguments) or {}).items()}


def _is_unwrapped(parsed: dict[str, Any], raw: dict[str, Any], shape: Shape) -> bool:
    """DeepSeek's models may put all arguments in one parameter, such as `arguments`, and vLLM takes them out."""
    if len(raw) != 1 or not parsed:
        return False
    [(key, value)] = raw.items()
    return key not in parsed and key not in shape.properties and keeps_the_meaning(parsed, value, shape)


def _as_parsed(key: str, parsed: dict[str, Any]) -> str:
    """Servers forgive spaces and quotes around a key, as in `<parameter="path">`."""
    spellings = (key, key.strip(" \t\"'"), key.strip(), key.lstrip(), key.rstrip())
    return next((spelling for spelling in spellings if spelling in parsed), key)


def _quoted(text: str) -> str:
    """As it stands inside a JSON string."""
    return exact.dumps(text).decode()[1:-1]


def _excerpt(text: str, start: int) -> str:
    end = start + EXCERPT_CHARACTERS
    return f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}"
