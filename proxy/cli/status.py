"""`qwen-sidecar status`: what the sidecar in this pod has seen since it started."""

import contextlib
import time
from collections.abc import Mapping
from typing import Any

import click
import orjson
from rich.console import Console
from rich.table import Table
from rich.text import Text

from proxy.cli.files import printable
from proxy.cli.own_listener import ask

WATCH_SECONDS = 2

_PIPE_WIDTH = 400  # without a terminal, as under a plain `kubectl exec`, no row is wrapped
_OF_A_ROUTE = {"status": "its calls have begun to fail", "retyped": "its answers have another format"}


@click.command()
@click.option("--watch", is_flag=True, help=f"Show it again every {WATCH_SECONDS} seconds, until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print all of /internal/status, on one line each time.")
def status(watch: bool, as_json: bool) -> None:
    """Show each tool's calls, 4xx, versions, faults, drift and contract.

    It asks the sidecar on QWEN_LISTEN, so run it in that container, as with kubectl exec.
    """
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            answer = ask("GET", "/internal/status", 5, "not_ready_because")
            if as_json:
                click.echo(answer)
            else:
                if watch:
                    console.clear()
                _show(orjson.loads(answer), console)
            if not watch:
                return
            time.sleep(WATCH_SECONDS)


def _show(report: dict[str, Any], console: Console) -> None:
    state = "ready" if report["ready"] else f"not ready ({report['not_ready_because']})"
    console.print(f"qwen-sidecar {report['version']}: {state}, {sum(report['in_flight'].values())} in flight")
    if report["contract_refused"]:
        console.print("The contract files are refused, and the last good ones serve: see the log.", style="red")
    table = Table("TOOL", "CALLS", "VERSIONS SEEN", "FAULTS", "DRIFT", "4XX", "CONTRACT", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for name, tool in report["tools"].items():
        calls = str(sum(tool["calls"].values()))
        counts = (_counts(tool[key]) for key in ("versions_seen", "faults", "shape_changes"))
        table.add_row(*map(Text, (name, calls, *counts, _share(tool["share_of_4xx"]), _contract(tool))))
    console.print(table if table.rows else "No tool is declared.")
    for name, tool in report["tools"].items():
        for drift in tool["drift"]:
            what = f"{drift['path']} is {drift['kind']}" if drift["path"] else _OF_A_ROUTE[drift["kind"]]
            console.print(printable(f"Drift in {name}, {drift['route'] or 'any call'}: {what}"), style="yellow")
        if tool["shape_changes"].get("list"):
            console.print(f"Drift in {name}: its list of tools has changed since start-up; see the log", style="yellow")
    if model := report["model"]:
        console.print(f"Model replies: {_counts(model['replies'])}. Faults: {_counts(model['faults'])}")


def _counts(counts: Mapping[str, int]) -> str:
    """The commonest first."""
    return ", ".join(f"{name} ({counts[name]})" for name in sorted(counts, key=lambda name: -counts[name])) or "-"


def _share(share: float | None) -> str:
    """A few among many do not show as none."""
    return "-" if share is None else "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def _contract(tool: dict[str, Any]) -> str:
    digest = tool["contract_digest"]
    return ", ".join(tool["versions"]) + (f" [{digest[:12]}]" if digest else "") or "-"
