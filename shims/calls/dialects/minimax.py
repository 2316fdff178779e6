"""MiniMax-M2.

<minimax:tool_call>
<invoke name="shell">
<parameter name="command">ls</parameter>
</invoke>
</minimax:tool_call>
"""

from shims.calls.dialects.parameters import Parameters, attribute

M2 = Parameters(
    key="<parameter name=",
    value_end="</parameter>",
    call_end="</invoke>",
    head=r"<invoke name=[^<>\n]{1,256}+>",
).dialect("<minimax:tool_call>", "</minimax:tool_call>", "<invoke name=", attribute)
