"""Qwen's two dialects.

<tool_call>                                          <tool_call>
{"name": "shell", "arguments": {"command": "ls"}}    <function=shell>
</tool_call>                                         <parameter=command>
                                                     ls
                                                     </parameter>
                                                     </function>
                                                     </tool_call>
"""

from shims.calls.dialects.call_objects import read_call_object
from shims.calls.dialects.grammar import Cursor, Dialect
from shims.calls.dialects.parameters import Key, Parameters

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"


def _rest_of_tag(cursor: Cursor) -> Key:
    word = cursor.word()
    cursor.expect(">")
    return word, None


TAGGED = Parameters(
    key="<parameter=",
    value_end="</parameter>",
    call_end="</function>",
    head=r"<function=[^<>\n]{1,256}+>",
    read_key=_rest_of_tag,
    framed=True,
    unclosed=r"<parameter=|</function>\s*+(?:</?tool_call>|<function=|\Z)",
    takes_json=True,
).dialect(_OPEN, _CLOSE, "<function=", _rest_of_tag)
JSON = Dialect(_OPEN, _CLOSE, "{", read_call_object)
