"""gpt-oss, whose format is called Harmony. A call is a message whose header names a recipient.

<|start|>assistant<|channel|>commentary to=functions.shell <|constrain|>json<|message|>{"command": "ls"}<|call|>
<|start|>assistant to=functions.shell<|channel|>commentary json<|message|>{"command": "ls"}<|call|>

The prompt ends in <|start|>assistant, so a reply's first message lacks it. Servers often drop <|call|>, which ends
the turn.
"""

from shims.calls.call import ToolCall
from shims.calls.dialects.grammar import TOOL_NAME, Cursor, Dialect, Unreadable

_ROLE, _CHANNEL, _RECIPIENT = "<|start|>assistant", "<|channel|>", "to=functions."
_CONSTRAIN, _MESSAGE, _END = "<|constrain|>", "<|message|>", "<|call|>"
_HEADER = (_CHANNEL, "commentary", "analysis", "final", _CONSTRAIN, "json", "code")  # models mix up their order


def _skip_header(cursor: Cursor) -> None:
    while any(map(cursor.take, _HEADER)):
        pass


def _read_after_channel(cursor: Cursor) -> ToolCall:
    _skip_header(cursor)
    cursor.expect(_RECIPIENT)
    return _read_after_recipient(cursor)


def _read_after_recipient(cursor: Cursor) -> ToolCall:
    cursor.begin(cursor.word(TOOL_NAME))
    _skip_header(cursor)
    cursor.expect(_MESSAGE)
    cursor.certain = True
    if cursor.is_raw and not cursor.cut and cursor.after_space() == len(cursor.text):
        raise Unreadable("it has no arguments")  # and is not cut off: the model itself ended the message
    call = cursor.call_with_json()
    if not call.arguments.endswith("}"):
        raise Unreadable("its arguments are not a JSON object")
    cursor.take_optional("<|end|>")
    return call


AFTER_CHANNEL = Dialect(_CHANNEL, _END, "", _read_after_channel, (_CONSTRAIN, _MESSAGE), before=_ROLE)
AFTER_ROLE = Dialect(f"{_ROLE} {_RECIPIENT}", _END, "", _read_after_recipient)
AFTER_PROMPT = Dialect(_RECIPIENT, _END, "", _read_after_recipient, opens_text=True)
