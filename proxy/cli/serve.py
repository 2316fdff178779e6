import gc
import os
import signal

import click

from proxy.lifecycle.init import stay_as_init


@click.command()
def serve() -> None:
    """Run the sidecar."""
    if os.getpid() == 1:
        stay_as_init()  # before the imports, so that what stays behind is small
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the server takes it
    gc.disable()  # imports make no garbage, and looking for it takes an eighth of their time
    from proxy import server
    from proxy.cli.environment import exit_on_bad_settings
    from proxy.lifecycle.last_good import load_or_restore

    gc.enable()
    with exit_on_bad_settings():
        server.run(load_or_restore(os.environ))
