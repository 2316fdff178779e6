"""Forwards a request to the model server. Replies of the known APIs are judged, and all else passes unread."""

import asyncio
import contextlib
from urllib.parse import unquote

from aiohttp import ClientResponse, ClientSession, StreamReader
from multidict import CIMultiDict
from yarl import URL

from proxy.http import bodies, headers, outbound
from proxy.http.bodies import EncodingError, OverloadedError, TooLargeError
from proxy.http.headers import Headers
from proxy.http.inbound import Inbound, SlowUploadError
from proxy.model.capture import Capture
from proxy.model.reply import Context, Reply, UpstreamError, transport_fault
from proxy.settings import Settings
from proxy.telemetry.logs import Log
from proxy.telemetry.metrics import Metrics, ModelSeries
from proxy.telemetry.recorder import Recorder
from shims.apis import APIS, Policy
from shims.faults import Fault, ModelReason

HEALTH_SECONDS = 3

_CHAT = APIS["/v1/chat/completions"]
_REASONS = {
    TooLargeError: ModelReason.REQUEST_TOO_LARGE,
    SlowUploadError: ModelReason.BAD_REQUEST,
    OverloadedError: ModelReason.OVERLOADED,
}


def policy_of(settings: Settings) -> Policy:
    return Policy(settings.model_mode, settings.cut_call, settings.think_tags, settings.max_body_bytes)


class ModelHop:
    def __init__(
        self, settings: Settings, url: URL, client: ClientSession, metrics: Metrics, recorder: Recorder, log: Log
    ) -> None:
        self._url, self._client, self._settings, self._log = url, client, settings, log
        self._prefixes = tuple(path for path in settings.model_paths if path.endswith("/"))
        capture = Capture(settings.capture_file, settings.capture_max_bytes, log) if settings.capture_file else None
        self._context = Context(
            policy_of(settings), settings.heartbeat_seconds, ModelSeries(metrics), recorder, capture
        )

    def forwards(self, path: str) -> bool:
        return path.startswith(self._prefixes) or path in self._settings.model_paths

    async def obstacle(self) -> str | None:
        """Why the model server fails its health check, if it does."""
        url = URL(f"{self._url}{self._settings.model_health_path}", encoded=True)
        try:
            async with asyncio.timeout(HEALTH_SECONDS), self._client.get(url, allow_redirects=False) as response:
                return None if response.ok else f"the model server's health check answered HTTP {response.status}"
        except outbound.TRANSPORT_ERRORS as error:
            return f"the model server cannot be reached: {outbound.describe(error)}"

    async def serve(self, inbound: Inbound, path: str) -> None:
        api = (APIS.get(path) or APIS.get(unquote(path).rstrip("/"))) if inbound.request.method == "POST" else None
        if api is None:
            return await self._pass_through(inbound)
        reply = Reply(inbound, api, self._context)
        try:
            await self._exchange(inbound, reply)
        except (asyncio.CancelledError, ConnectionError):
            reply.abandon()
            raise
        except UpstreamError as error:
            await reply.fail(error.fault)
        except (TooLargeError, SlowUploadError, OverloadedError) as error:
            await reply.fail(Fault(_REASONS[type(error)], str(error)))
        except Exception as error:
            self._log.internal_error(error)
            await reply.fail(Fault(ModelReason.UPSTREAM_ERROR, "the sidecar itself failed; its log says where"))

    async def _exchange(self, inbound: Inbound, reply: Reply) -> None:
        forwarded = self._headers(inbound)
        headers.accept_only_readable_encodings(forwarded)
        body = text = await inbound.read()
        with contextlib.suppress(EncodingError):  # then it cannot be parsed either, and the server says why
            text = await bodies.inflated(body, forwarded.get("Content-Encoding"), inbound.hold)
        exchange = await reply.open(text)
        if exchange.request is not text:
            body = exchange.request
            headers.forget_the_bytes(forwarded)
        async with await self._send(inbound, forwarded, body) as response:
            await reply.carry(response)

    async def _pass_through(self, inbound: Inbound) -> None:
        try:
            async with await self._send(inbound, self._headers(inbound), await inbound.body_stream()) as response:
                await inbound.relay(response.status, headers.end_to_end(response.headers), response.content)
        except UpstreamError as error:
            answer = CIMultiDict({"Content-Type": "application/json"})
            await inbound.send(error.fault.reason.status, answer, _CHAT.error_body(error.fault))

    def _headers(self, inbound: Inbound) -> Headers:
        forwarded = headers.end_to_end(inbound.request.headers)
        forwarded["X-Forwarded-For"] = ", ".join(
            [*forwarded.getall("X-Forwarded-For", ()), str(inbound.request.remote)]
        )
        return forwarded

    async def _send(self, inbound: Inbound, forwarded: Headers, body: bytes | StreamReader | None) -> ClientResponse:
        request = inbound.request
        url = outbound.joined(self._url, request.rel_url.raw_path, request.rel_url.raw_query_string)
        try:
            return await self._client.request(request.method, url, headers=forwarded, data=body, allow_redirects=False)
        except outbound.TRANSPORT_ERRORS as error:
            raise UpstreamError(transport_fault(error, ModelReason.UNREACHABLE)) from None
