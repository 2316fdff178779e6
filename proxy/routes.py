"""What each listener serves, and the checks that every request passes first."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from proxy import operations
from proxy.sidecar import Sidecar
from proxy.tool_hop.messages import CallError
from proxy.transport.inbound import Inbound
from shims.contracts.routes import has_dot_segment
from shims.faults import ToolReason

Operation = tuple[tuple[str, ...], Callable[[Sidecar, Inbound], Awaitable[None]]]

_GET = ("GET", "HEAD")
_HEALTH: dict[str, Operation] = {"/healthz": (_GET, operations.healthz)}
_PROBES = _HEALTH | {"/readyz": (_GET, operations.readyz), "/metrics": (_GET, operations.metrics)}
_INTERNAL: dict[str, Operation] = {
    "/internal/schema_version": (_GET, operations.schema_version),
    "/internal/status": (_GET, operations.status),
    f"{operations.SHAPES}*": (_GET, operations.shapes),
    "/internal/drain_tool_calls": (("POST",), operations.drain_tool_calls),
}
_TOOL_ROUTE = re.compile(r"/(tools|translate)(?:/([^/]*)(.*))?", re.DOTALL)
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?")


@dataclass(frozen=True, slots=True)
class Routes:
    operations: dict[str, Operation]
    tools: bool = False
    model: bool = False


LISTENERS = {
    "local": Routes(_PROBES | _INTERNAL, tools=True, model=True),
    "metrics": Routes(_PROBES),
    "model": Routes(_HEALTH, model=True),
    "proxy": Routes(_HEALTH),  # for a request with only a path; `forward_proxy` serves the rest
}


async def handle(sidecar: Sidecar, routes: Routes, inbound: Inbound) -> None:
    hop, answering = _route(sidecar, routes, inbound)
    if hop is None:
        return await answering
    sidecar.drain.enter(hop)
    try:
        return await answering
    finally:
        sidecar.drain.leave(hop)


def _route(sidecar: Sidecar, routes: Routes, inbound: Inbound) -> tuple[str | None, Awaitable[None]]:
    """The hop that a request is in flight on, if any, and what answers it."""
    path, model_hop = inbound.path, sidecar.model_hop
    tool = _TOOL_ROUTE.fullmatch(path) if routes.tools else None
    refusal = refusal_of(inbound, is_private=bool(tool) or (routes.tools and path.startswith("/internal/")))
    if tool:
        return "tool", sidecar.tool_hop.serve(inbound, tool[1], tool[2] or "", tool[3] or "", refusal)
    if refusal:
        return None, refuse(inbound, refusal.status, refusal.message)
    if listed := routes.operations.get(path) or routes.operations.get(f"{path.rpartition('/')[0]}/*"):
        methods, operation = listed
        if inbound.method in methods:
            return None, operation(sidecar, inbound)
        return None, refuse(inbound, 405, f"this route takes {methods[0]}", Allow=", ".join(methods))
    if routes.model and model_hop and model_hop.forwards(path):
        return "model", model_hop.serve(inbound)
    return None, refuse(inbound, 404, "this listener has no such route")


def refusal_of(inbound: Inbound, *, is_private: bool) -> CallError | None:
    if has_dot_segment(inbound.path):
        return CallError(ToolReason.BAD_REQUEST, "the path has a dot segment", 400)
    if is_private and "Origin" in inbound.headers and not _is_websocket_library(inbound):
        # A page in a browser that can reach the pod, as by port-forward.
        return CallError(ToolReason.BAD_REQUEST, "requests with an Origin header are refused", 403)
    return None


def _is_websocket_library(inbound: Inbound) -> bool:
    """Some give the address that they connect to as their Origin, which no page from elsewhere can do."""
    host = inbound.headers.get("Host", "")
    return inbound.wants_websocket and inbound.headers["Origin"] == f"http://{host}" and bool(_LOOPBACK.fullmatch(host))


async def refuse(inbound: Inbound, status: int, message: str, **headers: str) -> None:
    if status >= 500:
        error = {"message": message, "type": "server_error", "code": "not_relayed"}
    else:
        code = "not_found" if status == 404 else "bad_request"
        error = {"message": message, "type": "invalid_request_error", "code": code}
    await inbound.send_json(status, {"error": error}, **headers)
