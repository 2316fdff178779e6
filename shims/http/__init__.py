"""An HTTP request or answer, or a script's output, to fields and back.

payload    the bytes that a tool wrote
format     JSON, XML, protobuf, JSON Lines or text; one row each in `formats`
document   a payload's fields as its format gave them. A bare body is the one field `result`
envelope   the optional frame around a result, with a status and versions of its own; see `envelope`
framing    whether the tool writes an envelope (expect), the reader wants one added (wrap), or there is none
source     what the settings say about a tool
reader     the format and the versions that the caller wants

    a request   requests ──▶ request_bodies (forms, multipart) ──▶ contracts.planning
    an answer   translation ──▶ enveloped, or bare ──▶ reading (noise, own_fields) ──▶ results (pages, links)
    a stream    streams cuts it, and by_value takes each value the way of an answer

`checking` looks at what is relayed, and `loading` prepares contract files.
"""
