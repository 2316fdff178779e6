import sys

import click
import orjson

from proxy.cli.own_listener import ask


@click.command()
def drain() -> None:
    """Drain the sidecar on QWEN_LISTEN, as a preStop hook does."""
    answer = ask("POST", "/internal/drain_tool_calls", None, "drained")
    click.echo(answer)
    sys.exit(0 if orjson.loads(answer)["drained"] else 1)
