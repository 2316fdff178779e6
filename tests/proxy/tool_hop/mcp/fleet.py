"""Scripted replicas behind one address, as a script for `Upstream`, and a client for them. Neither uses an SDK."""

import contextlib
import http.client
import itertools
import json
import queue
import socket
import time
import uuid
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from shims import sse
from tests.harness import call
from tests.shims.mcp.releases import LISTS, RESULTS

SESSION, LEGACY, MODERN = "Mcp-Session-Id", "2025-11-25", "2026-07-28"


def written(message):
    """In a spelling that the sidecar would not give back."""
    return json.dumps({"jsonrpc": "2.0"} | message, separators=(" , ", " : ")).encode()


def event(message, more=b""):
    return b"%bevent: message\r\ndata: %b\r\n\r\n" % (more, written(message))


def result_of(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}], "structuredContent": value}


@dataclass
class Replica:
    version: str
    sessions: set = field(default_factory=set)
    streams: dict = field(default_factory=dict)  # a queue of events for each, by its key


class Fleet:
    """Replicas take connections in turn. `on[method]` is a function that answers in the place of a replica."""

    def __init__(self):
        self.sessions = self.streams = self.by_request = False
        self.page, self.lists, self.on = 100, LISTS, {}
        self.requests, self.ran = [], []
        self._connections, self.replicas = {}, []
        self.replace("old")

    def replace(self, *versions):
        for replica in self.replicas:
            for stream in list(replica.streams.values()):
                stream.put(None)
        self.replicas = [Replica(version) for version in versions]
        self._turns = itertools.cycle(self.replicas)
        self.hang_up()

    def hang_up(self):
        """Returns when the sidecar has closed its end of each connection too."""
        connections, self._connections = self._connections, {}
        for connection in connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + 5
        while any(connection.fileno() >= 0 for connection in connections) and time.monotonic() < deadline:
            time.sleep(0.002)

    def announce(self, message):
        streams = [stream for replica in self.replicas for stream in replica.streams.values()]
        for stream in streams:
            stream.put(event(message))
        return len(streams)

    @property
    def methods(self):
        return [request.message.get("method", request.command) for request in self.requests]

    @property
    def harm(self):
        """The purges that were real."""
        flags = {"old": "dry_run", "new": "simulate"}
        return sum(name == "purge" and not given.get(flags[version]) for version, name, given in self.ran)

    def __call__(self, request):
        if self.by_request or request.connection not in self._connections:
            self._connections[request.connection] = next(self._turns)
        request.replica = self._connections[request.connection]
        request.message = {}
        with contextlib.suppress(ValueError):
            request.message = json.loads(request.body) if request.body.startswith(b"{") else {}
        self.requests.append(Seen(request.command, request.headers, request.body, request.message, request.connection))
        return self.on.get(request.message.get("method", request.command), self.serve)(request)

    def serve(self, request):
        replica, message, url = request.replica, request.message, urlsplit(request.path)
        session, headers = request.headers.get(SESSION), {}
        if url.path.endswith("/sse"):
            key = uuid.uuid4().hex
            return self._listen(request, key, b"event: endpoint\ndata: post?key=%b\n\n" % key.encode())
        if url.path.endswith("/post"):
            stream = replica.streams.get(parse_qs(url.query)["key"][0])
            request.reply(b"", 202 if stream else 404)
            return stream.put(event(self.response(request))) if stream and "id" in message else None
        if self.sessions and message.get("method") == "initialize":
            headers[SESSION] = uuid.uuid4().hex
            replica.sessions.add(headers[SESSION])
        elif self.sessions and session not in replica.sessions:
            return request.reply(b"no such session", 404 if session else 400, "text/plain")
        elif session:
            headers[SESSION] = session
        if request.command == "GET":
            return self._listen(request, uuid.uuid4().hex, b": open\n\n")
        if request.command == "DELETE":
            replica.sessions.discard(session)
        if "id" not in message or "method" not in message:
            return request.reply(b"", 202)
        if self.streams:
            return request.stream([event(self.response(request))], headers=headers)
        return request.reply(written(self.response(request)), headers=headers)

    def _listen(self, request, key, opening):
        stream = request.replica.streams[key] = queue.SimpleQueue()
        del self._connections[request.connection]
        request.stream(itertools.chain([opening], iter(stream.get, None)))
        request.hang_up()

    def response(self, request):
        message, version = request.message, request.replica.version
        params, result = message.get("params", {}), {}
        if message["method"] == "initialize":
            result = {"protocolVersion": params["protocolVersion"], "capabilities": {}, "serverInfo": {"name": "fleet"}}
        elif message["method"] == "tools/list":
            tools, end = self.lists[version], int(params.get("cursor", 0)) + self.page
            result = {"tools": tools[end - self.page : end]} | ({"nextCursor": str(end)} if tools[end:] else {})
        elif message["method"] == "tools/call":
            self.ran.append((version, params["name"], params["arguments"]))
            result = result_of(RESULTS.get(version, {}).get(params["name"], params["arguments"]))
        return {"id": message["id"], "result": result}


