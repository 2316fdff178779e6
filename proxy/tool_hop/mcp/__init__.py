"""An MCP tool's connections and sessions. What its messages mean is in `shims.mcp`.

- A **flow** is one HTTP request of a client, and all that answers it. The answers go to its **caller**.
- A **link** is the way to one replica: a call's list is asked for on the link that the call then takes.
- A **session** is streamable HTTP's, named by `Mcp-Session-Id`. Its **owner** is the one replica that has it.
- A **channel** is the stream of an HTTP+SSE client.

endpoint     serves /tools/NAME, /sse and /messages       shared      what all flows of one tool share
flow         one request: its deadline, count and end     link        the sidecar's own requests, and who is asking
outgoing     what is sent for it                          replicas    asks for lists, and knows which are live
incoming     what becomes of its answers                  history     what lists have declared, and who was shown them
streamable   relays for a tool of streamable HTTP         attempt     one try, and the search for a session's owner
channel      what any client of HTTP+SSE gets             sessions    a client's session, and the loss of its state
bridge       a channel to a tool of streamable HTTP       sse_relay   a channel to a tool of HTTP+SSE
own_client   for `snapshot`, `check --live` and the gate  replies     reads an answer: whole, or event by event
"""
