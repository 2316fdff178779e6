"""Carries a model API's requests and replies to the judge and back, in that API's own shapes.

- An **exchange** is one request and its reply, which comes **whole** or as a stream of **events**.
- An **API** is a row of `APIS`: how to read a request, how to write an error, and which adapter takes the reply.
- An **adapter** shows the reply to the judge. It queues events while anything is held, and then **releases** them:
  as the bytes that came if nothing changed, and otherwise **rewritten**.
- Chat replies have **choices**. Responses and Messages replies are a list of **items** (Messages says blocks).
- Two shortcuts change no result: a **mould** knows the next piece of plain text by its bytes, and a **glance** knows a
  healthy whole reply.
- The **history** is the calls of earlier turns, which the request brings back.
"""

from shims.apis import chat, messages, responses
from shims.apis.adapter import Api
from shims.apis.exchange import Exchange
from shims.calls import CutCall, Mode, Policy, ThinkTags

__all__ = ["APIS", "Api", "CutCall", "Exchange", "Mode", "Policy", "ThinkTags"]

APIS: dict[str, Api] = {
    "/v1/chat/completions": chat.API,
    "/v1/responses": responses.API,
    "/v1/messages": messages.API,
}
