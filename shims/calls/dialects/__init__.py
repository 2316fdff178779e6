"""Every dialect. `grammar` defines what one is; `parameters` reads the values that several write between tags."""

import re

from shims.calls.dialects import deepseek, glm, kimi, minimax, qwen
from shims.calls.dialects.grammar import Dialect

__all__ = ["ANY_TAG", "BY_OPENER", "DIALECTS", "Dialect"]

# Dialects that share an opener are tried in this order.
DIALECTS = (
    qwen.TAGGED,
    qwen.JSON,
    glm.GLM,
    minimax.M2,
    deepseek.V3,
    deepseek.V3_2,
    deepseek.V4,
    deepseek.V4_1,
    kimi.K2,
)

BY_OPENER = {
    opener: [dialect for dialect in DIALECTS if opener in dialect.openers]
    for each in DIALECTS
    for opener in each.openers
}

# A server that splits markup wrongly often takes the last bracket for its own.
ANY_TAG = re.compile(
    "|".join(re.escape(tag.rstrip(">")) for each in DIALECTS for tag in (*each.openers, *each.inner, *each.closers))
)
