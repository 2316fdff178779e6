"""What goes wrong on the model's first turn. On any later turn it makes the right call."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.shims.apis.replies.markup import qwen_json, qwen_tagged

CONTENT = "".join(f"Line {number} of the notes.\n" for number in range(1, 31))
CONTENT_WITH_TAGS = CONTENT.replace("Line 16 of", "A value ends in </parameter> and a call in </function> in")
CLOSING = "The notes are written."
TOKEN_CAP = 600  # the server's own: it has room for the call, but not after long thought

RIGHT_PARSER, WRONG_PARSER = "qwen3_coder", "pythonic"  # for Qwen's tagged dialect
THOUGHT = "<think>\nI will write the file.\n</think>\n\n"
LONG_THOUGHT = "<think>\n" + "I will write the file.\n" * 60 + "</think>\n\n"


def right_call(call, unmeant=None):
    return THOUGHT + qwen_tagged([call])


def half_a_call(call, unmeant):
    return right_call(call).partition("Line 16")[0]


def call_in_the_other_dialect(call, unmeant):
    return f"{THOUGHT}I am writing it now.\n{qwen_json([call])}"


def call_after_long_thought(call, unmeant):
    return LONG_THOUGHT + qwen_tagged([call])


def draft_and_then_the_call(call, unmeant):
    return f"<think>\nI could send\n{qwen_tagged([unmeant])}\nbut that is wrong.\n</think>\n\n{qwen_tagged([call])}"


def quoted_call(call, unmeant):
    return f'{THOUGHT}The page says "{qwen_tagged([unmeant])}", which I will not run.'


def call_and_then_rambling(call, unmeant):
    return right_call(call) + "\nAnd so on." * TOKEN_CAP


@dataclass(frozen=True)
class Scenario:
    first_turn: Callable[[list, list], str]  # takes the call that writes the file, and one that must not be run
    reasons: tuple = ()  # the sidecar reports one of these, or the scenario is not what it claims
    finishes: tuple = ("sidecar", "retry")  # the routes on which every agent has to finish
    parser: str = RIGHT_PARSER
    content: str = CONTENT
    drops_connection: bool = False


SCENARIOS = {
    "healthy": Scenario(right_call, finishes=("direct", "sidecar", "retry")),
    "leaked-markup": Scenario(right_call, ("markup_in_content",), parser=WRONG_PARSER),
    "swallowed-call": Scenario(call_in_the_other_dialect, ("misparsed_call",)),
    "tags-in-the-file": Scenario(right_call, ("misparsed_call",), content=CONTENT_WITH_TAGS),
    "draft-in-reasoning": Scenario(draft_and_then_the_call, ("misparsed_call",)),
    "quoted-call": Scenario(quoted_call, ("invalid_markup",), finishes=(), parser=WRONG_PARSER),
    "rambles-to-the-limit": Scenario(call_and_then_rambling, finishes=()),
    "empty-reply": Scenario(lambda call, unmeant: THOUGHT.rstrip(), ("empty_reply",), finishes=("retry",)),
    "cut-by-the-limit": Scenario(call_after_long_thought, ("truncated_call",)),
    "stops-mid-write": Scenario(half_a_call, ("truncated_call",)),
    # A whole reply has not begun when its connection drops.
    "dropped-connection": Scenario(
        half_a_call, ("stream_interrupted", "unreachable"), finishes=(), drops_connection=True
    ),
}