@dataclass
class Seen:
    command: str
    headers: object
    body: bytes
    message: dict
    connection: socket.socket


class Stream:
    """An answer that is read as it comes."""

    def __init__(self, address, method, path, body=None, headers=None):
        self._connection = http.client.HTTPConnection(address, timeout=100)
        self._connection.request(method, path, body, headers or {})
        self._response = self._connection.getresponse()
        self.status, self._splitter, self._events = self._response.status, sse.Splitter(), []

    def data(self):
        """Of the next event that has any; None at the end."""
        while not self._events:
            if not (chunk := self._response.read1()):
                return None
            self._events += filter(None, map(sse.data_of, self._splitter.feed(chunk)))
        return self._events.pop(0)

    def message(self):
        return json.loads(self.data())

    def close(self):
        self._connection.close()
        self._response.close()


class Client:
    """Speaks streamable HTTP, or HTTP+SSE with `over_sse`."""

    def __init__(self, address, path, over_sse=False, headers=None):
        self.address, self.path, self.stream, self._ids = address, path, None, itertools.count(1)
        self.headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        self.headers |= headers or {}
        if over_sse:
            self.stream = Stream(address, "GET", f"{path}/sse", headers=self.headers)
            self.path = self.stream.data().decode()

    def greet(self):
        agreed = self.ask("initialize", {"protocolVersion": LEGACY, "capabilities": {}})["result"]["protocolVersion"]
        self.headers |= {} if self.stream else {"MCP-Protocol-Version": agreed}
        assert self.post({"method": "notifications/initialized"}).status == 202
        return self

    def post(self, message, headers=None):
        body = message if isinstance(message, bytes) else written(message)
        self.last = call(self.address, "POST", self.path, body, self.headers | (headers or {}))
        if given := self.last.headers.get(SESSION):
            assert self.headers.setdefault(SESSION, given) == given
        return self.last

    def ask(self, method, params=None, headers=None):
        id = next(self._ids)
        answer = self.post({"id": id, "method": method, "params": params or {}}, headers)
        assert answer.status == (202 if self.stream else 200), answer.body
        if self.stream:
            response = self.stream.message()
        elif answer.headers["Content-Type"] == "text/event-stream":
            response = json.loads([*filter(None, map(sse.data_of, sse.Splitter().feed(answer.body)))][-1])
        else:
            response = answer.json
        assert response["id"] == id
        return response

    def call(self, name, **arguments):
        """The structured result, or an error's text."""
        result = self.ask("tools/call", {"name": name, "arguments": arguments})["result"]
        return result["content"][0]["text"] if result.get("isError") else result["structuredContent"]

    def listen(self, **headers):
        return Stream(self.address, "GET", self.path, headers=self.headers | headers)
