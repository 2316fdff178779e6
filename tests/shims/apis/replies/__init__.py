"""Scripted model replies, and readers as strict as the strictest client.

- A **case** is a dict: what the server says (`reasoning`, `content`, `calls`, `finish`), perhaps the `raw` text,
  chat fields that change the `request`, and what the client should get (`want`). `cases/` holds tables of them, which
  are model-labelled.
- `chat`, `responses` and `messages` write a case in their API's shape, and read the answer back as a `Seen`.
- `driver` does for an exchange what the shell does.
- `markup` writes calls in each dialect, and `damage` changes one part of a request or reply.
- `captures/` holds bytes recorded from llama-server (llama.cpp build 9222) running a scripted model.
- `recorded` reads the exchanges there that come from vLLM and SGLang, with their raw text.
"""

import tomllib
from pathlib import Path

from shims.apis.commands import BreakOff
from shims.calls import RawText
from tests.shims.apis.replies import chat, messages, responses
from tests.shims.apis.replies.driver import Driver

HERE = Path(__file__).parent
CAPTURES = HERE / "captures"
FORMS = {"chat": chat, "responses": responses, "messages": messages}
CASES = [case for path in sorted(HERE.glob("cases/*.toml")) for case in tomllib.loads(path.read_text())["case"]]
POLICY = {"cut_call": "withhold", "think_tags": "move"}  # that the tables assume
WHOLE = None


def cases_for(form):
    return [case for case in CASES if "capture" not in case and form.can_say(case)]


def exchange(form=chat, case=None, **policy):
    raw = RawText(case["raw"]) if case and "raw" in case else None
    return Driver(form.PATH, form.request(case or {}), raw, **POLICY | policy)


def relay(exchange, chunks):
    return b"".join(map(exchange.feed, chunks)) + exchange.end()


def judge(case, form=chat, size=WHOLE, **policy):
    """What a client sees of `case`, sent whole or in deltas of `size` characters."""
    case = {"finish": "stop"} | case
    judging = exchange(form, case, **policy)
    if size is WHOLE:
        sent = judging.whole(came := form.whole(case))
        seen = form.read_whole(sent)
    else:
        came = b"".join(events := form.events(case, size))
        seen = form.read_stream(sent := relay(judging, events))
        is_noted = judging.verdict != "valid" and judging.outcome != BreakOff()
        assert seen.note == ({"verdict": judging.verdict, "faults": judging.codes} if is_noted else None)
    seen.verdict, seen.faults, seen.untouched = judging.verdict, set(judging.codes), sent == came
    return seen


def judge_every_way(case, form=chat, sizes=(1, 5), **policy):
    """`judge`, having checked that streams give what the whole reply gives."""
    seen = judge(case, form, **policy)
    for size in sizes:
        assert judge(case, form, size, **policy) == seen, f"in deltas of {size}"
    return seen
