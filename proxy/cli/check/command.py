import json
import os
import sys
from collections import defaultdict
from pathlib import Path

import click

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("files", nargs=-1, type=_FILE)
@click.option("--tool", metavar="NAME", help="The tool that FILES or the recorded calls are of.")
@click.option("--route", metavar="'GET /PATH'", help="The call that FILES answer, for a contract that has routes.")
@click.option("--status", type=click.IntRange(200, 599), default=200, help="The HTTP status that FILES came with.")
@click.option("--har", "recordings", type=_FILE, multiple=True, help="Try the calls in this HAR file, or in several.")
@click.option("--recorded-url", metavar="URL", help="The tool's URL in the recording, if it was another than now.")
@click.option("--live", is_flag=True, help="Send each tool its sample call. With --har, send the recorded reads.")
@click.option("--writes", is_flag=True, help="With --har and --live, also send the calls that are not GET or HEAD.")
@click.option("--allow-new-fields", is_flag=True, help="With --har and --live, report new fields without failing.")
@click.option("--allow-fewer-items", is_flag=True, help="With --har and --live, report cut lists without failing.")
@click.option("--allow-loss", is_flag=True, help="Report the fields that samples lose without failing.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def check(
    files: tuple[Path, ...],
    tool: str | None,
    route: str | None,
    status: int,
    recordings: tuple[Path, ...],
    recorded_url: str | None,
    live: bool,
    writes: bool,
    allow_new_fields: bool,
    allow_fewer_items: bool,
    allow_loss: bool,
    as_json: bool,
) -> None:
    """Validate settings and contracts, and try them on samples and recorded calls.

    Samples are FILES and those that the contracts name. Exits 1 if a sample or a call would fail or lose a field, or
    if a change touches nothing in any sample. Exits 2 for a bad or misspelt setting, and for a file that cannot be
    read. Repairs are reported, and pass.
    """
    import uvloop

    from proxy.cli.check import in_force, report, samples
    from proxy.cli.check.har import proof
    from proxy.cli.check.har.differences import Kind
    from proxy.cli.check.misspellings import misspellings
    from proxy.cli.environment import route_named, tool_named, url_named
    from proxy.settings import SettingsError, load

    if (writes or allow_new_fields or allow_fewer_items) and not (recordings and live):
        raise click.UsageError("--writes, --allow-new-fields and --allow-fewer-items need both --har and --live")
    if recorded_url and not recordings:
        raise click.UsageError("--recorded-url needs --har")
    try:
        settings = load(os.environ)
        if problems := misspellings(settings):
            raise SettingsError(problems)
        owner = tool_named(tool, settings)
        answers: samples.Answers = defaultdict(list)
        trials = samples.offline(settings, files, owner, route_named(route), status, answers)
        outcome = report.Outcome([*trials], allow_loss)
        outcome.warnings += [*settings.warnings, *dict.fromkeys(samples.warnings(settings))]
        if recordings:
            flags = {Kind.NEW_FIELD: allow_new_fields, Kind.FEWER_ITEMS: allow_fewer_items}
            allowed = frozenset(kind for kind, is_given in flags.items() if is_given)
            options = proof.Options(owner if tool else None, url_named(recorded_url), live, writes, allowed)
            outcome.proof = uvloop.run(proof.prove(recordings, settings, options))
            outcome.warnings += outcome.proof.warnings
        elif live:
            outcome.warnings += (skipped := samples.skipped(settings))
            if not (called := [*uvloop.run(samples.live(settings, answers)), *in_force.stale_contracts(settings)]):
                why = "QWEN_TOOL_<NAME>_SAMPLE_ROUTE: no tool has one, or a SAMPLE_INPUT, so --live has nothing to call"
                raise SettingsError([why, *skipped])
            outcome.trials += called
        for found in samples.idle_changes(settings, answers):
            if isinstance(found, str):
                outcome.warnings.append(found)
            else:
                outcome.trials.append(found)
    except SettingsError as error:
        said = json.dumps({"ok": False, "errors": error.problems, "warnings": [], "results": []}) if as_json else error
        click.echo(said, err=not as_json)
        sys.exit(2)
    if as_json:
        click.echo(json.dumps(report.as_json(outcome), indent=2))
    else:
        report.show(outcome, settings)
    sys.exit(0 if outcome.passes else 1)
