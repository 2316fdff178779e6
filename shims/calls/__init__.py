"""Judges what a model said, whichever API carried it and whichever family wrote it.

- An **offer** is what a request allows: its tools, its tool choice and its token cap.
- A **call** is a tool's name and the JSON text of its arguments. The server **parsed** it, or it was **recovered**
  from **markup** that the server left in text. A **dialect** is one family's way to write markup.
- **Content** is the text for the user, and **reasoning** the text that leads up to it. Text is **held** while it is
  not yet known what to send for it.
- Text with no `<` is **plain** while nothing is held. It goes out as it came, and takes a **lane** past the readers.
- A reply is **cut** when something other than the model ended it. A call is **cut off** when its end may be
  missing. It is then **rejected** (sent with arguments that cannot pass) or **withheld**, and never completed.
- The **judge** of a choice takes its text as it comes, and **settles** calls and finish reason once, at the end.

    text ──▶ think ──▶ document ──▶ scanner (quoting, dialects) ──▶ recovery ──▶ text to send
                                                                       │
    parsed calls ──────────────────────────────────────────────────────┴──▶ checks (syntax, conversion) ──▶ calls
"""

from shims.calls.call import Call, End, Lane
from shims.calls.glance import Plain, is_healthy
from shims.calls.judge import LENGTH, STOP, TOOL_CALLS, Judge
from shims.calls.offer import Offer
from shims.calls.policy import CutCall, Mode, Policy, ThinkTags
from shims.calls.prose import Text

__all__ = [
    "LENGTH",
    "STOP",
    "TOOL_CALLS",
    "Call",
    "CutCall",
    "End",
    "Judge",
    "Lane",
    "Mode",
    "Offer",
    "Plain",
    "Policy",
    "Text",
    "ThinkTags",
    "is_healthy",
]
