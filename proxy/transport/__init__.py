"""What both hops need to be a correct HTTP proxy. No other package touches aiohttp.

errors        `TransportError`, the one thing that is raised here
listener      accepting connections; `callers` has one of them
inbound       one caller's request, and the answer to it
outbound      the client that calls tools and the model server, and their answers
connections   that client's connections, direct or through a forward proxy; `protocol` is one of them
loans         one request and its answer, on such a connection
stalls        ending a connection whose other side has stopped reading
tunnel        bytes both ways between two connections, for a WebSocket or a CONNECT
headers       which headers pass
links         where a redirect, a link or a cookie leads
bodies        collecting a body, inflating it, and sending it on
budget        the memory that bodies may take: new work is refused, and work under way waits
descriptors   the file descriptors that are kept for probes
workers       running long work in other processes; `worker` is what runs there

A caller that has gone shows as `asyncio.CancelledError`, or as `ConnectionError` from a write.
"""
