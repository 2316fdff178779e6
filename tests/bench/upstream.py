"""The tool and the model server behind every contender. Run as a program, with its port."""

import asyncio
import sys

import uvloop
from aiohttp import web

from tests.bench.workloads import ANSWERS, CLOSING, OPENING, TOKENS, TOKENS_PER_SECOND


async def answer(request):
    body = await request.read()
    if len(body) > 50_000 or b'"stream":true' not in body.replace(b" ", b""):
        return web.Response(body=ANSWERS.get(request.path, b"{}"), content_type="application/json")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(OPENING)
    for token in TOKENS:
        await asyncio.sleep(1 if "slowly" in request.query else 1 / TOKENS_PER_SECOND)
        await response.write(token)
    await response.write_eof(CLOSING)
    return response


async def serve(handler):
    server = web.Server(handler, access_log=None, handler_cancellation=True)
    await asyncio.get_running_loop().create_server(server, "127.0.0.1", int(sys.argv[1]), backlog=2048)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(serve(answer))
