"""Qwen's two dialects.

<tool_call>                                          <tool_call>
{"name": "shell", "arguments": {"command": "ls"}}    <function=shell>
</tool_call>                                         <parameter=command>
                                                     ls
                                                     </parameter>
                                                     </function>
                                                     </tool_call>
"""

import msgspec

from shims.calls.dialects.call_objects import read_call_object
from shims.calls.dialects.grammar import Cursor, Dialect
from shims.calls.dialects.parameters import Key, Parameters
from shims.json import exact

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


def write_json(name: str, arguments: str) -> str:
    """A call as the chat template writes it."""
    return f'{_OPEN}\n{{"name": "{name}", "arguments": {arguments}}}\n{_CLOSE}'


def write_tagged(name: str, arguments: str) -> str:
    """A call as the chat template writes it. `arguments` have to be a JSON object."""
    markup = [f"{_OPEN}\n<function={name}>\n"]
    for key, value in exact.loads(exact.encode(arguments)).items():
        text = value if isinstance(value, str) else msgspec.json.format(exact.dumps(value), indent=0).decode()
        markup.append(f"<parameter={key}>\n{text}\n</parameter>\n")
    return f"{''.join(markup)}</function>\n{_CLOSE}"
