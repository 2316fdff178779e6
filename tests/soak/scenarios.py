"""The traffic, and the tools that it calls."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from proxy.settings import Settings
from tests.shims.apis.replies import FORMS
from tests.soak.exchanges import RIGHT, Passthrough, Reply, Rows, ToolCall
from tests.soak.upstreams import (
    answer_twice,
    at_once,
    close_to_end_the_body,
    close_with_a_length,
    drip,
    hang,
    linger,
    overstate,
    reset,
    stall,
    understate,
)

BROKEN_OFF = "broken_off"  # how a stream, or an answer that is relayed unread, fails once it has begun
GONE = "gone"
PATIENCE_SECONDS = 15
MANY = [f"many{number}" for number in range(32)]


@dataclass(frozen=True)
class Scenario:
    callers: int
    exchange: ToolCall | Reply
    upstream: Callable | None = at_once
    outcomes: str = RIGHT  # those that are allowed, with spaces between
    caller: str = "reads"  # or "reads slowly", "leaves" before the answer, or "leaves midway"
    thinks: bool = True
    pause: float = 0

    @property
    def name(self):
        behaviour = self.upstream.__name__ if self.upstream else "script"
        return f"{self.exchange.series[1]} ({self.exchange.content_type}): {behaviour}, caller {self.caller}"

    @property
    def meets_restarts(self):
        return isinstance(self.exchange, Reply) or self.exchange.name == "restarting"


def settings(steady, restarting, closing, ca_file):
    enveloped = ("STEADY", "FAULTY", "STUCK", "MEDIUM", "LARGE", "RESTARTING")
    bare = ("SECURE", "WATCH", *map(str.upper, MANY))
    return {
        **{f"QWEN_TOOL_{name}_URL": steady.url for name in (*enveloped, *bare, "RELAY")},
        **{f"QWEN_TOOL_{name}_ENVELOPE": "expect" for name in enveloped},
        **{f"QWEN_TOOL_{name}_CONTRACTS_FILE": Path(__file__).with_name("contract.toml") for name in bare},
        "QWEN_TOOL_SECURE_URL": closing.url,
        "QWEN_TOOL_SECURE_CA_FILE": ca_file,
        "QWEN_TOOL_RESTARTING_URL": restarting.url,
        "QWEN_TOOL_LARGE_TIMEOUT_SECONDS": 50,
        "QWEN_TOOL_RELAY_ENVELOPE": "passthrough",
        "QWEN_TOOL_ECHO_COMMAND": "sh -c 'sleep 60 & sleep 1; cat'",
        "QWEN_TOOL_CRASH_COMMAND": "sh -c 'sleep 1; head -c 20; kill -9 $$'",
        "QWEN_TOOL_SLEEP_COMMAND": "sh -c 'sleep 60 & sleep 60'",
        **{f"QWEN_TOOL_{name}_TIMEOUT_SECONDS": PATIENCE_SECONDS for name in ("FAULTY", "STUCK", "RELAY", "SLEEP")},
        "QWEN_MODEL_URL": restarting.url,
        "QWEN_MODEL_IDLE_SECONDS": PATIENCE_SECONDS,
    }


FAULTY, RELAY = ToolCall("faulty"), Passthrough("relay")
WHOLE, STREAMS = Reply("chat", "application/json"), [Reply(api) for api in FORMS]
WATCHES = [
    Rows("watch", 5000, content_type, is_translated)
    for content_type in ("application/x-ndjson", "text/event-stream")
    for is_translated in (True, False)
]
# More than the kernel's buffers take, so that a slow caller is felt.
LONG = 6 << 20
# An answer ends at its stated length, as it does for any client.
TOO_SHORT = "unreachable invalid_json invalid_xml malformed_stream stream_interrupted"

SCENARIOS = [
    Scenario(200, ToolCall("steady")),
    Scenario(50, ToolCall("restarting")),
    Scenario(1, ToolCall("large", Settings().max_body_bytes - 1000), pause=2),
    Scenario(10, ToolCall("medium", 100_000)),
    Scenario(2, ToolCall("medium", 3_000_000), pause=1),
    Scenario(1, ToolCall("large", 5_000_000), pause=1),
    Scenario(1, ToolCall("large", LONG), caller="reads slowly"),
    Scenario(40, FAULTY, drip),
    Scenario(40, FAULTY, hang, "timeout"),
    Scenario(20, FAULTY, stall, "timeout"),
    Scenario(20, FAULTY, reset, "unreachable"),
    Scenario(10, FAULTY, overstate, "unreachable"),
    Scenario(10, FAULTY, understate, TOO_SHORT),
    Scenario(10, FAULTY, answer_twice),
    Scenario(20, FAULTY, hang, GONE, "leaves"),
    Scenario(6, ToolCall("echo", 0), None),
    Scenario(3, ToolCall("crash", 0), None, "tool_failed"),
    Scenario(4, ToolCall("sleep", 0), None, "timeout"),
    Scenario(2, ToolCall("sleep", 0), None, GONE, "leaves"),
    Scenario(40, RELAY, drip),
    Scenario(2, Passthrough("relay", LONG), caller="reads slowly"),
    Scenario(10, RELAY, hang, "timeout"),
    Scenario(10, RELAY, reset, BROKEN_OFF),
    Scenario(10, RELAY, overstate, BROKEN_OFF),
    Scenario(10, RELAY, stall, GONE, "leaves midway"),
    *(
        Scenario(1, Rows("secure", 2_000_000, is_translated=is_translated), close, caller=caller, pause=3)
        for close in (close_with_a_length, close_to_end_the_body)
        for is_translated, caller in [(True, "reads"), (False, "reads"), (False, "reads slowly")]
    ),
    *(Scenario(20, watch, linger) for watch in WATCHES),
    *(Scenario(5, watch, stall, GONE, "leaves midway") for watch in WATCHES),
    *(Scenario(5, watch, reset, BROKEN_OFF) for watch in WATCHES),
    *(Scenario(1, Rows(name, 200_000), pause=2) for name in MANY),
    *(Scenario(1, Rows(name, 20_000, "application/xml"), pause=2) for name in MANY),
    *(Scenario(1, Rows(name, 50_000, is_translated=False), pause=2) for name in MANY),
    Scenario(80, WHOLE),
    Scenario(10, WHOLE, hang, "timeout"),
    Scenario(10, WHOLE, reset, "stream_interrupted"),
    Scenario(10, WHOLE, overstate, "stream_interrupted"),
    Scenario(10, WHOLE, understate, TOO_SHORT),
    Scenario(10, WHOLE, answer_twice),
    Scenario(10, WHOLE, hang, GONE, "leaves"),
    *(Scenario(100, stream, drip) for stream in STREAMS),
    *(Scenario(10, stream, caller="reads slowly") for stream in STREAMS),
    *(Scenario(10, stream, stall, BROKEN_OFF) for stream in STREAMS),
    *(Scenario(10, stream, reset, BROKEN_OFF) for stream in STREAMS),
    *(Scenario(5, stream, overstate, BROKEN_OFF) for stream in STREAMS),
    *(Scenario(5, stream, understate, f"{TOO_SHORT} {BROKEN_OFF}") for stream in STREAMS),
    *(Scenario(10, stream, stall, GONE, "leaves midway") for stream in STREAMS),
]
# For the phase in which one tool has many calls, and answers none.
STUCK, QUICK = Scenario(600, ToolCall("stuck"), hang, "timeout"), Scenario(1, ToolCall("steady"), thinks=False)
# It starts the fork server, which then stays.
FIRST_WORK = Scenario(1, ToolCall("medium", 3_000_000), thinks=False)
