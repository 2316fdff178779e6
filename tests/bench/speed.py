"""CPU, throughput and latency of each contender, in alternating rounds so that all meet the same machine."""

import asyncio
import itertools
import statistics
import time
from collections import defaultdict

import aiohttp

from tests.bench.contenders import KEY, OURS
from tests.bench.workload import NAME_HEADER

HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}
_CALLS = itertools.count()


async def _load(client, contender, work, callers, seconds):
    """Each caller asks again as soon as it has its answer. Returns every request's latency."""
    latencies, deadline = [], time.perf_counter() + seconds
    checks = {OURS: work.is_right_translated} | {other.name: other.is_right for other in work.rivals}
    is_right = checks.get(contender.name) or work.is_right

    async def caller(number):
        await asyncio.sleep(number * 0.0004)  # so that streams do not tick together
        while (started := time.perf_counter()) < deadline:
            path = work.path.format(call=next(_CALLS))
            async with client.post(f"http://{contender.address}{path}", data=work.request) as response:
                body = await response.read()
            latencies.append(time.perf_counter() - started)
            assert response.status == 200, f"{contender.name}, {work.name}: HTTP {response.status} {body[:300]}"
            assert is_right(body), f"{contender.name}, {work.name}: wrong answer {body[:300]}"
            if contender.name == OURS and work.operations == 1:
                assert response.headers.get("X-Qwen-Verdict", "valid") == "valid", response.headers

    await asyncio.gather(*map(caller, range(callers)))
    return latencies


async def _round(client, contender, work, seconds):
    cpu, started = contender.cpu_seconds(), time.perf_counter()
    operations = work.operations * len(await _load(client, contender, work, work.callers, seconds))
    cpu, elapsed = contender.cpu_seconds() - cpu, time.perf_counter() - started
    alone = await _load(client, contender, work, 1, seconds / 3) if work.operations == 1 else []
    return cpu / operations, operations / elapsed, alone


async def measure(work, contenders, rounds, seconds):
    """By contender: the medians over rounds, and the latency of one caller alone."""
    taken, headers = defaultdict(list), {**HEADERS, **work.headers, NAME_HEADER: work.name}
    async with aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0)) as client:
        for contender in contenders:
            await _load(client, contender, work, 2, 0.3 if work.operations == 1 else 0)
        for number in range(rounds if work.operations == 1 else max(2, rounds // 3)):  # a stream takes seconds
            for contender in contenders[:: 1 if number % 2 else -1]:
                taken[contender.name].append(await _round(client, contender, work, seconds))
    return {contender.name: _summary(taken[contender.name]) for contender in contenders}


def _summary(rounds):
    cpu, rates, latencies = zip(*rounds, strict=True)
    alone = sorted(latency for each in latencies for latency in each)
    percentiles = {name: alone[int(len(alone) * share)] for name, share in (("p50", 0.5), ("p99", 0.99)) if alone}
    return {"cpu": statistics.median(cpu), "rounds": cpu, "rate": statistics.median(rates), **percentiles}
