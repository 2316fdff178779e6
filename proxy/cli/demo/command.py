import contextlib
import importlib
import signal
import sys
import time

import click

# Each has a HEADING, and `show(stage)`, which returns how many calls went wrong through the sidecar.
_SCENES = ("ordinary_api", "dry_run", "drift", "envelopes", "leaked_call")


@click.command()
@click.option("--keep", is_flag=True, help="Leave it all running, and print curl lines to try.")
def demo(keep: bool) -> None:
    """Replay mixed-version rollouts, without and with the sidecar."""
    from proxy.cli.demo.stage import Stage

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the sidecars are ended too
    failures = 0
    with contextlib.suppress(KeyboardInterrupt), Stage() as stage:
        for number, name in enumerate(_SCENES, 1):
            scene = importlib.import_module(f"{__package__}.{name}")
            stage.console.print(f"\n{number}. {scene.HEADING}\n", style="bold")
            failures += scene.show(stage)
        if keep:
            stage.console.print("\nEverything is still running; Ctrl-C ends it. Try:\n", style="bold")
            stage.console.print("\n".join(stage.to_try))
            while True:  # `signal.pause` would sleep through a signal that an upstream's thread happens to take
                time.sleep(0.1)
    sys.exit(1 if failures else 0)
