import click

from proxy.cli.own_listener import ask


@click.command()
def probe() -> None:
    """Exit 0 if the sidecar on QWEN_LISTEN is alive."""
    click.echo(ask("GET", "/healthz", 3, "tool_integration"))
