"""Forwards a request to the model server. Replies of the known APIs are judged, and all else passes unread."""

import asyncio
from collections.abc import Sequence
from urllib.parse import unquote

from multidict import CIMultiDict
from yarl import URL

from proxy.model_hop import failures, observing, repairing
from proxy.model_hop.capture import Capture
from proxy.model_hop.judging import Context, Judging, policy_of
from proxy.model_hop.raw_text import RawSupport
from proxy.model_hop.schemas import SharedSchemas
from proxy.model_hop.upstream import ModelServer, Prompt
from proxy.resources import Resources
from proxy.telemetry.metrics import ModelSeries
from proxy.transport import headers
from proxy.transport.budget import Share
from proxy.transport.errors import TransportError
from proxy.transport.inbound import Inbound
from proxy.transport.outbound import Client
from shims.apis import APIS, Api
from shims.faults import Fault

_CHAT = APIS["/v1/chat/completions"]  # whose errors serve for paths that belong to no API


class ModelHop:
    def __init__(self, resources: Resources, url: URL, client: Client) -> None:
        settings, log, recorder = resources.settings, resources.log, resources.recorder
        self._server, self._settings = ModelServer(url, client, settings.model_health_path), settings
        self._prefixes = tuple(path for path in settings.model_paths if path.endswith("/"))
        capture = Capture(settings.capture_file, settings.capture_max_bytes, log) if settings.capture_file else None
        if capture:
            recorder.subscribe(capture.save)
        series, share, lane = ModelSeries(resources.metrics), Share(resources.budget), resources.workers.lane("model")
        reads_raw = settings.model_raw == "auto" and settings.model_mode != "observe"
        raw, schemas = RawSupport(url, client, resources.budget) if reads_raw else None, SharedSchemas(resources.budget)
        self._context = Context(
            policy_of(settings),
            url,
            settings.model_replica_header,
            series,
            recorder,
            log,
            share,
            lane,
            capture,
            schemas,
            raw,
        )

    def forwards(self, path: str) -> bool:
        return path.startswith(self._prefixes) or path in self._settings.model_paths

    async def obstacle(self) -> str | None:
        return await self._server.obstacle()

    async def serve(self, inbound: Inbound) -> None:
        path = inbound.path
        api = (APIS.get(path) or APIS.get(unquote(path).rstrip("/"))) if inbound.method == "POST" else None
        if api is None:
            return await self._serve_unjudged(inbound)
        judging = Judging(inbound, api, self._context)
        prompt = Prompt(judging, self._server)
        try:
            with inbound, judging:
                if self._context.policy.mode == "observe":
                    return await observing.carry(judging, prompt, self._server)
                self._context.share.admit()
                await repairing.carry(judging, prompt, self._settings.heartbeat_seconds)
        except (asyncio.CancelledError, ConnectionError):
            judging.count_hang_up()
            raise
        except Exception as error:
            fault = judging.fault_of(error)
            await _fail(inbound, api, fault, judging.count(fault))

    async def _serve_unjudged(self, inbound: Inbound) -> None:
        try:
            with inbound:
                await self._server.pass_through(inbound, inbound.to_relay())
        except TransportError as error:
            fault = failures.of_transport(error)
            await _fail(inbound, _CHAT, fault, [fault])


async def _fail(inbound: Inbound, api: Api, fault: Fault, faults: Sequence[Fault]) -> None:
    if inbound.has_begun:
        return inbound.break_off()
    answer = CIMultiDict({"Content-Type": "application/json"})
    headers.set_verdict(answer, faults)
    return await inbound.send(fault.reason.status, answer, api.error_body(fault))
