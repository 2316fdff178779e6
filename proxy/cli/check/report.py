"""The result of a check, for a pipeline and for a person."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from proxy.cli.check.har import table
from proxy.cli.check.har.proof import Proof
from proxy.cli.check.round_trips import Trial
from proxy.cli.files import printable
from proxy.settings import Settings
from shims.faults import Fault, ToolReason, Verdict, codes_of, verdict_of
from shims.http.formats import READER_FORMATS

_PIPE_WIDTH = 240


@dataclass(slots=True)
class Outcome:
    trials: list[Trial]
    allows_loss: bool
    warnings: list[str] = field(default_factory=list)
    proof: Proof | None = None  # of recorded calls

    @property
    def passes(self) -> bool:
        faults = [fault for trial in self.trials for fault in _faults(trial)]
        is_lossy = any(fault.reason is ToolReason.FIELD_DROPPED for fault in faults)
        is_sound = verdict_of(faults) in (Verdict.VALID, Verdict.REPAIRED) and (self.allows_loss or not is_lossy)
        return is_sound and (self.proof is None or self.proof.passes)


def as_json(outcome: Outcome) -> dict[str, Any]:
    whole = {"ok": outcome.passes, "errors": [], "warnings": outcome.warnings, "results": [*_rows(outcome.trials)]}
    return whole | (table.as_json(outcome.proof) if outcome.proof else {})


def show(outcome: Outcome, settings: Settings) -> None:
    click.echo(_heading(settings))
    for warning in outcome.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else _PIPE_WIDTH
    if outcome.trials:
        _show_trials(outcome.trials, console)
    if outcome.proof:
        table.show(outcome.proof, console)
    if not outcome.passes and replace(outcome, allows_loss=True).passes:
        click.echo("Only dropped fields fail this check. If they are dropped on purpose, add --allow-loss.")
    if outcome.trials or outcome.proof:
        click.echo("Passed." if outcome.passes else "Failed.")


def _heading(settings: Settings) -> str:
    text = f"Settings are valid. Tools: {', '.join(settings.tools) or 'none'}."
    if settings.tools and all(tool.envelope in ("none", "mcp") for tool in settings.tools.values()):
        return text  # the envelope's versions would only confuse
    return f"{text} Versions: {', '.join(version.name for version in settings.envelopes.versions)}."


def _rows(trials: Sequence[Trial]) -> Iterator[dict[str, Any]]:
    for trial in trials:
        cells = [(version, name, faults) for version, row in trial.faults.items() for name, faults in row.items()]
        for version, name, faults in cells or [("", "", tuple(_faults(trial)))]:
            yield {
                "tool": trial.tool,
                "sample": trial.sample,
                "written_as": trial.written_as or None,
                "version": version or None,
                "format": name or None,
                "verdict": verdict_of(faults).value,
                "faults": [{"reason": fault.reason.code, "message": fault.message} for fault in faults],
            }


def _show_trials(trials: Sequence[Trial], console: Console) -> None:
    tried = {name for trial in trials for row in trial.faults.values() for name in row}
    formats = [name for name in READER_FORMATS if name in tried] or ["result"]
    grid = Table("tool", "sample", "written as", "version", *formats, box=None, pad_edge=False)
    for trial in trials:
        whole = dict.fromkeys(formats, tuple(_faults(trial)))
        for version, row in trial.faults.items() or [("any", whole)]:
            cells = (_cell(row[name]) if name in row else "" for name in formats)
            grid.add_row(trial.tool, printable(trial.sample), trial.written_as or "-", version, *cells)
    console.print(grid)
    notes = (
        f"{trial.tool}, {trial.sample}: {fault.reason}: {fault.message}" for trial in trials for fault in _faults(trial)
    )
    for note in dict.fromkeys(notes):
        console.print(printable(note), soft_wrap=True)


def _faults(trial: Trial) -> Iterator[Fault]:
    yield from filter(None, [trial.failure])
    yield from (fault for row in trial.faults.values() for faults in row.values() for fault in faults)


def _cell(faults: tuple[Fault, ...]) -> Text:
    colour = {Verdict.VALID: "green", Verdict.REPAIRED: "yellow"}.get(verdict_of(faults), "red")
    return Text(", ".join(codes_of(faults)) or "ok", colour)
