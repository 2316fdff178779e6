import os
import sys
from typing import BinaryIO, cast

import click

_APIS = click.Choice(["chat", "responses", "messages"], case_sensitive=False)
_LOG = click.Path(exists=True, dir_okay=False, allow_dash=True)


@click.command()
@click.argument("logs", nargs=-1, type=_LOG)
@click.option("--request", type=click.File("rb"), help="One request's body, in place of logs.")
@click.option("--response", type=click.File("rb"), help="Its reply: JSON, or the stream as it came.")
@click.option("--line", type=click.IntRange(1), metavar="N", help="Explain the exchange on this line of a log.")
@click.option("--api", type=_APIS, help="For exchanges that do not name their API. By default their shape decides.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def audit(
    logs: tuple[str, ...],
    request: BinaryIO | None,
    response: BinaryIO | None,
    line: int | None,
    api: str | None,
    as_json: bool,
) -> None:
    """Judge stored model replies, and say whose fault each was.

    LOGS, or standard input, hold JSON Lines with a "request" and a "response", as QWEN_CAPTURE_FILE does. Many
    exchanges give a table by model and server version, and a single one is explained. QWEN_* settings apply as they
    do to serve.

    Exits 0 if every reply is valid, 1 if any is not, and 2 if anything could not be read.
    """
    if bool(request) != bool(response) or (request and (logs or line)):
        raise click.UsageError("--request and --response go together, and without LOGS or --line")
    if not request and not logs and sys.stdin.isatty():
        raise click.UsageError("give a log, or --request and --response")
    from proxy.audit.run import Audit
    from proxy.commands.environment import exit_on_bad_settings
    from proxy.model.judging import policy_of
    from proxy.settings import load

    with exit_on_bad_settings():
        run = Audit(policy_of(load(os.environ)), api)
    if request and response:
        run.read_pair(request, response)
    else:
        for path in logs or ("-",):
            with click.open_file(path, "rb") as file:
                run.read_log(cast("BinaryIO", file), line)
    sys.exit(run.finish(as_json=as_json))
