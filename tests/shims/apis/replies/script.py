"""What the three forms share."""

import json
from dataclasses import dataclass, field
from pathlib import Path

TOOLS = json.loads((Path(__file__).parent / "tools.json").read_text())


@dataclass
class Seen:
    """A reply as its client has put it together. Two are equal if an agent would act on them alike."""

    content: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)  # [name, arguments as text]
    finish: str | None = None  # by its name in the chat API
    error: dict | None = None
    verdict: str = ""
    faults: set = field(default_factory=set)
    ids: list = field(default_factory=list, compare=False)
    note: dict | None = field(default=None, compare=False)
    untouched: bool = field(default=False, compare=False)

    @property
    def parsed_calls(self):
        return [[name, json.loads(arguments)] for name, arguments in self.calls]


def chat_fields(case):
    changes = case.get("request", {})
    fields = {"model": "qwen", "tools": TOOLS} | (json.loads(changes) if isinstance(changes, str) else changes)
    return {name: value for name, value in fields.items() if value is not None}


def pieces(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def encode(value):
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def named_event(data):
    return b"event: %b\ndata: %b\n\n" % (data["type"].encode(), encode(data))


def named_events(stream):
    """The data of each event, whose name has to be its type."""
    *events, rest = stream.split(b"\n\n")
    assert rest == b""
    for event in events:
        name, data = event.split(b"\n")
        data = json.loads(data.removeprefix(b"data: "))
        assert name.decode() == f"event: {data['type']}"
        yield data
