"""The phases of a soak: a stuck tool, a warm-up, and the load."""

import asyncio
import multiprocessing
import random
import resource
import secrets
import statistics
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import aiohttp

from tests.harness import Sidecar
from tests.soak import gauges
from tests.soak.callers import WHILE_RESTARTING, Callers, Ledger
from tests.soak.scenarios import QUICK, SCENARIOS, STUCK, settings
from tests.soak.upstreams import Upstream

WARM_UP_SECONDS = 12
RESTART_EVERY_SECONDS = 20
SETTLE_SECONDS = 4  # for idle connections to upstreams to close


@dataclass
class Record:
    ledger: Ledger
    counted: Counter
    resources: tuple[dict, dict]  # before and after
    megabytes: tuple[float, float, float]  # at the start, after the warm-up, and at the end
    quick_seconds: tuple[float, float]  # alone, and beside the stuck tool
    probes: list[float]
    in_flight: list[int]
    logs: list[dict]


async def soak(seconds, launcher=()):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))
    tickets = {}
    steady, restarting = Upstream(tickets), Upstream(tickets)
    await asyncio.gather(steady.start(), restarting.start())
    with Sidecar(launcher, **settings(steady, restarting), **{gauges.MARK: secrets.token_hex(8)}) as sidecar:
        before, cold = await _at_rest(sidecar)
        async with _session(sidecar) as session:
            callers = Callers(session, tickets, restarting)
            quick_seconds = await _quick_call_seconds(callers), await _beside_a_stuck_tool(callers)
            await _load(callers, WARM_UP_SECONDS)
            _, warm = await _at_rest(sidecar)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as watcher:
                watching = asyncio.wrap_future(watcher.submit(gauges.watch, sidecar.address, seconds))
                watched, *_ = await asyncio.gather(watching, _load(callers, seconds), _restart(restarting, seconds))
        after, last = await _at_rest(sidecar)
        counted = gauges.verdicts(sidecar)
    steady.stop()
    restarting.stop()
    return Record(callers.ledger, counted, (before, after), (cold, warm, last), quick_seconds, *watched, sidecar.logs)


def _session(sidecar):
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=60)
    return aiohttp.ClientSession(sidecar.url, connector=connector, timeout=timeout)


async def _at_rest(sidecar):
    await asyncio.sleep(SETTLE_SECONDS)
    return gauges.resources(sidecar), gauges.megabytes(sidecar)


async def _quick_call_seconds(callers):
    times = []
    for _ in range(50):
        started = time.monotonic()
        await callers.call(QUICK)
        times.append(time.monotonic() - started)
    return statistics.median(times)


async def _beside_a_stuck_tool(callers):
    stuck = asyncio.gather(*(callers.call(STUCK) for _ in range(STUCK.callers)))
    await asyncio.sleep(2)
    seconds = await _quick_call_seconds(callers)
    outlasted = stuck.done()  # then the quick calls had waited for them
    await stuck
    return float("inf") if outlasted else seconds


async def _load(callers, seconds):
    async def repeat(scenario):
        await asyncio.sleep(random.uniform(0, 2))
        while time.monotonic() < end:
            outcome = await callers.call(scenario)
            await asyncio.sleep(scenario.pause + random.random() * (outcome in WHILE_RESTARTING))

    end = time.monotonic() + seconds
    await asyncio.gather(*(repeat(scenario) for scenario in SCENARIOS for _ in range(scenario.callers)))


async def _restart(upstream, seconds):
    for _ in range(max(1, seconds // RESTART_EVERY_SECONDS)):
        await asyncio.sleep(min(seconds, RESTART_EVERY_SECONDS) - 1)
        upstream.stop()
        await asyncio.sleep(0.5)
        await upstream.start()
