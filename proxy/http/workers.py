"""Runs work on a large body off the event loop, so that probes and other requests are still answered."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

LARGE_BYTES = 4 << 20

# Work on a body takes several times its size, so the largest go one at a time, and in a queue of their own.
_LARGE, _MEDIUM = ThreadPoolExecutor(1, "large"), ThreadPoolExecutor(2, "medium")


async def run(work: Callable[[], T], size: int, inline_below: int) -> T:
    if size < inline_below:
        return work()
    return await asyncio.get_running_loop().run_in_executor(_LARGE if size > LARGE_BYTES else _MEDIUM, work)
