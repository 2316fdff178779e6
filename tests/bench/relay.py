"""The yardstick: an aiohttp relay on uvloop that reads nothing. Run as a program, with its port and upstream."""

import sys

import aiohttp
import uvloop
from aiohttp import web

from tests.bench.upstream import serve


async def main(upstream):
    client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar())

    async def relay(request):
        body = await request.read()
        async with client.post(upstream + request.raw_path, data=body, headers=request.headers) as answer:
            if answer.content_length is not None:
                return web.Response(status=answer.status, headers=answer.headers, body=await answer.read())
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            async for piece in answer.content.iter_any():
                await response.write(piece)
            return response

    await serve(relay)


if __name__ == "__main__":
    uvloop.run(main(sys.argv[2]))
