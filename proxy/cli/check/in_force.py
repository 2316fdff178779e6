"""Compares the contract files with those that the sidecar in this pod holds. `--live` tries the files, not those."""

import json
from collections.abc import Iterator

import click

from proxy.cli import own_listener
from proxy.cli.check.round_trips import Trial
from proxy.settings import Settings
from proxy.tool_hop.reloading import digest_of
from shims.faults import Fault, ToolReason

_SECONDS = 5


def stale_contracts(settings: Settings) -> Iterator[Trial]:
    """There are none where no sidecar runs, as in a pipeline."""
    try:
        running = json.loads(own_listener.ask("GET", "/internal/status", _SECONDS, "tools"))["tools"]
        held = {name: tool["contract_digest"] for name, tool in running.items()}
    except (click.ClickException, ValueError, LookupError, TypeError, AttributeError):
        return
    for name, tool in settings.tools.items():
        if name in held and held[name] != (digest := digest_of(tool, settings)):
            message = (
                f"the running sidecar holds the contract {held[name] or '(none)'}, and the files are "
                f"{digest or '(none)'}; it takes a change within five seconds, or else logs contract_refused"
            )
            yield Trial(name, "contract in force", failure=Fault(ToolReason.UNSUPPORTED_VERSION, message))
