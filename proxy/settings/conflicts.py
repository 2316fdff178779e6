"""Settings that are each valid, but cannot work together."""

import ipaddress
import socket
from collections.abc import Iterator

from yarl import URL

from proxy.settings.fields import LISTENER_VARIABLES, Settings, ToolSettings
from shims.payloads.contracts.versions import Contract

# A variable, what is wrong with it, and the endings of other variables whose own faults would explain it.
Conflict = tuple[str, ...]


def find(settings: Settings) -> Iterator[Conflict]:
    yield from _unknown_version("QWEN_SCHEMA_VERSION", settings.schema_version, settings.contract)
    yield from _loop("QWEN_MODEL_URL", settings.model_url, settings)
    if settings.model_listen and not settings.model_url:
        yield "QWEN_MODEL_LISTEN", "has nothing to forward to; set QWEN_MODEL_URL too", "QWEN_MODEL_URL"
    for tool in settings.tools.values():
        yield from _of_tool(f"QWEN_TOOL_{tool.name.upper()}_", tool, settings)


def _of_tool(prefix: str, tool: ToolSettings, settings: Settings) -> Iterator[Conflict]:
    yield from _loop(f"{prefix}URL", tool.url, settings)
    yield from _unknown_version(f"{prefix}SCHEMA_VERSION", tool.schema_version, tool.contract)
    if tool.url and tool.command:
        yield f"{prefix}COMMAND", f"{prefix}URL is set too; allowed: one of the two"
    if tool.envelope == "passthrough":
        if tool.input_format:
            yield f"{prefix}INPUT_FORMAT", "a passthrough tool's requests are not read; unset one of the two"
        return
    if tool.contract.input.has_changes and not tool.schema_version and (tool.url or tool.command):
        yield (
            f"{prefix}SCHEMA_VERSION",
            "is not set, and the contract changes the input; give the version that the tool reads",
        )
    versions = [version for version in tool.contract.versions if tool.schema_version in (None, version.name)]
    if tool.input_format == "protobuf" and not any(version.input.tool_message for version in versions):
        why = "protobuf needs an input_message for the tool's version, in a contract file"
        yield f"{prefix}INPUT_FORMAT", why, "CONTRACTS_FILE"


def _unknown_version(variable: str, name: str | None, contract: Contract) -> Iterator[Conflict]:
    try:
        contract[name or "v2.1"]
    except ValueError as error:
        yield variable, str(error), "CONTRACTS_FILE"


def _loop(variable: str, url: URL | None, settings: Settings) -> Iterator[Conflict]:
    for name, listener in settings.listeners.items():
        if url and url.port == listener.port and _reaches(str(url.host), listener.host):
            yield variable, f"is this sidecar's own {LISTENER_VARIABLES[name]}; allowed: any other address"


def _reaches(host: str, listener: str) -> bool:
    host, listener = (_numeric(name) for name in (host, listener))
    if listener not in ("0.0.0.0", "::"):
        return host == listener or (host, listener) in (("0.0.0.0", "127.0.0.1"), ("127.0.0.1", "::1"))
    try:  # a listener on every interface has each address that can be bound
        with socket.socket(socket.AF_INET6 if ipaddress.ip_address(host).version == 6 else socket.AF_INET) as probe:
            probe.bind((host, 0))
    except (ValueError, OSError):
        return host == socket.gethostname().lower()
    return True


def _numeric(host: str) -> str:
    return "127.0.0.1" if host.lower().rstrip(".") == "localhost" else host.lower()
