"""The repair of a call's arguments."""

import ast
import contextlib
import json
import warnings

from tests.shims.apis.replies import CASES, judge, judge_every_way
from tests.strategies import spelled

CHOICES = {"name": ("search", "shell", "write", "now"), "finish": ("tool_calls", "length"), "size": (1000, 9)}


def check(data, name="search", finish="tool_calls", size=1000):
    text = data.decode(errors="ignore")
    seen = judge_every_way({"calls": [[name, text]], "finish": finish}, sizes=[size])
    if finish == "length" or "truncated_call" in seen.faults:
        assert not seen.calls, "a cut-off call is never sent"
        return
    [[_, arguments]] = seen.calls
    if seen.verdict != "repaired":
        assert arguments == text or "argument_syntax" in seen.faults
    if seen.verdict != "invalid":
        assert isinstance(spelled(arguments), tuple), "arguments are an object"
        assert judge({"calls": seen.calls, "finish": finish}).verdict == "valid", "a repair needs no second one"
    if seen.faults == {"argument_syntax"} and isinstance(meant := _as_python_reads(text), dict):
        assert json.loads(arguments) == meant, "a repair keeps the values"


def _as_python_reads(text):
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    with contextlib.suppress(ValueError, SyntaxError, TypeError), warnings.catch_warnings(action="ignore"):
        # JSON has escapes that mean something else to Python, and only Python quotes with an apostrophe.
        return json.loads(json.dumps(ast.literal_eval(text))) if '"' not in text else None


def seeds():
    calls = (call for case in CASES for call in case.get("calls", ()) if call[0] in CHOICES["name"])
    return [(arguments.encode(), {"name": name}) for name, arguments in calls]
