"""The client's promises that no hop shows by itself."""

import asyncio
import contextlib
import socket

import pytest
import uvloop
from multidict import CIMultiDict
from yarl import URL

from proxy.transport.errors import Problem, TransportError
from proxy.transport.outbound import Client


async def get(sender, url, method="GET"):
    with await sender.request(method, URL(url), CIMultiDict()) as answer:
        while await answer.read_some():
            pass
    return answer.status


def ports(upstream):
    return [request.client_address[1] for request in upstream.requests]


def test_a_pinned_connection_serves_one_call_at_a_time_and_is_used_again(upstream):
    async def calls():
        async with Client() as client:
            with client.pinned("a") as one, client.pinned("a") as other:
                for connection in (one, other, one, other):
                    await get(connection, upstream.url)
                numbers = [one.number, other.number]
            with client.pinned("a") as again:
                await get(again, upstream.url)
                return [*numbers, again.number]

    first, second, third = uvloop.run(calls())
    one, other, *_ = ports(upstream)
    assert (ports(upstream), one != other) == ([one, other, one, other, one], True)
    assert first == third != second


def test_a_pinned_connection_that_has_closed_sends_nothing_until_it_is_unpinned(upstream):
    upstream.answer(b"", headers={"Connection": "close"})

    async def calls():
        async with Client() as client:
            with client.pinned("a") as connection:
                await get(connection, upstream.url)
                with pytest.raises(TransportError) as raised:
                    await get(connection, upstream.url)
                assert (raised.value.problem, len(upstream.requests)) == (Problem.CONNECTION_CHANGED, 1)
                connection.unpin()
                assert await get(connection, upstream.url) == 200

    uvloop.run(calls())


def test_hanging_up_gets_a_new_connection(upstream):
    async def calls():
        async with Client() as client:
            with client.pinned("a") as connection:
                await get(connection, upstream.url)
                connection.hang_up()
                await get(connection, upstream.url)

    uvloop.run(calls())
    assert len(set(ports(upstream))) == 2


def answer_and_serve_no_more(request):
    """As a server that closes each connection unannounced, at the worst time: when the next request has come."""
    request.reply(b"")
    request.rfile.read(1)
    request.hang_up()


async def post(client, url, is_pinned):
    with client.pinned("a", stays_with_its_replica=False) if is_pinned else contextlib.nullcontext(client) as sender:
        try:
            return await get(sender, url, "POST")
        except TransportError:
            return None


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_server_that_closes_unannounced_loses_one_write_at_most(upstream, is_pinned, monkeypatch):
    monkeypatch.setattr("proxy.transport.connections.KEEP_ALIVE_SECONDS", 60)
    upstream.script = answer_and_serve_no_more

    async def calls():
        async with Client() as client:
            return [await post(client, upstream.url, is_pinned) for _ in range(20)]

    assert uvloop.run(calls()) == [200, None, *[200] * 18]
    assert len(upstream.requests) == 19


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_close_that_is_seen_in_time_loses_no_write(upstream, is_pinned, monkeypatch):
    monkeypatch.setattr("proxy.transport.connections.KEEP_ALIVE_SECONDS", 60)
    upstream.script = lambda request: (request.reply(b""), request.hang_up())

    async def calls():
        async with Client() as client:
            await post(client, upstream.url, is_pinned)
            await asyncio.sleep(0.5)
            upstream.script = answer_and_serve_no_more
            return [await post(client, upstream.url, is_pinned) for _ in range(10)]

    assert uvloop.run(calls()) == [200] * 10


@pytest.mark.parametrize("is_pinned", [False, True])
def test_connections_are_used_again_once_they_last(upstream, is_pinned):
    upstream.script = answer_and_serve_no_more

    async def calls():
        async with Client() as client, asyncio.timeout(30):
            while await post(client, upstream.url, is_pinned):
                pass
            upstream.answer(b"")
            upstream.requests.clear()
            while len(set(ports(upstream))) == len(upstream.requests):
                assert await post(client, upstream.url, is_pinned) == 200
                await asyncio.sleep(0.05)

    uvloop.run(calls())
    assert len(upstream.requests) > 2


def test_a_failed_connection_looks_the_name_up_again(upstream, monkeypatch):
    """Nothing listens on the first address, as when a pod behind a headless Service has gone."""
    addresses = ["127.0.0.2", "127.0.0.1"]

    async def resolve(_resolver, host, port, family):
        place = {"hostname": host, "host": addresses.pop(0), "port": port}
        return [place | {"family": socket.AF_INET, "proto": 0, "flags": socket.AI_NUMERICHOST}]

    monkeypatch.setattr("aiohttp.resolver.DefaultResolver.resolve", resolve)

    async def calls():
        async with Client() as client:
            with pytest.raises(TransportError):
                await get(client, f"http://localhost:{upstream.port}")
            return await get(client, f"http://localhost:{upstream.port}")

    assert uvloop.run(calls()) == 200
