"""The sidecar's start-up time and memory."""

import asyncio
import statistics

import aiohttp

from tests.bench import contenders
from tests.bench.workloads import STREAM_REQUEST
from tests.replies import chat

OPEN_STREAMS = 1000


async def measure(upstream):
    """Rows of a name, a figure and its target."""
    starts = []
    for _ in range(5):
        with contenders.sidecar(upstream) as sidecar:
            starts.append(sidecar.seconds_to_start)
    with contenders.sidecar(upstream) as sidecar:
        idle = sidecar.process.memory_info().rss
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
            url = f"http://{sidecar.address}{chat.PATH}?slowly"
            streams = await asyncio.gather(*(client.post(url, data=STREAM_REQUEST) for _ in range(OPEN_STREAMS)))
            for _ in range(3):
                assert all(await asyncio.gather(*(stream.content.readuntil(b"\n\n") for stream in streams)))
            busy = sidecar.process.memory_info().rss
            for stream in streams:
                stream.close()
    return [
        ("seconds from start to ready", statistics.median(starts), 1),
        ("resident MB, idle", idle / 1e6, 80),
        (f"resident MB, {OPEN_STREAMS:,} open streams", busy / 1e6, 200),
    ]
